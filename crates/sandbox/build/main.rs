//! Builds the engine, snapshots it after initialization, and precompiles the snapshot for Wasmtime.

mod flags;
#[path = "../src/settings.rs"]
mod settings;
mod snapshot;
mod tables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use onemcp_protocol::tables::TABLES_SECTION;
use sha2::{Digest, Sha256};
use wasmtime::{Config, Engine, Module, OptLevel, Result};

/// The x86-64-v2 baseline (2009). Without it, SIMD and rounding compile to library calls.
const X86_BASELINE: [&str; 5] = ["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_popcnt"];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let link_map = get_cache_path("link-map");
    let map_flag = format!("-Clink-arg=-Map={}", link_map.display());
    let rustflags = [flags::RUSTFLAGS, &[&map_flag]].concat();
    let wasm = fs::read(onemcp_wasm_build::build_wasm("onemcp-engine", "engine", &rustflags))?;
    let scripts = onemcp_wasm_build::workspace_root().join("crates/engine/js");
    println!("cargo::rerun-if-changed={}", scripts.display());
    let mut sources = BTreeMap::new();
    read_sources(&scripts, "", &mut sources)?;

    let mut unoptimized_engine = Config::new();
    unoptimized_engine.cranelift_opt_level(OptLevel::None);
    let unoptimized_engine = Engine::new(&unoptimized_engine)?;
    let compile = |instrumented: &[u8]| {
        let compiled = precompile(&unoptimized_engine, instrumented, "start-up")?;
        #[expect(unsafe_code, reason = "loading compiled code trusts it")]
        // SAFETY: `precompile` returns only bytes that Wasmtime serialized with a compatible configuration.
        unsafe {
            Module::deserialize(&unoptimized_engine, compiled)
        }
    };
    let (locales, mut tables) = (fs::read(scripts.join("../src/platform/locales.tsv"))?, Vec::new());
    let (snapshot, tab_module) =
        snapshot::take_snapshots(&wasm, &postcard::to_vec(&sources)?, compile, |memory| {
            tables = tables::extract_tables(&fs::read_to_string(&link_map)?, &locales, memory)?;
            Ok(())
        })?;

    fs::write(out.join("engine.cwasm"), precompile(&target_engine()?, &snapshot, "engine")?)?;
    let (mut hashes, mut table_list) = (Vec::new(), String::new());
    for (index, segments) in tables.iter().enumerate() {
        let (path, bytes) = (out.join(format!("table-{index}")), postcard::to_vec(segments)?);
        let hash: [u8; 32] = Sha256::digest(&bytes).into();
        hashes.extend(hash);
        table_list += &format!("(Digest({hash:?}), include_bytes!({path:?})),");
        fs::write(path, bytes)?;
    }
    fs::write(out.join("tables.rs"), format!("[{table_list}]"))?;
    // A custom section is a zero byte and its length, then its name with a length, then its content. postcard
    // writes lengths as wasm does.
    let section = [postcard::to_vec(TABLES_SECTION)?, hashes].concat();
    let tab_module = [tab_module, vec![0], postcard::to_vec(&section)?].concat();
    fs::write(out.join("engine.sha256"), Sha256::digest(&tab_module))?;
    fs::write(out.join("engine.wasm"), tab_module)?;
    Ok(())
}

/// Returns a path beside the wasm builds. Debug and check builds share it, and release builds have another.
fn get_cache_path(name: &str) -> PathBuf {
    let extension = if onemcp_wasm_build::is_release() { "optimised" } else { "compiled" };
    onemcp_wasm_build::wasm_dir().join(name).with_extension(extension)
}

fn read_sources(directory: &Path, prefix: &str, sources: &mut BTreeMap<String, String>) -> Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().display());
        // Only a browser's own engine uses these modules.
        if name == "native" {
            continue;
        }
        if entry.file_type()?.is_dir() {
            read_sources(&entry.path(), &format!("{name}/"), sources)?;
        } else if name.ends_with(".js") {
            sources.insert(name, fs::read_to_string(entry.path())?);
        }
    }
    Ok(())
}

#[expect(unsafe_code, reason = "Wasmtime cannot know that a named processor feature will be there")]
fn target_engine() -> Result<Engine> {
    let mut config = settings::create_compile_config();
    // An explicit target disables the detection of the build machine's CPU features.
    config.target(&env::var("TARGET")?)?;
    if env::var("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
        for feature in X86_BASELINE {
            // SAFETY: Wasmtime refuses to load the module on a processor that lacks one.
            unsafe { config.cranelift_flag_enable(feature) };
        }
    }
    Engine::new(&config)
}

/// Compiles `wasm`, or reuses the cached result for `name` if the input is unchanged.
fn precompile(engine: &Engine, wasm: &[u8], name: &str) -> Result<Vec<u8>> {
    let mut settings = std::hash::DefaultHasher::new();
    std::hash::Hash::hash(&engine.precompile_compatibility_hash(), &mut settings);
    let key = Sha256::new()
        .chain_update(wasm)
        .chain_update(std::hash::Hasher::finish(&settings).to_le_bytes())
        .finalize();
    let path = get_cache_path(name);
    if let Some(compiled) = fs::read(&path).unwrap_or_default().strip_prefix(&key[..]) {
        return Ok(compiled.into());
    }
    let compiled = engine.precompile_module(wasm)?;
    let partial = path.with_extension(std::process::id().to_string());
    fs::write(&partial, [&key[..], &compiled].concat())?;
    fs::rename(partial, path)?;
    Ok(compiled)
}
