//! Rewrites each file's imports for their targets, and assembles the program.
//!
//! Built-ins and packages come from the engine's `__onemcp.import`. Session modules are ES modules; a
//! CommonJS or JSON module has its value as its default export.

use std::collections::BTreeSet;

use onemcp_protocol::modules::REQUIRE_PREFIX;
use onemcp_protocol::step::ScriptError;
use oxc::span::Span;
use oxc::syntax::identifier::is_identifier_name;

use crate::edits::{EditOrder, quote_string};
use crate::error::{CompileError, SourceError};
use crate::graph::{Graph, Target, import_base};
use crate::imports::{Binding, Form, Import};
use crate::libraries::LibraryUses;
use crate::locate::SourceMap;
use crate::unit::{Kind, Unit};
use crate::{Compiled, Reference};

/// Marks each import that the engine resolves, so that `crates/engine/js/native/session-modules.js` can find it.
pub(crate) const IMPORT_MARKER: &str = "/*@1mcp*/";

/// What importers need to know of a module.
struct Interface {
    path: String,
    kind: Kind,
    values: BTreeSet<String>,
    types: BTreeSet<String>,
    open: bool,
}

pub(crate) fn link(Graph { cwd, mut units, targets, .. }: Graph) -> Result<Compiled, CompileError> {
    let interface = |unit: &mut Unit| Interface {
        path: unit.file.clone(),
        kind: unit.kind,
        values: unit.exports.values.drain(..).collect(),
        types: unit.exports.types.drain(..).collect(),
        open: unit.exports.open,
    };
    let modules: Vec<_> = units.iter_mut().map(interface).collect();
    let (mut compiled, mut library_uses) = (Compiled::default(), LibraryUses::default());
    for (mut unit, targets) in units.into_iter().zip(targets) {
        for (index, (import, target)) in
            std::mem::take(&mut unit.imports).into_iter().zip(targets).enumerate()
        {
            let mut site = ImportSite { unit: &mut unit, import: &import, name: format!("__module{index}") };
            let linked = match &target {
                Target::BuiltIn | Target::Package => site.link_external(),
                Target::Module(index) => site.link_session_module(&modules[*index]),
                Target::Failure(error) => {
                    site.link_failure(error);
                    Ok(())
                }
            };
            linked.map_err(|source_error| unit.error(source_error))?;
            match target {
                Target::Package => {
                    let prefix = if matches!(import.form, Form::Require) { REQUIRE_PREFIX } else { "" };
                    compiled.packages.insert(format!("{prefix}{}", import.specifier));
                }
                Target::BuiltIn => library_uses.add_import(import),
                Target::Module(_) | Target::Failure(_) => {}
            }
        }
        library_uses.add_properties(&unit.uses.library_properties);
        fill_in_import_meta(&mut unit, &cwd);
        emit(unit, &mut compiled);
    }
    compiled.uses_fetch = compiled.references.iter().any(|it| it.root == "fetch" && !it.type_of);
    compiled.libraries = library_uses.find_needs(&compiled);
    Ok(compiled)
}

fn fill_in_import_meta(unit: &mut Unit, cwd: &str) {
    if unit.uses.import_metas.is_empty() {
        return;
    }
    let (directory, main) = (import_base(&unit.file, cwd), unit.kind == Kind::Script);
    let path =
        if main { format!("{}/{}", directory.trim_end_matches('/'), unit.file) } else { unit.file.clone() };
    let meta = serde_json::json!({ "url": format!("file://{path}"), "filename": path, "dirname": directory, "main": main });
    unit.edits.insert(unit.prologue_at, EditOrder::Prologue, format!(";const __meta={meta};"));
    for &span in &unit.uses.import_metas {
        unit.edits.replace(span, "__meta");
    }
}

fn emit(unit: Unit, compiled: &mut Compiled) {
    let Unit { file, text, kind, edits, exports, uses, mut epilogue, .. } = unit;
    let head = if kind == Kind::Script { "(async()=>{" } else { "" };
    if kind == Kind::Script {
        epilogue += "})";
    } else {
        epilogue.extend(
            exports
                .moved
                .iter()
                .map(|(local, name)| format!(";export{{{local} as {}}}", format_export_name(name))),
        );
    }
    let (code, shifts) = match kind {
        Kind::Json => (format!("export default JSON.parse({})", quote_string(&text)), Vec::new()),
        _ => edits.apply(head, &text, &epilogue),
    };
    let module = (kind != Kind::Script).then(|| file.as_str().into());
    compiled
        .references
        .extend(uses.references.into_iter().map(|it| Reference { module: module.clone(), ..it }));
    compiled.paths.extend(uses.paths);
    compiled.dynamic_globals |= uses.dynamic_globals;
    compiled.may_compute |= uses.may_compute;
    match module {
        Some(_) => _ = compiled.program.modules.insert(file.clone(), code),
        None => compiled.program.main = code,
    }
    compiled.files.push(SourceMap { file, text, shifts });
}

/// An export's name, as a property key or in an import list.
fn format_export_name(name: &str) -> String {
    if is_identifier_name(name) { name.into() } else { quote_string(name) }
}

/// One import in one file.
struct ImportSite<'s> {
    unit: &'s mut Unit,
    import: &'s Import,
    /// A variable for the module's namespace.
    name: String,
}

