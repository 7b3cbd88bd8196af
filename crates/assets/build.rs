//! Builds the browser worker and the console, and writes the table of files that `lib.rs` embeds.

use std::fmt::Write as _;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::Context;
use onemcp_protocol::Digest;
use onemcp_wasm_build::{build_wasm, workspace_root};
use wasm_bindgen_cli_support::Bindgen;

const JAVASCRIPT: &str = "text/javascript; charset=utf-8";
const HTML: &str = "text/html; charset=utf-8";
const WASM: &str = "application/wasm";

fn main() -> anyhow::Result<()> {
    let (glue, worker) = build_bindings("onemcp-browser-worker")?;
    let (native_glue, native_module) = build_bindings("onemcp-native-engine")?;
    let client = [
        ("/native.html", HTML, read_source("browser-worker/native.html")?),
        ("/native.wasm", WASM, native_module),
        (
            "/native-locales.tsv",
            "text/plain; charset=utf-8",
            read_source("crates/engine/src/platform/locales.tsv")?,
        ),
        // A single file, so that a page on any origin can start it from a blob URL.
        ("/worker.js", JAVASCRIPT, [glue, read_source("browser-worker/boot.js")?].concat()),
        ("/worker.wasm", WASM, worker),
    ];
    let (glue, module) = build_bindings("onemcp-web")?;
    let console = [
        ("/", HTML, build_console_page()?),
        // The sign-in link leads here, since a link cannot carry the header that `/` needs.
        ("/console", HTML, build_console_page()?),
        ("/console.css", "text/css; charset=utf-8", read_source("web/console.css")?),
        (
            "/console.js",
            JAVASCRIPT,
            [glue, br#"wasm_bindgen({ module_or_path: "console.wasm" });"#.into()].concat(),
        ),
        ("/console.wasm", WASM, module),
    ];
    let assets = client.map(|asset| (asset, false)).into_iter().chain(console.map(|asset| (asset, true)));
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("native-glue.js"), native_glue)?;
    fs::write(out.join("engine-modules.rs"), list_modules("crates/engine/js", "js")?)?;
    let mut table = String::from("&[");
    for (number, ((path, content_type, bytes), console)) in assets.enumerate() {
        let (digest, file) = (Digest::of(&bytes).to_string(), out.join(format!("asset-{number}")));
        fs::write(&file, bytes)?;
        write!(table, "Asset {{ path: {path:?}, console: {console}, content_type: {content_type:?}, ")?;
        write!(table, "digest: {digest:?}, bytes: include_bytes!({file:?}) }},")?;
    }
    Ok(fs::write(out.join("assets.rs"), table + "]")?)
}

/// Returns a Rust slice of the path, without its extension, and the source of each module below `directory`.
fn list_modules(directory: &str, extension: &str) -> anyhow::Result<String> {
    let (root, mut list) = (workspace_root().join(directory), String::from("&["));
    println!("cargo::rerun-if-changed={}", root.display());
    for entry in walkdir::WalkDir::new(&root).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|found| found == extension) {
            let name = path.strip_prefix(&root)?.with_extension("").to_string_lossy().replace('\\', "/");
            write!(list, "({name:?}, include_str!({path:?})),")?;
        }
    }
    Ok(list + "]")
}

/// Returns the console's page, with plain links instead of Trunk's placeholders.
fn build_console_page() -> anyhow::Result<Vec<u8>> {
    const LINKS: &str =
        r#"<link rel="stylesheet" href="console.css" /><script defer src="console.js"></script>"#;
    let html = String::from_utf8(read_source("web/index.html")?)?;
    let (head, rest) = html.split_once("<!-- trunk").context("web/index.html has no trunk section")?;
    let (_, tail) =
        rest.split_once("<!-- /trunk -->").context("the trunk section of web/index.html has no end")?;
    Ok([head, LINKS, tail].concat().into())
}

fn read_source(path: &str) -> anyhow::Result<Vec<u8>> {
    let path = workspace_root().join(path);
    println!("cargo::rerun-if-changed={}", path.display());
    fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
}

/// Builds a package. Returns its JavaScript glue, which defines the global `wasm_bindgen`, and its module.
fn build_bindings(package: &str) -> anyhow::Result<(Vec<u8>, Vec<u8>)> {
    let mut bindgen = Bindgen::new();
    bindgen.input_path(build_wasm(package, "page", &[])).no_modules(true)?.omit_default_module_path(true);
    let mut output = bindgen.generate_output()?;
    Ok((output.js().into(), output.wasm_mut().emit_wasm()))
}
