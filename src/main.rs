//! The `chancery` command.

fn main() -> std::process::ExitCode {
    chancery::run(chancery::Registry::standard())
}
