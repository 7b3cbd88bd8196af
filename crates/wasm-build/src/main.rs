//! Runs a command with the wasm toolchain: `cargo run -p onemcp-wasm-build -- trunk build`.

use std::env;
use std::process::{Command, ExitCode};

use onemcp_wasm_build::Toolchain;

fn main() -> ExitCode {
    run().unwrap_or_else(|problem| {
        eprintln!("{problem}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode, String> {
    let mut words = env::args_os().skip(1);
    let program = words.next().ok_or("usage: onemcp-wasm-build COMMAND [ARGUMENT...]")?;
    let toolchain = Toolchain::find(|notice| eprintln!("{notice}"))?;
    let mut command = Command::new(&program);
    // `cargo run` names itself in CARGO, which would pair one cargo with another's clippy.
    command.args(words).env("PATH", toolchain.search_path()).env_remove("CARGO");
    toolchain.apply(&mut command);
    let status = command.status().map_err(|error| format!("{}: {error}", program.display()))?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