impl ImportSite<'_> {
    fn hoist(&mut self, code: &str) {
        let Unit { edits, prologue_at, .. } = self.unit;
        edits.insert_for(self.import.span.start, *prologue_at, EditOrder::Prologue, format!(";{code};"));
    }

    fn replace(&mut self, code: String) {
        self.unit.edits.replace(self.import.span, code);
    }

    fn reject(&self, message: String) -> Result<(), SourceError> {
        Err(SourceError::import(message, self.import.span.start))
    }

    /// Declares each binding as a constant, read from the object `namespace`.
    fn copy_bindings(&mut self, bindings: &[Binding], namespace: &str) {
        for Binding { name, local, .. } in bindings {
            let member = name.as_deref().map(|name| format!("[{}]", quote_string(name))).unwrap_or_default();
            self.hoist(&format!("const {local}={namespace}{member}"));
        }
    }

    fn reject_export_all(&self) -> Result<(), SourceError> {
        let specifier = quote_string(&self.import.specifier);
        self.reject(format!("`export *` needs an ES module from the session. List the names: export {{ a, b }} from {specifier}"))
    }

    /// Links a built-in module or a package.
    fn link_external(&mut self) -> Result<(), SourceError> {
        let specifier = quote_string(&self.import.specifier);
        match &self.import.form {
            Form::Statement(bindings) => {
                self.hoist(&format!("const {}=__onemcp.import({specifier})", self.name));
                self.copy_bindings(bindings, &self.name.clone());
            }
            Form::Dynamic => {
                self.replace(format!("Promise.resolve().then(()=>__onemcp.import({specifier}))"))
            }
            Form::Require => self.replace(format!("require({specifier})")),
            Form::ExportAll => return self.reject_export_all(),
        }
        Ok(())
    }

    fn link_failure(&mut self, error: &ScriptError) {
        let code = error.code.map_or("void 0".into(), |code| quote_string(&code.to_string()));
        let error = format!(
            "Object.assign(new Error({}),{{name:{},code:{code}}})",
            quote_string(&error.message),
            quote_string(&error.name.to_string())
        );
        let modifier = if matches!(self.import.form, Form::Dynamic) { "async " } else { "" };
        self.hoist(&format!("{modifier}function {}(){{throw {error}}}", self.name));
        self.replace(format!("{}()", self.name));
    }

    fn link_session_module(&mut self, module: &Interface) -> Result<(), SourceError> {
        let (path, name) = (quote_string(&module.path), self.name.clone());
        let is_es = module.kind == Kind::EsModule;
        // JSON and CommonJS also offer their value's properties by name.
        let spread = |namespace: &str| format!("({{...{namespace}.default,default:{namespace}.default}})");
        match &self.import.form {
            Form::Dynamic if is_es => self.replace(format!("import{IMPORT_MARKER}({path})")),
            Form::Dynamic => {
                self.replace(format!("import{IMPORT_MARKER}({path}).then(it=>{})", spread("it")))
            }
            Form::ExportAll if !is_es => return self.reject_export_all(),
            Form::ExportAll if self.unit.kind != Kind::Script => {
                self.hoist(&format!("export*from{IMPORT_MARKER}{path}"))
            }
            Form::ExportAll => self.load(&path),
            Form::Require => {
                self.load(&path);
                self.replace(if is_es { name } else { format!("{name}.default") });
            }
            Form::Statement(bindings) if is_es => {
                self.load(&path);
                bindings.iter().try_for_each(|binding| self.bind(binding, module))?;
            }
            Form::Statement(bindings) => {
                self.load(&path);
                self.hoist(&format!("const {name}_={}", spread(&name)));
                self.copy_bindings(bindings, &format!("{name}_"));
            }
        }
        Ok(())
    }

    fn load(&mut self, path: &str) {
        let name = &self.name;
        let is_script = self.unit.kind == Kind::Script;
        self.hoist(&if is_script {
            format!("const {name}=await import{IMPORT_MARKER}({path})")
        } else {
            format!("import*as {name} from{IMPORT_MARKER}{path}")
        });
    }

    fn bind(&mut self, binding: &Binding, module: &Interface) -> Result<(), SourceError> {
        let (local, path) = (&binding.local, &module.path);
        match &binding.name {
            Some(name) if !module.values.contains(name) && module.types.contains(name) => {
                self.hoist(&format!("let {local}"))
            }
            Some(name) if !module.values.contains(name) && !module.open => {
                let names: Vec<_> = module.values.iter().map(String::as_str).collect();
                let offered = if names.is_empty() {
                    "nothing: put `export` before a declaration".into()
                } else {
                    names.join(", ")
                };
                return self.reject(format!("{path} has no export named {name}. It exports {offered}."));
            }
            Some(name) if self.unit.kind != Kind::Script => {
                self.hoist(&format!(
                    "import{{{} as {local}}}from{IMPORT_MARKER}{}",
                    format_export_name(name),
                    quote_string(path)
                ));
            }
            name => {
                self.copy_bindings(std::slice::from_ref(binding), &self.name.clone());
                let reads = binding.symbol.and_then(|symbol| self.unit.uses.import_reads.remove(&symbol));
                if let (Some(name), Some(reads)) = (name, reads) {
                    self.keep_live(local, name, reads);
                }
            }
        }
        Ok(())
    }

    /// Keeps an import binding live. The script is not a module, so it must read the binding from the
    /// namespace.
    fn keep_live(&mut self, local: &str, name: &str, reads: Vec<(Span, bool)>) {
        self.hoist(&format!(
            "const __live_{local}={{get it(){{return {}[{}]}}}}",
            self.name,
            quote_string(name)
        ));
        let value = format!("__live_{local}.it");
        for (span, shorthand) in reads {
            self.unit.edits.replace(span, if shorthand { format!("{local}:{value}") } else { value.clone() });
        }
    }
}
