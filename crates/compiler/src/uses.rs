//! Finds the globals, paths and modules that a file uses, in one pass.

use std::collections::{BTreeSet, HashMap, HashSet};

use onemcp_protocol::modules::Library;
use oxc::ast::AstKind;
use oxc::ast::ast::*;
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::{Scoping, SymbolFlags, SymbolId};
use oxc::span::{GetSpan, Span};

use crate::edits::{EditOrder, Edits, quote_string};
use crate::erase::is_type_only;
use crate::error::SourceError;
use crate::imports::{Form, Import};
use crate::link::IMPORT_MARKER;
use crate::parse::Parsed;
use crate::{Member, Reference};

const MAX_MEMBERS: usize = 3;
/// Longer text is not copied to each use, which could take quadratic memory.
const MAX_COPIED: usize = 256;
const GLOBAL_OBJECT: &[&str] = &["globalThis", "global", "self", "window"];

#[derive(Debug, Default)]
pub(crate) struct Uses {
    pub references: Vec<Reference>,
    pub paths: Vec<String>,
    pub dynamic_globals: bool,
    pub may_compute: bool,
    /// The property names and string literals that a library may depend on.
    pub library_properties: BTreeSet<&'static str>,
    /// `import()` and `require` calls with a constant specifier.
    pub imports: Vec<Import>,
    pub import_metas: Vec<Span>,
    /// Where each imported name is read, and whether as a shorthand property.
    pub import_reads: HashMap<SymbolId, Vec<(Span, bool)>>,
    /// The top-level names that another statement uses, other than to export them.
    pub used: HashSet<SymbolId>,
    /// Where each imported name is called.
    pub import_calls: Vec<(SymbolId, Span)>,
}

pub(crate) fn find_uses(parsed: &Parsed<'_>, edits: &mut Edits) -> Result<Uses, SourceError> {
    let line_breaks = parsed.program.source_text.match_indices('\n').map(|(at, _)| at as u32).collect();
    let mut finder = Finder {
        scoping: &parsed.scoping,
        edits,
        line_breaks,
        ancestors: Vec::new(),
        initializing: None,
        last_await_at: 0,
        strings: HashMap::new(),
        uses: Uses::default(),
        unsupported: None,
    };
    finder.visit_program(parsed.program);
    finder.unsupported.map_or(Ok(finder.uses), Err)
}

struct Finder<'f, 'a> {
    scoping: &'f Scoping,
    edits: &'f mut Edits,
    /// The offsets of the line breaks.
    line_breaks: Vec<u32>,
    ancestors: Vec<AstKind<'a>>,
    /// The `let` or `const` pattern whose value is being computed, in the function at hand.
    initializing: Option<Span>,
    /// The offset of the last `await` that was visited.
    last_await_at: u32,
    /// Constants that hold a string, which may be a specifier.
    strings: HashMap<SymbolId, &'a str>,
    uses: Uses,
    unsupported: Option<SourceError>,
}

fn literal<'a>(expression: &Expression<'a>) -> Option<&'a str> {
    match expression.get_inner_expression() {
        Expression::StringLiteral(string) => string.value.as_str(),
        Expression::TemplateLiteral(template) => template.single_quasi().and_then(|text| text.as_str()),
        _ => None,
    }
}

