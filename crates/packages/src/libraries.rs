//! Finds the libraries that a bundle of packages may use.

use std::collections::HashSet;

use onemcp_protocol::modules::{BUILT_IN_MODULES, LIBRARIES, Library, Usage};

/// The bundler keeps the names of globals and properties, and writes a built-in's import as `require("name")`.
pub(crate) fn find_used_libraries(bundle: &[u8]) -> Vec<&'static Library> {
    let source = String::from_utf8_lossy(bundle);
    let identifiers: HashSet<_> =
        source.split(|char: char| !(char.is_ascii_alphanumeric() || "_$".contains(char))).collect();
    let modules: HashSet<_> = source
        .split("require(\"")
        .filter_map(|rest| Some(rest.split_once('"')?.0.trim_start_matches("node:")))
        .filter(|name| BUILT_IN_MODULES.contains(name))
        .collect();
    let is_used = |usage: Usage<'_>| match usage {
        Usage::Global(name) => identifiers.contains(name),
        Usage::Module(name) => modules.contains(name),
        Usage::Property(name) => identifiers.contains(name) && source.contains(&format!(".{name}")),
    };
    LIBRARIES.iter().filter(|library| library.find_need(is_used).is_some()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe_libraries(bundle: &str) -> Vec<&str> {
        find_used_libraries(bundle.as_bytes()).iter().map(|library| library.description).collect()
    }

    #[test]
    fn a_library_is_found_by_a_global_a_module_or_a_property_of_its_owner() {
        assert_eq!(
            describe_libraries("new DOMParser;__require(\"node:stream\")"),
            ["node:stream", "DOMParser"]
        );
        assert_eq!(describe_libraries("(await fetch(url)).body"), ["web streams"]);
        assert!(describe_libraries("issue.body;myTemporal;fetchAll({stream:1})").is_empty());
    }
}
