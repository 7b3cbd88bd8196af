//! Globs over paths. One without a slash matches a name at any depth; any other starts at the searched directory.

use globset::{GlobBuilder, GlobSet};
use onemcp_protocol::files::{Search, SearchKind};

use crate::{FsError, Result, VPath};

/// The glob parser recurses on braces, so their number is bounded.
const MAX_BRACES: usize = 64;
const MAX_GLOB: usize = 8 << 10;

/// Converts `glob` to a glob over absolute paths, so that it means the same in every storage.
pub(crate) fn anchor_glob(glob: &str, directory: &VPath) -> String {
    if glob.starts_with("**/") {
        return glob.into();
    }
    if !glob.contains('/') {
        return format!("**/{}", if glob.is_empty() || glob == "**" { "*" } else { glob });
    }
    let start = if glob.starts_with('/') { String::new() } else { globset::escape(directory.as_str()) };
    let suffix = if glob.ends_with('/') { "**" } else { "" };
    onemcp_protocol::path::normalize_path(&start, &[glob, suffix].concat())
}

fn list_globs(search: &Search) -> impl Iterator<Item = &String> {
    (search.kind == SearchKind::Files).then_some(&search.pattern).into_iter().chain(&search.file_pattern)
}

/// Compiles the anchored globs of `search`. A file must match all of them.
pub(super) fn compile(search: &Search) -> Result<Vec<GlobSet>> {
    let compile = |glob: &String| {
        if glob.len() > MAX_GLOB || glob.matches('{').count() > MAX_BRACES {
            return Err(format!("a glob may have {MAX_GLOB} bytes and {MAX_BRACES} pairs of braces"));
        }
        let mut builder = GlobBuilder::new(glob);
        builder.literal_separator(true).backslash_escape(true).case_insensitive(!search.case_sensitive);
        builder.build().and_then(|glob| GlobSet::new([glob])).map_err(|error| error.kind().to_string())
    };
    list_globs(search).map(compile).collect::<std::result::Result<_, _>>().map_err(|reason| {
        FsError::Invalid.error_at(
            &search.path,
            format!("The glob is not usable: {reason}. Write one such as **/*.{{js,ts}}."),
        )
    })
}

/// Returns false if a glob's literal prefix excludes all of `directory`.
pub(crate) fn may_match_inside(search: &Search, directory: &VPath) -> bool {
    list_globs(search).all(|glob| {
        let literal_prefix =
            glob.split('/').skip(1).take_while(|name| !name.contains(['*', '?', '[', '{', '\\']));
        !glob.starts_with('/')
            || literal_prefix
                .zip(directory.segments())
                .all(|(expected, name)| expected.eq_ignore_ascii_case(name))
    })
}

/// Returns true if a search from above `/tools` explicitly targets it. Otherwise its many stubs would flood
/// the results.
pub(crate) fn targets_stubs(search: &Search) -> bool {
    list_globs(search).any(|glob| ["/tools/", ".d.ts", "mcp__"].iter().any(|marker| glob.contains(marker)))
}