impl<'a> Finder<'_, 'a> {
    /// What `name` refers to at run time: `declare const github` declares nothing.
    fn symbol(&self, name: &IdentifierReference<'_>) -> Option<SymbolId> {
        let symbol = self.scoping.get_reference(name.reference_id()).symbol_id();
        symbol.filter(|&symbol| !self.scoping.symbol_flags(symbol).contains(SymbolFlags::Ambient))
    }

    fn add_import(&mut self, specifier: &Expression<'a>, span: Span, form: Form) -> bool {
        let constant = || self.strings.get(&self.symbol(specifier.get_identifier_reference()?)?).copied();
        let Some(specifier) = literal(specifier).or_else(constant) else { return false };
        self.uses.imports.push(Import { specifier: specifier.into(), span, form });
        true
    }

    fn add_property(&mut self, name: &str) {
        self.uses.library_properties.extend(Library::find_property(name));
    }

    fn add_path(&mut self, text: &str) {
        if text.starts_with('/') {
            self.uses.paths.push(text.into());
        }
    }

    /// Records a use of the global `name`, with the members that are read from it.
    fn visit_global(&mut self, name: &IdentifierReference<'a>) {
        let line = self.line_breaks.partition_point(|&at| at < name.span.start) as u32 + 1;
        let mut found = Reference { root: name.name.to_string(), line, ..Reference::default() };
        let (mut inner, mut pattern) = (name.span, None);
        for parent in self.ancestors.iter().rev() {
            match parent {
                AstKind::StaticMemberExpression(it) => {
                    found.members.push(Member::Named(it.property.name.to_string()))
                }
                AstKind::ComputedMemberExpression(it) if it.object.span() == inner => {
                    found.members.push(
                        literal(&it.expression).map_or(Member::Dynamic, |key| Member::Named(key.into())),
                    );
                }
                AstKind::ParenthesizedExpression(_)
                | AstKind::ChainExpression(_)
                | AstKind::TSNonNullExpression(_) => {}
                AstKind::TSAsExpression(_)
                | AstKind::TSSatisfiesExpression(_)
                | AstKind::TSTypeAssertion(_) => {}
                AstKind::TSInstantiationExpression(_) => {}
                user => {
                    match user {
                        AstKind::CallExpression(it) => found.called = it.callee.span() == inner,
                        AstKind::UnaryExpression(it) => found.type_of = it.operator.is_typeof(),
                        AstKind::AssignmentExpression(it) => found.assigned = it.left.span() == inner,
                        AstKind::VariableDeclarator(it) => pattern = Some(&it.id),
                        _ => {}
                    }
                    break;
                }
            }
            inner = parent.span();
        }
        found.assigned |= self.scoping.get_reference(name.reference_id()).is_write();
        self.destructure(found, pattern);
    }

    fn destructure(&mut self, found: Reference, pattern: Option<&BindingPattern<'_>>) {
        let length = |member: &Member| if let Member::Named(name) = member { name.len() } else { 0 };
        let copied = found.root.len() + found.members.iter().map(length).sum::<usize>();
        let pattern = pattern.filter(|_| found.members.len() <= MAX_MEMBERS && copied <= MAX_COPIED);
        let Some(BindingPattern::ObjectPattern(object)) = pattern else {
            return self.record(found);
        };
        let properties =
            object.properties.iter().map(|property| (property.key.static_name(), Some(&property.value)));
        for (key, value) in properties.chain(object.rest.as_ref().map(|_| (None, None))) {
            let mut member = found.clone();
            member.members.push(
                key.as_ref()
                    .and_then(|key| key.as_str())
                    .map_or(Member::Dynamic, |key| Member::Named(key.into())),
            );
            self.destructure(member, value);
        }
    }

    fn record(&mut self, mut found: Reference) {
        while GLOBAL_OBJECT.contains(&found.root.as_str()) {
            let Some(Member::Named(name)) = found.members.first() else {
                self.uses.dynamic_globals |= !found.type_of;
                return;
            };
            found.root = name.clone();
            found.members.remove(0);
        }
        if found.members.len() > MAX_MEMBERS {
            found.members.truncate(MAX_MEMBERS);
            (found.called, found.type_of, found.assigned) = (false, false, false);
        }
        self.uses.dynamic_globals |=
            found.root == "eval" || (found.root == "Function" && found.members.is_empty());
        self.uses.references.push(found);
    }

    fn visit_local(&mut self, name: &IdentifierReference<'a>, symbol: SymbolId) {
        let declared = self.scoping.symbol_span(symbol);
        let parent = self.ancestors.last();
        let is_callee =
            matches!(parent, Some(AstKind::CallExpression(call)) if call.callee.span() == name.span);
        let is_exported =
            matches!(parent, Some(AstKind::ExportSpecifier(_) | AstKind::ExportDefaultDeclaration(_)));
        if self.scoping.symbol_flags(symbol).is_import() && !is_callee {
            let shorthand = matches!(parent, Some(AstKind::ObjectProperty(property)) if property.shorthand);
            self.uses.import_reads.entry(symbol).or_default().push((name.span, shorthand));
        }
        if is_callee && self.scoping.symbol_flags(symbol).is_import() {
            self.uses.import_calls.push((symbol, name.span));
        }
        let declares_callee = |ancestor: &AstKind<'_>| match ancestor {
            AstKind::Function(it) => it.id.as_ref().is_some_and(|id| id.span == declared),
            AstKind::VariableDeclarator(it) => it.id.span().contains_inclusive(declared),
            _ => false,
        };
        self.uses.may_compute =
            self.uses.may_compute || (is_callee && self.ancestors.iter().any(declares_callee));
        if !is_exported && !self.ancestors[1].span().contains_inclusive(declared) {
            self.uses.used.insert(symbol);
        }
        // `const files = await files.list()` would always throw, so it refers to the global if one exists.
        let is_object =
            matches!(parent, Some(AstKind::StaticMemberExpression(_) | AstKind::ComputedMemberExpression(_)));
        if (is_callee || is_object)
            && self.initializing.is_some_and(|pattern| pattern.contains_inclusive(declared))
        {
            self.edits.replace(
                name.span,
                format!("({} in globalThis?globalThis.{1}:{1})", quote_string(&name.name), name.name),
            );
            self.visit_global(name);
        }
    }

    /// The engine records no position for a pattern, so `const { a } = undefined` would be reported on the
    /// previous line. It does record one for an expression statement.
    fn mark_position(&mut self, declaration: &VariableDeclaration<'_>) {
        use AstKind::{BlockStatement, FunctionBody, Program, SwitchCase};
        let in_list = matches!(
            self.ancestors.last(),
            Some(Program(_) | BlockStatement(_) | FunctionBody(_) | SwitchCase(_))
        );
        if in_list
            && declaration.declarations.first().is_some_and(|first| first.id.is_destructuring_pattern())
        {
            self.edits.insert(declaration.span.start, EditOrder::Open, "0;");
        }
    }

    fn with_initializing(&mut self, pattern: Option<Span>, visit: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.initializing, pattern);
        visit(self);
        self.initializing = outer;
    }

    fn reject(&mut self, message: &str, span: Span) {
        self.unsupported.get_or_insert_with(|| SourceError::syntax(message, span.start));
    }
}

