//! One file, compiled independently of the others.

use oxc::allocator::Allocator;
use serde::de::IgnoredAny;

use crate::edits::{EditOrder, Edits};
use crate::error::{CompileError, SourceError};
use crate::guard::{self, Estimate};
use crate::imports::{self, Exports, Import};
use crate::large_integers::preserve_large_integers;
use crate::uses::{self, Uses};
use crate::{Reference, SCRIPT_NAME, erase, fence, implicit_return, parse};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Script,
    EsModule,
    CommonJs,
    Json,
}

#[derive(Debug, Default)]
pub(crate) struct Unit {
    /// `script.js` or an absolute path.
    pub file: String,
    pub text: String,
    pub kind: Kind,
    pub edits: Edits,
    pub imports: Vec<Import>,
    pub exports: Exports,
    pub uses: Uses,
    /// Where imports go: after any `"use strict"`.
    pub prologue_at: u32,
    /// Code that follows the source.
    pub epilogue: String,
}

impl Unit {
    pub async fn compile(file: &str, source: &str) -> Result<Self, CompileError> {
        let text = fence::extract_code(source);
        let is_script = file == SCRIPT_NAME;
        let (text, result) = if file.ends_with(".json") {
            let (checked, text) = guard::schedule(text.len() as u64, move || (check_json(&text), text)).await;
            (text, checked.map(|()| Self { kind: Kind::Json, ..Self::default() }))
        } else {
            guard::run(text, move |text, cost| analyze(text, is_script, cost)).await
        };
        match result {
            Ok(unit) => Ok(Self { file: file.into(), text, ..unit }),
            Err(source_error) => Err(source_error.into_compile_error(file, &text)),
        }
    }

    pub fn error(&self, source_error: SourceError) -> CompileError {
        source_error.into_compile_error(&self.file, &self.text)
    }
}

fn analyze(text: &str, is_script: bool, cost: Estimate) -> Result<Unit, SourceError> {
    let arena = Allocator::new();
    let parsed = parse::parse(&arena, text, is_script, cost)?;
    let mut edits = Edits::default();
    if parsed.program.source_type.is_typescript() {
        erase::erase(&parsed, &mut edits);
    }
    preserve_large_integers(parsed.program, &mut edits);
    let (mut imports, exports) = imports::extract(&parsed, is_script, &mut edits)?;
    let mut uses = uses::find_uses(&parsed, &mut edits)?;
    imports.append(&mut uses.imports);
    let prologue_at = parsed.program.directives.last().map_or(0, |directive| directive.span.end);
    let is_common_js = !parsed.is_es_module && uses.references.iter().any(is_common_js_reference);
    if is_common_js {
        uses.references.retain(|reference| !is_common_js_reference(reference));
        let main = if is_script { "globalThis.require.main=" } else { "" };
        edits.insert(
            prologue_at,
            EditOrder::Prologue,
            format!(";var module={main}{{exports:{{}}}},exports=module.exports;"),
        );
    }
    let (kind, epilogue) = if is_script {
        (Kind::Script, implicit_return::add_implicit_return(&parsed, &uses.used, &mut edits))
    } else if is_common_js {
        (Kind::CommonJs, ";export default module.exports".into())
    } else {
        (Kind::EsModule, String::new())
    };
    Ok(Unit { kind, edits, imports, exports, uses, prologue_at, epilogue, ..Unit::default() })
}

/// `module.list()` is more likely a call to a server of that name.
fn is_common_js_reference(reference: &Reference) -> bool {
    reference.root == "exports"
        || (reference.root == "module" && !(reference.called && reference.members.len() == 1))
}

fn check_json(text: &str) -> Result<(), SourceError> {
    serde_json::from_str::<IgnoredAny>(text).map(drop).map_err(|error| {
        let line_start: usize =
            text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        SourceError::syntax(
            format!("Invalid JSON: {error}"),
            (line_start + error.column().saturating_sub(1)) as u32,
        )
    })
}
