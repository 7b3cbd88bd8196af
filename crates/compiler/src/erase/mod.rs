//! Turns TypeScript into JavaScript in place: types become spaces.

mod classes;
mod objects;

use oxc::ast::ast::*;
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::{ScopeFlags, Scoping};
use oxc::span::{GetSpan, Span};

use crate::edits::{EditOrder, Edits};
use crate::parse::Parsed;

pub(crate) fn erase(parsed: &Parsed<'_>, edits: &mut Edits) {
    Eraser { program: parsed.program, scoping: &parsed.scoping, edits }.visit_program(parsed.program);
}

/// Returns true if a statement has no run-time effect.
pub(crate) fn is_type_only(statement: &Statement<'_>) -> bool {
    match statement {
        Statement::ImportDeclaration(import) => import.import_kind.is_type(),
        Statement::ExportDeclaration(export) => declares_type(&export.declaration),
        Statement::ExportDefaultDeclaration(export) => match &export.declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(function) => function.body.is_none(),
            other => matches!(other, ExportDefaultDeclarationKind::TSInterfaceDeclaration(_)),
        },
        Statement::ExportAllDeclaration(export) => export.export_kind.is_type(),
        Statement::ExportFromDeclaration(export) => export.export_kind.is_type(),
        Statement::ExportNamedDeclaration(export) => export.export_kind.is_type(),
        Statement::TSNamespaceExportDeclaration(_) => true,
        _ => statement.as_declaration().is_some_and(declares_type),
    }
}

fn declares_type(declaration: &Declaration<'_>) -> bool {
    match declaration {
        Declaration::FunctionDeclaration(function) => function.body.is_none(),
        Declaration::TSImportEqualsDeclaration(import) => import.import_kind.is_type(),
        Declaration::TSNamespaceDeclaration(namespace) => {
            namespace.declare || objects::innermost(namespace).1.body.iter().all(is_type_only)
        }
        Declaration::TSTypeAliasDeclaration(_) | Declaration::TSInterfaceDeclaration(_) => true,
        Declaration::TSExternalModuleDeclaration(_) | Declaration::TSGlobalDeclaration(_) => true,
        _ => declaration.declare(),
    }
}

struct Eraser<'e, 'a> {
    program: &'a Program<'a>,
    scoping: &'e Scoping,
    edits: &'e mut Edits,
}

impl Eraser<'_, '_> {
    /// The first `token` at or after `from` that is not in a comment.
    fn find(&self, mut from: u32, token: &str) -> Span {
        let (text, comments) = (self.program.source_text, &self.program.comments);
        while let Some(distance) = text[from as usize..].find(token) {
            let at = from + distance as u32;
            match comments.get(comments.partition_point(|comment| comment.span.end <= at)) {
                Some(comment) if comment.span.start <= at => from = comment.span.end,
                _ => return Span::sized(at, token.len() as u32),
            }
        }
        Span::empty(from)
    }

    fn blank_token(&mut self, from: u32, token: &str) {
        self.edits.blank(self.find(from, token));
    }

    /// Adds a semicolon where an erased type ended a statement, so that the next line does not continue it.
    fn terminate(&mut self, end: u32) {
        if self.edits.ends_at(end) {
            self.edits.insert(end, EditOrder::After, ";");
        }
    }

    fn spans_lines(&self, span: Span) -> bool {
        span.source_text(self.program.source_text).contains(['\n', '\r'])
    }

    fn erase_suffix<'a>(&mut self, expression: &Expression<'a>, whole: Span)
    where
        Self: Visit<'a>,
    {
        self.visit_expression(expression);
        self.edits.blank(Span::new(expression.span().end, whole.end));
    }
}

impl<'a> Visit<'a> for Eraser<'_, 'a> {
    fn visit_statement(&mut self, it: &Statement<'a>) {
        if is_type_only(it) {
            return self.edits.replace(it.span(), ";");
        }
        walk::walk_statement(self, it);
        if !matches!(it, Statement::IfStatement(_)) {
            self.terminate(it.span().end);
        }
    }