impl<'a> Visit<'a> for Finder<'_, 'a> {
    fn enter_node(&mut self, kind: AstKind<'a>) {
        match kind {
            AstKind::StringLiteral(it) => {
                self.add_path(it.value.as_str().unwrap_or_default());
                self.add_property(it.value.as_str().unwrap_or_default());
            }
            AstKind::StaticMemberExpression(it) => self.add_property(&it.property.name),
            AstKind::BindingProperty(it) => it
                .key
                .static_name()
                .iter()
                .for_each(|key| self.add_property(key.as_str().unwrap_or_default())),
            AstKind::TemplateLiteral(it) => {
                self.add_path(it.quasis[0].value.cooked.and_then(|text| text.as_str()).unwrap_or_default())
            }
            AstKind::VariableDeclaration(it) => self.mark_position(it),
            AstKind::AwaitExpression(it) => self.last_await_at = it.span.start,
            AstKind::ImportMeta(it) => self.uses.import_metas.push(it.span),
            AstKind::Decorator(it) => {
                self.reject("Decorators are not supported. Call the function instead.", it.span)
            }
            AstKind::AccessorProperty(it) => {
                self.reject("`accessor` is not supported. Use a plain field.", it.span)
            }
            AstKind::TSExternalModuleReference(it) => {
                let specifier = it.expression.value.display().to_string();
                self.uses.imports.push(Import { specifier, span: it.span, form: Form::Require });
            }
            _ => {}
        }
        self.ancestors.push(kind);
    }

