# Chancery, two Envoys and two backends. Try `curl localhost:8080` and `curl localhost:8081`,
# and edit examples/compose/gateway.yaml.
services:
  chancery:
    build: .
    # Only the Envoys share the `control` network, and its port is not published.
    command: [serve, /manifests, --xds-address, "0.0.0.0:18000", --insecure]
    volumes: ["./examples/compose:/manifests:ro"]
    networks: [control]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

  envoy-1: &envoy
    image: envoyproxy/envoy:distroless-v1.40.2
    command: [--config-path, /bootstrap.yaml, --service-node, envoy-1, --log-level, warn, --drain-strategy, immediate]
    volumes: ["./envoy/compose.yaml:/bootstrap.yaml:ro"]
    networks: [control, default]
    ports: ["127.0.0.1:8080:8080"]
    depends_on: [blue, green]
    restart: unless-stopped

  envoy-2:
    <<: *envoy
    command: [--config-path, /bootstrap.yaml, --service-node, envoy-2, --log-level, warn, --drain-strategy, immediate]
    ports: ["127.0.0.1:8081:8080"]

  blue: &backend
    image: busybox:latest
    entrypoint: [sh, -c, "hostname > /tmp/index.html && exec httpd -f -p 8080 -h /tmp"]
    hostname: blue
    init: true

  green:
    <<: *backend
    hostname: green

networks:
  control:
    internal: true
