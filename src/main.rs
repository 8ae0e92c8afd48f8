//! The `beamfence` program.

fn main() -> std::process::ExitCode {
    beamfence_cli::main(|_| {})
}
