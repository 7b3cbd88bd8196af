//! Finds a Rust with the wasm32 standard library, and a clang that targets wasm32.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{TARGET, conda, is_offline, run};

/// Names a prefix whose `bin` holds `rustc`, `clang` and `llvm-ar`.
pub(crate) const OVERRIDE: &str = "ONEMCP_WASM_TOOLCHAIN";

/// Where Homebrew keeps LLVM. It is not on the path, and Apple's clang has no wasm32 target.
const HOMEBREW: [&str; 2] = ["/opt/homebrew/opt/llvm/bin", "/usr/local/opt/llvm/bin"];

/// The programs that build for wasm32.
pub struct Toolchain {
    rustc: PathBuf,
    clang: PathBuf,
    archiver: PathBuf,
    /// Their common directory, unless they are the system's own tools.
    bin: Option<PathBuf>,
}

impl Toolchain {
    /// Finds the override, else the system's tools, else conda-forge's. `notify` is told of any installation.
    /// The error says what to run.
    pub fn find(notify: impl Fn(&str)) -> Result<Self, String> {
        if let Some(prefix) = env::var_os(OVERRIDE).filter(|prefix| !prefix.is_empty()) {
            return Self::in_prefix(prefix.as_ref()).ok_or_else(|| {
                format!(
                    "{OVERRIDE} is {}, but its bin directory lacks a rustc with the {TARGET} target, clang or llvm-ar.",
                    prefix.display()
                )
            });
        }
        if let Some(system) = Self::from_system(&notify) {
            return Ok(system);
        }
        let prefix = conda::ensure_toolchain(&notify)?;
        Self::in_prefix(&prefix).ok_or_else(|| {
            format!("The toolchain in {} is damaged. Delete it and build again.", prefix.display())
        })
    }

    /// Makes `command`, and any cargo it starts, use these programs.
    pub fn apply(&self, command: &mut Command) {
        command
            .env("RUSTC", &self.rustc)
            .env("CC_wasm32_unknown_unknown", &self.clang)
            .env("AR_wasm32_unknown_unknown", &self.archiver);
    }

    /// A `PATH` on which `cargo clippy` and the like match this `rustc`.
    pub fn search_path(&self) -> OsString {
        let inherited = env::var_os("PATH").unwrap_or_default();
        env::join_paths(self.bin.iter().cloned().chain(env::split_paths(&inherited))).unwrap_or(inherited)
    }

    fn in_prefix(prefix: &Path) -> Option<Self> {
        // Conda puts programs under Library on Windows.
        [prefix.join("bin"), prefix.join("Library").join("bin")].into_iter().find_map(|bin| {
            let program =
                |name| Some(bin.join(name).with_extension(env::consts::EXE_EXTENSION)).filter(|p| p.exists());
            let rustc = program("rustc").filter(|rustc| has_target(rustc))?;
            Some(Self { rustc, clang: program("clang")?, archiver: program("llvm-ar")?, bin: Some(bin) })
        })
    }

    fn from_system(notify: &impl Fn(&str)) -> Option<Self> {
        let named = env::var_os("CC_wasm32_unknown_unknown").map(PathBuf::from);
        let defaults = ["clang".into()].into_iter().chain(HOMEBREW.map(|bin| Path::new(bin).join("clang")));
        let (clang, archiver) = named.into_iter().chain(defaults).find_map(|clang| {
            let archiver = find_archiver(&clang)?;
            Some((clang, archiver))
        })?;
        let rustc = PathBuf::from(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
        if !has_target(&rustc)
            && !is_offline()
            && run(Command::new("rustup").args(["target", "add", TARGET])).is_ok()
        {
            notify(&format!("Added the {TARGET} target with rustup."));
        }
        has_target(&rustc).then_some(Self { rustc, clang, archiver, bin: None })
    }
}

fn has_target(rustc: &Path) -> bool {
    run(Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]))
        .is_ok_and(|directory| Path::new(directory.trim()).is_dir())
}

/// The `llvm-ar` that goes with `clang`, if that clang targets wasm32. Other archivers cannot index wasm.
fn find_archiver(clang: &Path) -> Option<PathBuf> {
    run(Command::new(clang).arg("--print-targets")).ok().filter(|targets| targets.contains("wasm32"))?;
    let archiver = match env::var_os("AR_wasm32_unknown_unknown") {
        Some(named) => PathBuf::from(named),
        None => run(Command::new(clang).arg("--print-prog-name=llvm-ar")).ok()?.trim().into(),
    };
    run(Command::new(&archiver).arg("--version")).ok().map(|_| archiver)
}
