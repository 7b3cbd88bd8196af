//! Bundles installed packages into one classic script, with esbuild as a child process.

mod binary;
mod plugin;
mod tree;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use binary::ensure_binary;
use esbuild_client::protocol::{
    BuildPlugin, BuildRequest, Message, OnLoadSetupOptions, OnResolveSetupOptions, OptionNull,
};
use esbuild_client::{EsbuildService, EsbuildServiceOptions};
use onemcp_protocol::step::ScriptError;
use serde_json::Value;

use self::plugin::{PACKAGE, Plugin};
use self::tree::PackageTree;
use crate::archive::Files;
use crate::resolve::Graph;
use crate::{package_error, thread};

const PROVIDE: &str = include_str!("../../js/provide.js");
const MAX_ERRORS: usize = 3;

/// Identifiers are not minified, because they appear in messages and in `console.log`.
const FLAGS: &[&str] = &[
    "--bundle",
    "--format=iife",
    "--platform=browser",
    "--target=es2024",
    "--minify-syntax",
    "--minify-whitespace",
    "--legal-comments=none",
    "--log-level=silent",
    "--tsconfig-raw={}",
    "--define:process.env.NODE_ENV=\"production\"",
    "--define:global=globalThis",
    "--define:self=globalThis",
    "--define:__dirname=\"/\"",
    "--define:__filename=\"/index.js\"",
    "--define:import.meta.url=\"file:///index.js\"",
];

/// Returns the inputs other than packages that determine a layer, for its cache key.
pub(crate) fn get_build_inputs() -> Value {
    serde_json::json!([
        env!("CARGO_PKG_VERSION"),
        binary::VERSION,
        FLAGS,
        PROVIDE,
        onemcp_protocol::modules::BUILT_IN_MODULES
    ])
}

/// Returns true if a package's file can be imported, and so must be extracted.
pub(crate) fn may_import(path: &str) -> bool {
    ![".map", ".md", ".d.ts", ".d.mts", ".d.cts", ".flow"].iter().any(|ending| path.ends_with(ending))
}

fn bundler_error(reason: impl std::fmt::Display) -> ScriptError {
    package_error(format!("The bundler failed: {reason}."))
}

/// Bundles the packages. `specifiers` maps each specifier as written to its resolved form.
pub(crate) async fn bundle(
    binary: PathBuf,
    graph: Graph,
    files: Vec<Files>,
    specifiers: &BTreeMap<String, String>,
) -> Result<Vec<u8>, ScriptError> {
    let call = |(written, named): (&String, &String)| {
        format!("provide({},require({}));\n", Value::from(&**written), Value::from(&**named))
    };
    let entry = PROVIDE.to_owned() + &specifiers.iter().map(call).collect::<String>();
    let empty = tempfile::tempdir().map_err(bundler_error)?;
    let directory = empty.path().to_owned();
    thread::run(async move || build(&binary, &directory, PackageTree::new(graph, files), entry).await).await
}

/// Denies filesystem access to this thread and its child processes, if the kernel supports Landlock.
///
/// For ``require(`../${name}`)`` esbuild lists directories itself, before the plugin can reject the import.
#[cfg(target_os = "linux")]
fn restrict_filesystem(binary: &Path) -> Result<(), landlock::RulesetError> {
    use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
    let rules = Ruleset::default().handle_access(AccessFs::from_all(ABI::V3))?.create()?;
    rules.add_rules(path_beneath_rules([binary], AccessFs::from_read(ABI::V3)))?.restrict_self().map(drop)
}

async fn build(
    binary: &Path,
    directory: &Path,
    tree: PackageTree,
    entry: String,
) -> Result<Vec<u8>, ScriptError> {
    #[cfg(target_os = "linux")]
    restrict_filesystem(binary).map_err(bundler_error)?;
    let plugin = Arc::new(Plugin::new(tree));
    let service = start_service(binary, &plugin, directory).await?;
    let request = BuildRequest {
        flags: FLAGS.iter().map(|&flag| flag.into()).collect(),
        stdin_contents: OptionNull::new(Some(entry.into())),
        abs_working_dir: directory.to_string_lossy().into(),
        plugins: Some(vec![BuildPlugin {
            name: PACKAGE.into(),
            on_start: false,
            on_end: false,
            on_resolve: vec![OnResolveSetupOptions { id: 0, filter: ".*".into(), namespace: String::new() }],
            on_load: vec![OnLoadSetupOptions { id: 1, filter: ".*".into(), namespace: String::new() }],
        }]),
        ..BuildRequest::default()
    };
    let response = tokio::select! {
        response = service.client().send_build_request(request) => response.map_err(bundler_error)?.map_err(|error| bundler_error(error.text))?,
        _ = service.wait_for_exit() => return Err(bundler_error("it exited early")),
    };
    if !response.errors.is_empty() {
        let mut problems: Vec<_> = response.errors.iter().map(|error| format_error(error, &plugin)).collect();
        problems.dedup();
        problems.truncate(MAX_ERRORS);
        return Err(package_error(problems.join("\n")));
    }
    let output = response.output_files.into_iter().flatten().next();
    output.map(|file| file.contents).ok_or_else(|| bundler_error("it gave no output"))
}

async fn start_service(
    binary: &Path,
    plugin: &Arc<Plugin>,
    directory: &Path,
) -> Result<EsbuildService, ScriptError> {
    loop {
        let options = EsbuildServiceOptions { cwd: Some(directory) };
        match EsbuildService::new(binary, binary::VERSION, plugin.clone(), options).await {
            // A process that forked while the binary was being written keeps it open until its `exec`.
            Err(error)
                if error
                    .downcast_ref::<io::Error>()
                    .is_some_and(|it| it.kind() == io::ErrorKind::ExecutableFileBusy) =>
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            result => {
                return result.map_err(|error| {
                    bundler_error(format!("it could not be started from cacheDir: {error}"))
                });
            }
        }
    }
}

fn format_error(error: &Message, plugin: &Plugin) -> String {
    let text = &error.text[..error.text.floor_char_boundary(500)];
    let location = error.location.as_ref().filter(|_| error.plugin_name.is_empty()).and_then(|at| {
        Some(format!("{}:{}", plugin.describe(at.file.strip_prefix(PACKAGE)?.strip_prefix(':')?)?, at.line))
    });
    location.map_or_else(|| text.into(), |location| format!("Cannot bundle {location}: {text}"))
}