    fn leave_node(&mut self, kind: AstKind<'a>) {
        if matches!(
            kind,
            AstKind::ForStatement(_) | AstKind::WhileStatement(_) | AstKind::DoWhileStatement(_)
        ) {
            self.uses.may_compute |= self.last_await_at <= kind.span().start;
        }
        self.ancestors.pop();
    }

    fn visit_ts_type(&mut self, _: &TSType<'a>) {}

    fn visit_statement(&mut self, it: &Statement<'a>) {
        if !is_type_only(it) && it.as_module_declaration().is_none_or(|module| module.source().is_none()) {
            walk::walk_statement(self, it);
        }
    }

    fn visit_identifier_reference(&mut self, it: &IdentifierReference<'a>) {
        if self.scoping.get_reference(it.reference_id()).is_value() {
            match self.symbol(it) {
                Some(symbol) => self.visit_local(it, symbol),
                None => self.visit_global(it),
            }
        }
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        let kind = match self.ancestors.last() {
            Some(AstKind::VariableDeclaration(declaration)) => declaration.kind,
            _ => VariableDeclarationKind::Var,
        };
        if let (Some(id), Some(text)) = (it.id.get_binding_identifier(), it.init.as_ref().and_then(literal))
            && kind.is_const()
            && text.len() <= MAX_COPIED
        {
            self.strings.insert(id.symbol_id(), text);
        }
        self.visit_binding_pattern(&it.id);
        self.ancestors.push(AstKind::VariableDeclarator(self.alloc(it)));
        self.with_initializing(kind.is_lexical().then(|| it.id.span()), |this| {
            it.init.iter().for_each(|value| this.visit_expression(value));
        });
        self.ancestors.pop();
    }

    fn visit_for_of_statement(&mut self, it: &ForOfStatement<'a>) {
        self.ancestors.push(AstKind::ForOfStatement(self.alloc(it)));
        self.visit_for_statement_left(&it.left);
        let pattern = it.left.is_lexical_declaration().then(|| it.left.span());
        self.with_initializing(pattern, |this| this.visit_expression(&it.right));
        self.visit_statement(&it.body);
        self.ancestors.pop();
    }

    fn visit_function(&mut self, it: &Function<'a>, flags: oxc::semantic::ScopeFlags) {
        self.with_initializing(None, |this| walk::walk_function(this, it, flags));
    }

    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        self.with_initializing(None, |this| walk::walk_arrow_function_expression(this, it));
    }

    fn visit_class_body(&mut self, it: &ClassBody<'a>) {
        self.with_initializing(None, |this| walk::walk_class_body(this, it));
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        let callee = it.callee.get_identifier_reference();
        let requires = callee.is_some_and(|name| name.name == "require" && self.symbol(name).is_none());
        let specifier = it.arguments.first().and_then(Argument::as_expression).filter(|_| requires);
        if !specifier.is_some_and(|specifier| self.add_import(specifier, it.span, Form::Require)) {
            walk::walk_call_expression(self, it);
        }
    }

    /// A computed specifier is resolved by the engine, which has only the modules that are imported by name
    /// elsewhere.
    fn visit_import_expression(&mut self, it: &ImportExpression<'a>) {
        if !self.add_import(&it.source, it.span, Form::Dynamic) {
            let keyword = Span::sized(it.span.start, "import".len() as u32);
            self.edits.replace(keyword, format!("import{IMPORT_MARKER}"));
            walk::walk_import_expression(self, it);
        }
    }
}
