//! Builds the wasm parts that the relay embeds. Called from build scripts.

mod conda;
mod toolchain;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

pub use toolchain::Toolchain;

const TARGET: &str = "wasm32-unknown-unknown";

/// Wasm features that all current browsers and Wasmtime support.
const CFLAGS: &str = "-msimd128 -mbulk-memory -mnontrapping-fptoint -msign-ext";

/// Variables for the native build that must not affect the wasm build.
const NATIVE_ONLY: &[&str] = &[
    "AR",
    "CARGO_BUILD_BUILD_DIR",
    "CARGO_BUILD_RUST",
    "CARGO_BUILD_TARGET",
    "CARGO_CFG_",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_FEATURE_",
    "CARGO_INCREMENTAL",
    "CARGO_PROFILE_",
    "CARGO_RESOLVER_",
    "CARGO_TARGET_DIR",
    "CARGO_UNSTABLE_",
    "CFLAGS",
    "CLIPPY_",
    "RUSTC_BOOTSTRAP",
    "RUSTC_LINKER",
    "RUSTFLAGS",
];

/// Whether the crate whose build script is running is built for release.
pub fn is_release() -> bool {
    env::var("PROFILE").is_ok_and(|profile| profile == "release")
}

/// The root of the source tree.
pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("this crate is in the workspace's crates directory")
}

/// Builds a workspace package for wasm32 with a cargo profile, and returns the module's path.
/// Tells cargo to run the calling build script again when any of the module's sources change.
///
/// # Panics
/// If there is no toolchain or the build fails. The message says what to do.
pub fn build_wasm(package: &str, profile: &str, rustflags: &[&str]) -> PathBuf {
    try_build(package, profile, rustflags).unwrap_or_else(|error| panic!("\n\n{error}\n\n"))
}

/// The directory of the wasm builds. Debug, release and check builds of the relay all share it.
pub fn wasm_dir() -> PathBuf {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR for build scripts"));
    // The layout above OUT_DIR is not stable, but cargo always marks its target directory with one of these.
    let is_target_dir =
        |path: &&Path| ["CACHEDIR.TAG", ".rustc_info.json"].iter().any(|name| path.join(name).exists());
    out.ancestors().find(is_target_dir).unwrap_or(&out).join("wasm")
}

fn try_build(package: &str, profile: &str, rustflags: &[&str]) -> Result<PathBuf, String> {
    println!("cargo::rerun-if-env-changed={}", toolchain::OVERRIDE);
    let toolchain = Toolchain::find(|notice| println!("cargo::warning={notice}"))?;
    // Cargo locks a target directory, and other flags would rebuild the shared dependencies in it.
    let target_dir = wasm_dir().join(profile);
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in env::vars_os() {
        let native = |prefix: &&str| name.to_str().is_some_and(|name| name.starts_with(prefix));
        if NATIVE_ONLY.iter().any(native) {
            cargo.env_remove(name);
        }
    }
    toolchain.apply(&mut cargo);
    let remaps = path_remaps(&target_dir);
    let remap_flags = remaps.iter().map(|remap| format!("--remap-path-prefix={remap}"));
    let flags: Vec<String> = rustflags.iter().map(|&flag| flag.into()).chain(remap_flags).collect();
    cargo
        .current_dir(workspace_root())
        .args([
            "build",
            "--locked",
            "--quiet",
            "--package",
            package,
            "--profile",
            profile,
            "--target",
            TARGET,
        ])
        .arg("--target-dir")
        .arg(&target_dir)
        // Empty, not unset, so that a wrapper in a cargo config file is off too.
        .env("RUSTC_WRAPPER", "")
        .env("RUSTC_WORKSPACE_WRAPPER", "")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .env("CFLAGS_wasm32_unknown_unknown", CFLAGS)
        .stdout(Stdio::null());
    if is_offline() {
        cargo.arg("--offline");
    }
    if !is_release() {
        // Whole-program optimisation takes most of a rebuild's time.
        let key = format!("CARGO_PROFILE_{}", profile.to_uppercase());
        cargo.env(format!("{key}_LTO"), "off").env(format!("{key}_CODEGEN_UNITS"), "16");
        cargo.env(format!("{key}_INCREMENTAL"), "true");
    }
    run(&mut cargo).map_err(|error| format!("Could not build {package} for {TARGET}: {error}"))?;

    let built = target_dir.join(TARGET).join(profile);
    let module = [package.replace('-', "_"), package.into()]
        .map(|name| built.join(name).with_extension("wasm"))
        .into_iter()
        .find(|path| path.exists())
        .ok_or_else(|| format!("{package} made no wasm module in {}", built.display()))?;
    watch_sources(&module.with_extension("d"))?;
    Ok(module)
}

/// Returns path remappings that keep build directories out of the module's panic messages.
fn path_remaps(target_dir: &Path) -> Vec<String> {
    let cargo_home =
        env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let registries = cargo_home.and_then(|home| fs::read_dir(home.join("registry").join("src")).ok());
    let mut directories: Vec<_> =
        registries.into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    directories.sort();
    directories.extend([workspace_root().into(), target_dir.into()]);
    directories.iter().map(|directory| format!("{}=", directory.display())).collect()
}

/// Watches each source in cargo's dependency file, and the manifest of each crate they belong to.
fn watch_sources(dependency_file: &Path) -> Result<(), String> {
    let text = fs::read_to_string(dependency_file)
        .map_err(|error| format!("Could not read {}: {error}", dependency_file.display()))?;
    let list = text.lines().next().and_then(|line| line.split_once(": ")).map_or("", |(_, list)| list);
    let mut watched = BTreeSet::from(["Cargo.toml", "Cargo.lock"].map(|name| workspace_root().join(name)));
    for source in list.replace("\\ ", "\0").split(' ').map(|path| PathBuf::from(path.replace('\0', " "))) {
        watched.extend(
            source.ancestors().map(|directory| directory.join("Cargo.toml")).find(|path| path.exists()),
        );
        watched.insert(source);
    }
    for path in watched.iter().filter(|path| path.exists()) {
        println!("cargo::rerun-if-changed={}", path.display());
    }
    Ok(())
}

/// Returns true if cargo is in offline mode. Cargo does not pass its flags to build scripts, so they are read
/// from the parent process's command line.
fn is_offline() -> bool {
    if env::var("CARGO_NET_OFFLINE").is_ok_and(|value| value == "true") {
        return true;
    }
    #[cfg(unix)]
    {
        let parent = std::os::unix::process::parent_id().to_string();
        let line = fs::read_to_string(format!("/proc/{parent}/cmdline"))
            .or_else(|_| run(Command::new("ps").args(["-o", "args=", "-p", &parent])));
        if line.is_ok_and(|line| {
            line.split(['\0', ' ', '\n']).any(|word| word == "--offline" || word == "--frozen")
        }) {
            return true;
        }
    }
    false
}

/// Runs a command and returns its stdout, or a description of its failure.
fn run(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().map_err(|error| format!("{program}: {error}"))?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into())
    } else {
        Err(format!("{program} ended with {}\n{}", output.status, String::from_utf8_lossy(&output.stderr)))
    }
}
