//! Invariant: the parser and the visitors, which recurse without limit, run only on a stack that is large
//! enough for the deepest possible nesting of the source's characters.
//!
//! In addition, [`estimate`] rejects source that would make the parser backtrack excessively, [`check_depth`]
//! rejects a deep tree before later passes see it, and [`schedule`] moves large jobs off the async runtime.

mod estimate;
mod scanner;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub(crate) use estimate::Estimate;
use estimate::estimate;
use oxc::ast::AstKind;
use oxc::ast::ast::Program;
use oxc::ast_visit::Visit;
use oxc::span::GetSpan;
use tokio::sync::Semaphore;
use tokio::task::JoinError;

use crate::error::SourceError;

/// Stack for one level of nesting that a bracket opens, and for one that an operator or a word
/// opens. The tests nest each construct 100,000 deep in an unoptimised build, whose frames are largest.
const BRACKET_STACK: usize = 12 << 10;
const TOKEN_STACK: usize = 4 << 10;
const BASE_STACK: usize = 128 << 10;

/// Parsing this many bytes takes about as long as a task may block its thread.
const INLINE_WORK: u64 = 16 << 10;

/// Limits the combined memory of large sources.
static LARGE_JOBS: Semaphore = Semaphore::const_new(2);

/// Runs `job`, which is expected to read `work` bytes.
pub(crate) async fn schedule<T: Send + 'static>(work: u64, job: impl FnOnce() -> T + Send + 'static) -> T {
    if work <= INLINE_WORK {
        return job();
    }
    let permit = LARGE_JOBS.acquire().await;
    let task = tokio::task::spawn_blocking(move || {
        let _held = permit;
        job()
    });
    match task.await.map_err(JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Runs `job`, which parses `text`, on a sufficiently large stack. Returns `text` with the result.
pub(crate) async fn run<T: Send + 'static>(
    text: String,
    job: impl FnOnce(&str, Estimate) -> Result<T, SourceError> + Send + 'static,
) -> (String, Result<T, SourceError>) {
    let (cost, text) = schedule(text.len() as u64, move || (estimate(&text), text)).await;
    let cost = match cost {
        Ok(cost) => cost,
        Err(source_error) => return (text, Err(source_error)),
    };
    let guarded = move || {
        let size = estimate_stack_size(&text);
        let result = catch_unwind(AssertUnwindSafe(|| stacker::maybe_grow(size, size, || job(&text, cost))));
        let failed =
            |_| SourceError::syntax("This source could not be compiled. Make it smaller or simpler.", 0);
        (text, result.map_err(failed).flatten())
    };
    schedule(cost.work(), guarded).await
}

/// Estimates the stack size. Strings and comments count too, so that tokenization errors cannot cause an
/// underestimate.
fn estimate_stack_size(text: &str) -> usize {
    let mut in_word = false;
    let cost = |byte: u8| {
        let was_in_word = std::mem::replace(&mut in_word, byte.is_ascii_alphabetic());
        match byte {
            b'(' | b'[' | b'{' | b'<' => BRACKET_STACK,
            b')' | b']' | b'}' | b',' | b';' | b'"' | b'\'' | b'0'..=b'9' | 0..=b' ' | 0x80.. => 0,
            _ if in_word && was_in_word => 0,
            _ => TOKEN_STACK,
        }
    };
    text.bytes().map(cost).fold(BASE_STACK, usize::saturating_add)
}

fn depth_error(at: u32) -> SourceError {
    SourceError::syntax(
        "The code is nested too deeply. Flatten it, or keep data in a file and read it with JSON.parse.",
        at,
    )
}

/// Refuses a tree deeper than about 500 scopes, 2,500 other nodes or 50,000 operators in a row.
pub(crate) fn check_depth(program: &Program<'_>) -> Result<(), SourceError> {
    let mut depth = Depth::default();
    depth.visit_program(program);
    depth.exceeded_at.map_or(Ok(()), |at| Err(depth_error(at)))
}

#[derive(Default)]
struct Depth {
    weight: u64,
    exceeded_at: Option<u32>,
}

impl Depth {
    const MAX: u64 = 50_000;

    /// Scopes weigh most, because a name is looked up in every enclosing scope.
    fn weight(kind: AstKind<'_>) -> u64 {
        match kind {
            AstKind::BinaryExpression(_) | AstKind::LogicalExpression(_) => 1,
            AstKind::BlockStatement(_) | AstKind::Function(_) | AstKind::ArrowFunctionExpression(_) => 80,
            AstKind::Class(_) | AstKind::TSNamespaceDeclaration(_) | AstKind::SwitchStatement(_) => 80,
            AstKind::ForStatement(_) | AstKind::ForInStatement(_) | AstKind::ForOfStatement(_) => 80,
            _ => 20,
        }
    }
}

impl<'a> Visit<'a> for Depth {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        self.weight += Self::weight(kind);
        if self.weight > Self::MAX {
            self.exceeded_at.get_or_insert(kind.span().start);
        }
    }

    fn leave_node(&mut self, kind: AstKind<'a>) {
        self.weight -= Self::weight(kind);
    }
}
