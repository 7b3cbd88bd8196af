//! Locates the directory that holds the user's config and state.

use std::env;
use std::io::{self};
use std::path::{Path, PathBuf};

/// Returns `$ONEMCP_HOME`, or `~/.1mcp`, as an absolute path. It need not exist.
pub fn find_home_dir() -> io::Result<PathBuf> {
    let named = env::var_os("ONEMCP_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let path = named.map(|path| expand_tilde(&path)).or_else(|| Some(env::home_dir()?.join(".1mcp")));
    std::path::absolute(
        path.ok_or_else(|| io::Error::other("this user has no home directory: set ONEMCP_HOME"))?,
    )
}

/// Expands a leading `~`, as a shell would.
pub(crate) fn expand_tilde(path: &Path) -> PathBuf {
    let expanded = path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest)));
    expanded.unwrap_or_else(|| path.to_owned())
}