    fn visit_ts_type_annotation(&mut self, it: &TSTypeAnnotation<'a>) {
        self.edits.blank(it.span);
    }

    fn visit_ts_type_parameter_declaration(&mut self, it: &TSTypeParameterDeclaration<'a>) {
        self.edits.blank(it.span);
    }

    fn visit_ts_type_parameter_instantiation(&mut self, it: &TSTypeParameterInstantiation<'a>) {
        self.edits.blank(it.span);
    }

    fn visit_ts_as_expression(&mut self, it: &TSAsExpression<'a>) {
        self.erase_suffix(&it.expression, it.span);
    }

    fn visit_ts_satisfies_expression(&mut self, it: &TSSatisfiesExpression<'a>) {
        self.erase_suffix(&it.expression, it.span);
    }

    fn visit_ts_non_null_expression(&mut self, it: &TSNonNullExpression<'a>) {
        self.erase_suffix(&it.expression, it.span);
    }

    /// Parentheses keep `() => <T>{}` an object and `return <T>` joined to its next line.
    fn visit_ts_type_assertion(&mut self, it: &TSTypeAssertion<'a>) {
        self.edits.replace(Span::new(it.span.start, it.expression.span().start), "(");
        self.visit_expression(&it.expression);
        self.edits.insert(it.span.end, EditOrder::Close, ")");
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        if it.definite {
            self.blank_token(it.id.span().end, "!");
        }
        walk::walk_variable_declarator(self, it);
    }

    fn visit_function(&mut self, it: &Function<'a>, flags: ScopeFlags) {
        if let Some(this) = &it.this_param {
            let rest = it.params.rest.as_ref().map(|rest| rest.span.start);
            let next = it.params.items.first().map(|first| first.span.start).or(rest);
            self.edits.blank(Span::new(this.span.start, next.unwrap_or(it.params.span.end - 1)));
        }
        walk::walk_function(self, it, flags);
    }

    /// No line break may follow `async` or `return`, or precede `=>`, so the parenthesis moves across a
    /// multiline type.
    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        let params = it.params.span;
        let before = it.type_parameters.as_ref().map(|types| Span::new(types.span.start, params.start + 1));
        if let Some(span) = before.filter(|&span| self.spans_lines(span)) {
            self.edits.replace(span, "(");
        }
        let after = it.return_type.as_ref().map(|returned| Span::new(params.end - 1, returned.span.end));
        if let Some(span) = after.filter(|&span| self.spans_lines(span)) {
            self.edits.blank(span);
            self.edits.insert(span.end, EditOrder::Close, ")");
        }
        walk::walk_arrow_function_expression(self, it);
    }

    fn visit_formal_parameter(&mut self, it: &FormalParameter<'a>) {
        let pattern = it.pattern.span();
        if it.has_modifier() {
            self.edits.blank(Span::new(it.span.start, pattern.start));
        }
        if it.optional {
            self.blank_token(pattern.end, "?");
        }
        walk::walk_formal_parameter(self, it);
    }

    fn visit_class(&mut self, it: &Class<'a>) {
        self.erase_class_head(it);
        walk::walk_class(self, it);
    }

    fn visit_class_element(&mut self, it: &ClassElement<'a>) {
        if self.erase_class_member(it) {
            walk::walk_class_element(self, it);
            self.terminate(it.span().end);
        }
    }

    fn visit_ts_enum_declaration(&mut self, it: &TSEnumDeclaration<'a>) {
        self.compile_enum(it);
    }

    fn visit_ts_namespace_declaration(&mut self, it: &TSNamespaceDeclaration<'a>) {
        self.compile_namespace(it);
    }

    fn visit_ts_import_equals_declaration(&mut self, it: &TSImportEqualsDeclaration<'a>) {
        self.edits.replace(self.find(it.span.start, "import"), "const");
    }
}
