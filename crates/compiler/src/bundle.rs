//! Bundles 1mcp's own modules for browsers, so that building 1mcp needs no JavaScript bundler.
//!
//! Each module becomes a function, and each use of an imported name reads the exporter's namespace. Bindings are
//! therefore live, and modules may import each other in cycles.

use std::fmt::Write as _;

use oxc::allocator::Allocator;
use oxc::ast::ast::Statement;
use oxc::span::{GetSpan, Span};

use crate::edits::{Edits, quote_string};
use crate::error::{CompileError, SourceError};
use crate::guard::{self, Estimate};
use crate::imports::{Binding, Form};
use crate::{erase, imports, parse, uses};

const LOADER: &str = "const namespaces = new Map();
function __load(path) {
  if (!namespaces.has(path)) modules[path](namespaces.set(path, {}).get(path));
  return namespaces.get(path);
}
function __export(namespace, getters) {
  for (const name in getters) Object.defineProperty(namespace, name, { get: getters[name], enumerable: true });
}";

/// Returns an expression that evaluates the module `entry` and gives its namespace. `modules` holds the path and the
/// source of each. A path has no extension, and a specifier that is not relative is a key of `aliases`.
pub async fn bundle_modules(
    modules: &[(&'static str, &str)],
    aliases: &'static [(&str, &str)],
    entry: &str,
) -> Result<String, CompileError> {
    let mut functions = String::new();
    for &(path, source) in modules {
        let (text, body) =
            guard::run(source.into(), move |text, cost| rewrite_module(path, aliases, text, cost)).await;
        let body = body.map_err(|error| error.into_compile_error(path, &text))?;
        _ = writeln!(functions, "{}(__namespace) {{{body}}},", quote_string(path));
    }
    Ok(format!(
        "(() => {{\n\"use strict\";\n{LOADER}\nconst modules = {{\n{functions}}};\nreturn __load({});\n}})()",
        quote_string(entry)
    ))
}

fn rewrite_module(
    path: &str,
    aliases: &[(&str, &str)],
    text: &str,
    cost: Estimate,
) -> Result<String, SourceError> {
    let (arena, mut edits) = (Allocator::new(), Edits::default());
    let parsed = parse::parse(&arena, text, false, cost)?;
    if parsed.program.source_type.is_typescript() {
        erase::erase(&parsed, &mut edits);
    }
    for statement in &parsed.program.body {
        if let Statement::ExportDefaultDeclaration(export) = statement {
            edits.replace(Span::new(export.span.start, export.declaration.span().start), "const __default=");
        }
    }
    let (imports, exports) = imports::extract(&parsed, true, &mut edits)?;
    let mut uses = uses::find_uses(&parsed, &mut Edits::default())?;
    let (mut loads, mut imported_names) = (String::new(), Vec::new());
    for (index, import) in imports.iter().enumerate() {
        let Form::Statement(bindings) = &import.form else {
            return Err(SourceError::import("`export *` cannot be bundled.", import.span.start));
        };
        _ = write!(
            loads,
            "const __module{index}=__load({});",
            quote_string(&resolve_specifier(path, &import.specifier, aliases))
        );
        for Binding { name, local, symbol } in bindings {
            let value = format!(
                "__module{index}{}",
                name.as_ref().map(|name| format!(".{name}")).unwrap_or_default()
            );
            let calls = uses
                .import_calls
                .iter()
                .filter(|(called, _)| Some(*called) == *symbol)
                .map(|(_, span)| (*span, false));
            let reads = symbol.and_then(|symbol| uses.import_reads.remove(&symbol)).unwrap_or_default();
            for (span, is_shorthand) in calls.chain(reads) {
                edits.replace(span, if is_shorthand { format!("{local}:{value}") } else { value.clone() });
            }
            imported_names.push((local, value));
        }
    }
    let format_getter = |name: &String| {
        let local =
            exports.moved.iter().find(|(_, exported)| exported == name).map_or(name, |(local, _)| local);
        let value =
            imported_names.iter().find(|(imported, _)| *imported == local).map_or(local, |(_, value)| value);
        format!("{name}:()=>{},", if value == "default" { "__default" } else { value })
    };
    let getters: String = exports.values.iter().map(format_getter).collect();
    parsed.program.comments.iter().for_each(|comment| edits.blank(comment.span));
    Ok(edits.apply(&format!("__export(__namespace,{{{getters}}});{loads}"), text, "").0)
}

fn resolve_specifier(importer: &str, specifier: &str, aliases: &[(&str, &str)]) -> String {
    match aliases.iter().find(|(alias, _)| *alias == specifier) {
        Some((_, path)) => (*path).into(),
        None => {
            let directory = format!("/{}", importer.rsplit_once('/').map_or("", |(directory, _)| directory));
            onemcp_protocol::path::normalize_path(&directory, specifier.trim_end_matches(".js"))[1..].into()
        }
    }
}
