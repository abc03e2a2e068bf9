FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY benches benches
COPY build build
COPY proto proto
COPY src src
RUN cargo build --release --locked --bin chancery

FROM debian:bookworm-slim
COPY --from=build /source/target/release/chancery /usr/local/bin/chancery
USER 65532:65532
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["chancery", "health"]
ENTRYPOINT ["chancery"]
