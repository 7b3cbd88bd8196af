//! What the compiler reports about a source. What compiled programs do is tested end to end.

mod limits;
mod reports;

use onemcp_compiler::{CompileError, Compiled, compile};
use onemcp_protocol::step::{ErrorCode, ErrorName, ScriptError};

/// Compiles in `/out`. Anything below `/secret` is refused, as a policy would.
fn compile_with(source: &str, files: &[(&str, &str)], max_bytes: u64) -> Result<Compiled, CompileError> {
    let load = |path: String| async move {
        match files.iter().find(|(name, _)| *name == path) {
            _ if path.starts_with("/secret") => Err(ScriptError::new(ErrorName::PolicyError, "not readable")),
            Some((_, text)) => Ok((*text).to_owned()),
            None => Err(ScriptError::new(ErrorName::Error, "no such file").with_code(ErrorCode::ENOENT)),
        }
    };
    fn sendable<T: Send>(future: T) -> T {
        future
    }
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(sendable(compile(source, "/out", max_bytes, load)))
}

fn try_compile(source: &str) -> Result<Compiled, CompileError> {
    compile_with(source, &[], 4 << 20)
}

fn compiled(source: &str) -> Compiled {
    try_compile(source).unwrap_or_else(|error| panic!("{error}"))
}
