//! Lexical operations on the `/`-separated paths of a session's filesystem.

/// Iterates over the segments of `path`, skipping empty and `.` segments.
pub fn split_segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !matches!(*segment, "" | "."))
}

/// Returns `path` as an absolute path without empty, `.` or `..` segments. A relative `path` starts at
/// `base_directory`, and `..` at the root stays at the root.
pub fn normalize_path(base_directory: &str, path: &str) -> String {
    let base_directory = if path.starts_with('/') { "" } else { base_directory };
    let mut normalized = String::new();
    for segment in split_segments(base_directory).chain(split_segments(path)) {
        match segment {
            ".." => normalized.truncate(normalized.rfind('/').unwrap_or(0)),
            name => normalized.extend(["/", name]),
        }
    }
    if normalized.is_empty() { "/".into() } else { normalized }
}

/// Returns the part of `path` below `directory`: `""` if they are equal, and `None` if `path` is outside it.
/// Both must be normalized, except that `directory` may end with a slash.
pub fn strip_directory<'a>(path: &'a str, directory: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(directory.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// Returns true if `path` is `directory` or is below it.
pub fn is_within(path: &str, directory: &str) -> bool {
    strip_directory(path, directory).is_some()
}
