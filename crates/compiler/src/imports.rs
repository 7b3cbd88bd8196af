//! Removes `import` and `export` statements from a file and lists them for the linker.

use oxc::ast::ast::*;
use oxc::semantic::{Scoping, SymbolId};
use oxc::span::{GetSpan, Span};

use crate::edits::Edits;
use crate::erase::is_type_only;
use crate::error::SourceError;
use crate::parse::Parsed;

#[derive(Debug)]
pub(crate) struct Import {
    pub specifier: String,
    pub span: Span,
    pub form: Form,
}

#[derive(Debug)]
pub(crate) enum Form {
    Statement(Vec<Binding>),
    /// `export * from`
    ExportAll,
    /// `import("…")`
    Dynamic,
    Require,
}

#[derive(Debug)]
pub(crate) struct Binding {
    /// The export it takes, or `None` for the whole namespace.
    pub name: Option<String>,
    pub local: String,
    pub symbol: Option<SymbolId>,
}

#[derive(Debug, Default)]
pub(crate) struct Exports {
    /// The names that exist at run time.
    pub values: Vec<String>,
    /// The names that do not.
    pub types: Vec<String>,
    /// The `(local, exported)` pairs whose statements were removed.
    pub moved: Vec<(String, String)>,
    /// Whether an `export *` adds names that are not listed.
    pub open: bool,
}

/// The names that a declaration binds.
pub(crate) fn declared_names<'d, 'a>(declaration: &'d Declaration<'a>) -> Vec<&'d BindingIdentifier<'a>> {
    match declaration {
        Declaration::VariableDeclaration(it) => {
            it.declarations.iter().flat_map(|one| one.id.get_binding_identifiers()).collect()
        }
        _ => declaration.id().into_iter().collect(),
    }
}

/// Extracts the imports and exports. A script's `export default` is left for [`crate::implicit_return`].
pub(crate) fn extract(
    parsed: &Parsed<'_>,
    is_script: bool,
    edits: &mut Edits,
) -> Result<(Vec<Import>, Exports), SourceError> {
    let typescript = parsed.program.source_type.is_typescript();
    let mut found =
        Extractor { scoping: &parsed.scoping, typescript, imports: Vec::new(), exports: Exports::default() };
    for statement in &parsed.program.body {
        match statement {
            Statement::ExportDeclaration(export) => {
                let list = if is_type_only(statement) {
                    &mut found.exports.types
                } else {
                    &mut found.exports.values
                };
                list.extend(declared_names(&export.declaration).iter().map(|id| id.name.to_string()));
                if is_script {
                    edits.replace(Span::new(export.span.start, export.declaration.span().start), ";");
                }
                continue;
            }
            Statement::ExportDefaultDeclaration(_) => {
                let list = if is_type_only(statement) {
                    &mut found.exports.types
                } else {
                    &mut found.exports.values
                };
                list.push("default".into());
                continue;
            }
            Statement::ExportNamedDeclaration(export) => found.export_named(export),
            Statement::TSExportAssignment(export) => {
                return Err(SourceError::syntax(
                    "`export =` is not supported. Write `export default`.",
                    export.span.start,
                ));
            }
            _ if is_type_only(statement) => continue,
            Statement::ImportDeclaration(import) => found.import(import),
            Statement::ExportFromDeclaration(export) => found.export_from(export),
            Statement::ExportAllDeclaration(export) => found.export_all(export),
            _ => continue,
        }
        edits.replace(statement.span(), ";");
    }
    Ok((found.imports, found.exports))
}

struct Extractor<'s> {
    scoping: &'s Scoping,
    typescript: bool,
    imports: Vec<Import>,
    exports: Exports,
}

impl Extractor<'_> {
    fn add(&mut self, source: &StringLiteral<'_>, form: Form) {
        self.imports.push(Import { specifier: source.value.display().to_string(), span: source.span, form });
    }

    /// TypeScript drops what is imported only as a type, and a statement that imports nothing else.
    fn import(&mut self, import: &ImportDeclaration<'_>) {
        let specifiers = import.specifiers.as_ref().map_or(&[][..], |all| all.as_slice());
        let bindings: Vec<_> = specifiers.iter().filter_map(|specifier| self.binding(specifier)).collect();
        if specifiers.is_empty() || !bindings.is_empty() {
            self.add(&import.source, Form::Statement(bindings));
        }
    }

    fn binding(&self, specifier: &ImportDeclarationSpecifier<'_>) -> Option<Binding> {
        let name = match specifier {
            ImportDeclarationSpecifier::ImportSpecifier(it) if it.import_kind.is_type() => return None,
            ImportDeclarationSpecifier::ImportSpecifier(it) => Some(it.imported.name().to_string()),
            ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => Some("default".into()),
            ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => None,
        };
        let local = specifier.local();
        let kept = !self.typescript
            || self.scoping.get_resolved_references(local.symbol_id()).any(|it| it.is_value());
        kept.then(|| Binding { name, local: local.name.to_string(), symbol: Some(local.symbol_id()) })
    }

    fn export(&mut self, local: String, exported: &ModuleExportName<'_>) {
        self.exports.values.push(exported.name().to_string());
        self.exports.moved.push((local, exported.name().to_string()));
    }

    fn export_named(&mut self, export: &ExportNamedDeclaration<'_>) {
        for specifier in &export.specifiers {
            let flags = self
                .scoping
                .get_root_binding(specifier.local.name().into())
                .map(|it| self.scoping.symbol_flags(it));
            let is_type = flags.is_some_and(|flags| flags.is_type_import() || !flags.is_value());
            if is_type || export.export_kind.is_type() || specifier.export_kind.is_type() {
                self.exports.types.push(specifier.exported.name().to_string());
            } else {
                self.export(specifier.local.name().to_string(), &specifier.exported);
            }
        }
    }

    /// Re-exports `name` through a generated local binding.
    fn reexport(&mut self, name: Option<String>, exported: &ModuleExportName<'_>) -> Binding {
        let local = format!("__export{}", self.exports.moved.len());
        self.export(local.clone(), exported);
        Binding { name, local, symbol: None }
    }

    fn export_from(&mut self, export: &ExportFromDeclaration<'_>) {
        let values = export.specifiers.iter().filter(|specifier| specifier.export_kind.is_value());
        let bindings =
            values.map(|it| self.reexport(Some(it.local.name().to_string()), &it.exported)).collect();
        self.add(&export.source, Form::Statement(bindings));
    }

    fn export_all(&mut self, export: &ExportAllDeclaration<'_>) {
        self.exports.open |= export.exported.is_none();
        let binding = export.exported.as_ref().map(|exported| self.reexport(None, exported));
        self.add(&export.source, binding.map_or(Form::ExportAll, |binding| Form::Statement(vec![binding])));
    }
}
