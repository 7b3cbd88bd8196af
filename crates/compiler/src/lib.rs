//! Compiles a script, as a model wrote it, into a program for the engine. Performs no I/O itself.
//!
//! The source is edited in place: types become spaces and imports move to the start of the first line. Every
//! line keeps its number, so stack traces are correct inside the script too.

mod bundle;
mod documentation;
mod edits;
mod erase;
mod error;
mod fence;
mod graph;
mod guard;
mod implicit_return;
mod imports;
mod large_integers;
mod libraries;
mod link;
mod locate;
mod parse;
mod specifier;
mod unit;
mod uses;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use bundle::bundle_modules;
pub use documentation::{DocumentedExport, list_documented_exports};
pub use error::CompileError;
pub use locate::{Located, Location};
use onemcp_protocol::Program;
use onemcp_protocol::modules::{Library, Need};
use onemcp_protocol::step::ScriptError;

/// The script's name in stack traces.
pub const SCRIPT_NAME: &str = "script.js";

/// A compiled script with its session modules, and a summary of what they use.
#[derive(Debug, Clone, Default)]
pub struct Compiled {
    pub program: Program,
    /// Each use of a global that the source does not declare, the script's first.
    pub references: Vec<Reference>,
    /// Bare specifiers other than built-ins, from `import`, `import()` and `require`. The last have
    /// [`REQUIRE_PREFIX`](onemcp_protocol::modules::REQUIRE_PREFIX).
    pub packages: BTreeSet<String>,
    /// The libraries that the source uses, in evaluation order.
    pub libraries: Vec<(&'static Library, Need)>,
    /// String literals and template heads that start with `/`.
    pub paths: Vec<String>,
    /// Whether the source names `fetch`. A package may call it too.
    pub uses_fetch: bool,
    /// Whether the source can reach globals it does not name: by `eval`, `Function`,
    /// `globalThis[x]` or `globalThis` as a value.
    pub dynamic_globals: bool,
    /// Whether the source has a recursive function, or a `for (;;)`, `while` or `do` loop that awaits nothing.
    pub may_compute: bool,
    files: Vec<locate::SourceMap>,
}

/// One use of an undeclared global. `globalThis.github.x` counts as `github.x`, and
/// `const { a, b } = github` as `github.a` and `github.b`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reference {
    pub root: String,
    /// Up to three members after the root. None for a bare use, such as `const gh = github`.
    pub members: Vec<Member>,
    /// Whether the last member, or the root if there is none, is called.
    pub called: bool,
    /// Whether it is only the operand of `typeof`.
    pub type_of: bool,
    /// Whether it is assigned to, as in `total = 0`, which makes a global.
    pub assigned: bool,
    /// The session module it is in, or `None` for the script.
    pub module: Option<Arc<str>>,
    pub line: u32,
}

/// A property that is read from a global.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Member {
    Named(String),
    /// Known only at run time, as in `tools[name]`.
    Dynamic,
}

/// Compiles JavaScript or TypeScript. Requires a Tokio runtime.
///
/// `load` reads a session module by absolute path, and fails with `ENOENT`, `ENOTDIR` or `EISDIR` if there is
/// no such file. `max_bytes` limits the combined size of the script and its modules.
pub async fn compile<F>(
    source: &str,
    cwd: &str,
    max_bytes: u64,
    load: impl Fn(String) -> F,
) -> Result<Compiled, CompileError>
where
    F: Future<Output = Result<String, ScriptError>>,
{
    let graph = graph::load_graph(source, cwd, max_bytes, load).await?;
    guard::schedule(graph.bytes, move || link::link(graph)).await
}

impl Compiled {
    /// Rewrites an engine's stack trace to positions in the source as sent.
    pub fn locate(&self, stack: &str) -> Located {
        locate::locate(&self.files, stack)
    }
}
