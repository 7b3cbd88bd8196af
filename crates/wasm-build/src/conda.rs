//! Installs the wasm toolchain from conda-forge into the user's cache directory.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::toolchain::OVERRIDE;
use crate::{TARGET, is_offline, run};

const RUST: &str = "1.96.0";
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// Returns the prefix of a complete toolchain, installing it if necessary.
pub(crate) fn ensure_toolchain(notify: &impl Fn(&str)) -> Result<PathBuf, String> {
    let cache = cache_dir()
        .ok_or_else(|| format!("There is no home directory for the wasm toolchain. Set {OVERRIDE}."))?;
    let prefix = cache.join(format!("wasm-toolchain-{RUST}"));
    // Written last, so that an interrupted install is not mistaken for a complete one.
    let complete = prefix.join(".complete");
    if complete.exists() {
        return Ok(prefix);
    }
    if is_offline() {
        return Err(format_install_help(&prefix, "cargo is offline, so nothing was downloaded"));
    }
    let installer = INSTALLERS
        .into_iter()
        .find(|installer| run(Command::new(installer).arg("--version")).is_ok())
        .ok_or_else(|| format_install_help(&prefix, "micromamba is not on the path"))?;

    let failed =
        |error: std::io::Error| format_install_help(&prefix, &format!("{}: {error}", cache.display()));
    fs::create_dir_all(&cache).map_err(failed)?;
    // Two build scripts may get here at once.
    let lock = File::create(cache.join("wasm-toolchain.lock")).map_err(failed)?;
    lock.lock().map_err(failed)?;
    if !complete.exists() {
        if prefix.exists() {
            fs::remove_dir_all(&prefix).map_err(failed)?;
        }
        let mut install = Command::new(installer);
        install.args(["create", "-y", "-p"]).arg(&prefix).args(install_arguments().split(' '));
        install.env("MAMBA_ROOT_PREFIX", cache.join("conda"));
        run(&mut install).map_err(|problem| format_install_help(&prefix, &problem))?;
        File::create(&complete).map_err(failed)?;
        notify(&format!("Installed Rust and clang for wasm32 from conda-forge in {}.", prefix.display()));
    }
    Ok(prefix)
}

fn install_arguments() -> String {
    format!("--override-channels -c conda-forge rust={RUST} rust-std-{TARGET}={RUST} clang llvm-tools")
}

fn cache_dir() -> Option<PathBuf> {
    let named =
        ["XDG_CACHE_HOME", "LOCALAPPDATA"].into_iter().filter_map(env::var_os).find(|dir| !dir.is_empty());
    Some(named.map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")))?.join("1mcp"))
}

fn format_install_help(prefix: &Path, cause: &str) -> String {
    let (prefix, arguments) = (prefix.display(), install_arguments());
    format!(
        "1mcp needs Rust's {TARGET} target and a clang that targets wasm32, and could not install them: {cause}.

Install them with your system's tools:
    rustup target add {TARGET}
    sudo apt-get install clang llvm    # macOS: brew install llvm

or from conda-forge:
    micromamba create -y -p \"{prefix}\" {arguments}
    export {OVERRIDE}=\"{prefix}\""
    )
}
