//! Classifies import specifiers and lists their candidate files.

use onemcp_protocol::modules::BUILT_IN_MODULES;
use onemcp_protocol::path::normalize_path;

const EXTENSIONS: &[&str] = &[".ts", ".js", ".mts", ".mjs", ".cts", ".cjs", ".json"];

pub(crate) enum Specifier {
    /// Provided by the engine, which throws at run time if it lacks the module.
    BuiltIn,
    Package,
    /// An absolute path in the session's filesystem.
    File(String),
    Url,
}

/// Classifies `specifier`. A relative path is resolved against `directory`.
pub(crate) fn classify(specifier: &str, directory: &str) -> Specifier {
    let path = specifier.strip_prefix("file://").unwrap_or(specifier);
    match path.split('/').next() {
        Some("" | "." | "..") => Specifier::File(normalize_path(directory, path)),
        _ if specifier.starts_with("node:") || BUILT_IN_MODULES.contains(&specifier) => Specifier::BuiltIn,
        Some(first) if first.contains(':') && !first.starts_with("npm:") => Specifier::Url,
        _ => Specifier::Package,
    }
}

/// The files to try for `path`, in order.
pub(crate) fn list_candidates(path: &str) -> Vec<String> {
    let mut paths = vec![path.to_owned()];
    if !EXTENSIONS.iter().any(|extension| path.ends_with(extension)) {
        paths.extend(EXTENSIONS.iter().map(|extension| format!("{path}{extension}")));
        paths.extend(["ts", "js"].map(|extension| normalize_path(path, &format!("index.{extension}"))));
    } else if let Some(stem) = path.strip_suffix("js") {
        // TypeScript's convention: import `lib.js` to mean `lib.ts`.
        paths.push(format!("{stem}ts"));
    }
    paths
}
