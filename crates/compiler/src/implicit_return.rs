//! Determines the result of a script without a `return`: its default export, its last expression, or the
//! result of a function that it declares but never calls.

use std::collections::HashSet;

use oxc::ast::ast::*;
use oxc::semantic::SymbolId;
use oxc::span::{GetSpan, Span};

use crate::edits::{EditOrder, Edits};
use crate::erase::is_type_only;
use crate::parse::Parsed;

/// Returns the code that follows the script. `used` holds the top-level names that the script uses itself.
pub(crate) fn add_implicit_return(
    parsed: &Parsed<'_>,
    used: &HashSet<SymbolId>,
    edits: &mut Edits,
) -> String {
    let program = parsed.program;
    let mut implicit_return = ImplicitReturn { parsed, used, edits };
    if let Some(Statement::FunctionDeclaration(function)) =
        program.body.last().filter(|last| !is_type_only(last))
        && function.id.is_none()
    {
        implicit_return.edits.insert(function.span.start, EditOrder::Open, ";return(");
        return ")()".into();
    }
    let default = program.body.iter().find_map(|statement| match statement {
        Statement::ExportDefaultDeclaration(export) if !is_type_only(statement) => {
            Some(implicit_return.name_default_export(export))
        }
        _ => None,
    });
    match default {
        Some((name, true)) => format!(";return typeof {name}==\"function\"?{name}():{name}"),
        Some((name, false)) => {
            implicit_return.return_last_of(&program.body, None);
            format!(";if(typeof {name}!=\"function\")return {name}")
        }
        None => {
            implicit_return.return_last_of(&program.body, None);
            // A script that is only a string parses as a directive.
            let string =
                program.directives.last().filter(|it| program.body.is_empty() && !it.is_use_strict());
            let string = string.map(|it| it.expression.span.source_text(program.source_text).to_owned());
            string
                .or_else(|| implicit_return.find_uncalled_function())
                .map(|value| format!(";return {value}"))
                .unwrap_or_default()
        }
    }
}

struct ImplicitReturn<'e, 'a> {
    parsed: &'e Parsed<'a>,
    used: &'e HashSet<SymbolId>,
    edits: &'e mut Edits,
}

/// Returns true if the statement's position does not affect the result.
fn is_hoisted(statement: &Statement<'_>) -> bool {
    match statement {
        Statement::ExportDeclaration(export) => {
            matches!(export.declaration, Declaration::FunctionDeclaration(_))
        }
        Statement::ExportDefaultDeclaration(_) | Statement::ExportNamedDeclaration(_) => true,
        Statement::FunctionDeclaration(_)
        | Statement::EmptyStatement(_)
        | Statement::ImportDeclaration(_) => true,
        Statement::ExpressionStatement(it) => {
            module_exports(&it.expression).is_some_and(|value| !value.is_function())
        }
        _ => is_type_only(statement),
    }
}

/// The value in `module.exports = value`.
fn module_exports<'e, 'a>(expression: &'e Expression<'a>) -> Option<&'e Expression<'a>> {
    let Expression::AssignmentExpression(assignment) = expression else { return None };
    assignment
        .left
        .as_member_expression()?
        .is_specific_member_access("module", "exports")
        .then_some(&assignment.right)
}

/// Returns true for calls whose value is incidental, such as a timer ID.
fn is_for_effect(expression: &Expression<'_>) -> bool {
    let Expression::CallExpression(call) = expression else { return false };
    let object = call.callee.get_member_expr().map(MemberExpression::object);
    matches!(call.callee_name(), Some("setTimeout" | "setInterval" | "setImmediate"))
        || object.is_some_and(|it| {
            ["stdout", "stderr"].iter().any(|name| it.is_specific_member_access("process", name))
        })
}

impl<'a> ImplicitReturn<'_, 'a> {
    fn symbol(&self, expression: &Expression<'_>) -> Option<SymbolId> {
        self.parsed.scoping.get_reference(expression.get_identifier_reference()?.reference_id()).symbol_id()
    }

    /// Names the default export. Returns the name, and whether to call it if it is a function.
    fn name_default_export(&mut self, export: &ExportDefaultDeclaration<'a>) -> (String, bool) {
        let keywords = Span::new(export.span.start, export.declaration.span().start);
        let (id, is_class) = match &export.declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(function) => (function.id.as_ref(), false),
            ExportDefaultDeclarationKind::ClassDeclaration(class) => (class.id.as_ref(), true),
            _ => (None, false),
        };
        if id.is_some() {
            self.edits.replace(keywords, ";");
        } else {
            self.edits.replace(keywords, "var __default=");
            self.edits.insert(export.span.end, EditOrder::After, ";");
        }
        let symbol =
            id.map(BindingIdentifier::symbol_id).or_else(|| self.symbol(export.declaration.as_expression()?));
        let to_call = !is_class && symbol.is_none_or(|symbol| !self.used.contains(&symbol));
        (id.map_or("__default", |id| id.name.as_str()).into(), to_call)
    }

    /// Returns the value of the last statement. `return` is inserted after the previous statement, or at
    /// `opening`, so that no column moves.
    fn return_last_of(&mut self, statements: &[Statement<'a>], opening: Option<u32>) {
        if let Some(index) = statements.iter().rposition(|statement| !is_hoisted(statement)) {
            let before = statements[..index].last().map(|previous| previous.span().end).or(opening);
            self.return_value_of(&statements[index], before);
        }
    }

    fn return_last_in(&mut self, block: &BlockStatement<'a>) {
        self.return_last_of(&block.body, Some(block.span.start + 1));
    }

    fn return_value_of(&mut self, statement: &Statement<'a>, before: Option<u32>) {
        let mut insert_return = |value: Span, closing: &str| {
            let (offset, opening) = before.map_or((value.start, "return("), |offset| (offset, ";return("));
            self.edits.insert_for(value.start, offset, EditOrder::Open, opening);
            self.edits.insert_for(value.start, value.end, EditOrder::Close, closing);
        };
        match statement {
            Statement::ExpressionStatement(it) if !is_for_effect(&it.expression) => {
                let scoping = &self.parsed.scoping;
                let name = it.expression.get_identifier_reference();
                let symbol = name.and_then(|name| scoping.get_reference(name.reference_id()).symbol_id());
                let value = module_exports(&it.expression).unwrap_or(&it.expression);
                let is_function = value.get_inner_expression().is_function()
                    || symbol.is_some_and(|symbol| scoping.symbol_flags(symbol).is_function());
                insert_return(it.expression.span(), if is_function { ")()" } else { ")" });
            }
            Statement::BlockStatement(block) if is_object(block) => insert_return(block.span, ")"),
            Statement::BlockStatement(block) => self.return_last_in(block),
            Statement::IfStatement(it) => {
                for branch in [Some(&it.consequent), it.alternate.as_ref()].into_iter().flatten() {
                    match branch {
                        Statement::BlockStatement(block) => self.return_last_in(block),
                        _ => self.return_value_of(branch, None),
                    }
                }
            }
            Statement::TryStatement(it) => {
                self.return_last_in(&it.block);
                it.handler.iter().for_each(|handler| self.return_last_in(&handler.body));
            }
            _ => {}
        }
    }

    /// For a script with only declarations, returns a call to its unused `main` or its only unused function.
    fn find_uncalled_function(&self) -> Option<String> {
        let mut unused = Vec::new();
        for statement in self.parsed.program.body.iter().filter(|statement| !is_type_only(statement)) {
            let declaration = match statement {
                Statement::ExportDeclaration(export) => &export.declaration,
                _ if statement.is_module_declaration()
                    || matches!(statement, Statement::EmptyStatement(_)) =>
                {
                    continue;
                }
                _ => statement.as_declaration()?,
            };
            unused.extend(
                list_functions(declaration)
                    .into_iter()
                    .filter(|(id, _)| !self.used.contains(&id.symbol_id())),
            );
        }
        let only = match unused.as_slice() {
            [only] if only.1.items.iter().all(|it| it.optional || it.initializer.is_some()) => Some(only),
            _ => None,
        };
        unused.iter().find(|(id, _)| id.name == "main").or(only).map(|(id, _)| format!("{}()", id.name))
    }
}

/// `{ total }`, `{ a, b }` and `{ total: 1 }` parse as blocks, which would do nothing.
fn is_object(block: &BlockStatement<'_>) -> bool {
    let is_name = |it: &Expression<'_>| matches!(it, Expression::Identifier(_));
    let (statement, keyed) = match block.body.as_slice() {
        [Statement::LabeledStatement(labeled)] => (&labeled.body, true),
        [only] => (only, false),
        _ => return false,
    };
    let Statement::ExpressionStatement(it) = statement else { return false };
    let ends_bare = it.span.end == it.expression.span().end;
    ends_bare
        && match &it.expression {
            Expression::SequenceExpression(list) => {
                list.expressions.iter().skip(usize::from(keyed)).all(is_name)
            }
            value => keyed || is_name(value),
        }
}

fn list_functions<'d, 'a>(
    declaration: &'d Declaration<'a>,
) -> Vec<(&'d BindingIdentifier<'a>, &'d FormalParameters<'a>)> {
    let declared_function = |variable: &'d VariableDeclarator<'a>| {
        let params = match variable.init.as_ref()?.get_inner_expression() {
            Expression::ArrowFunctionExpression(function) => &*function.params,
            Expression::FunctionExpression(function) => &*function.params,
            _ => return None,
        };
        Some((variable.id.get_binding_identifier()?, params))
    };
    match declaration {
        Declaration::FunctionDeclaration(function) => {
            function.id.iter().map(|id| (id, &*function.params)).collect()
        }
        Declaration::VariableDeclaration(variables) => {
            variables.declarations.iter().filter_map(declared_function).collect()
        }
        _ => Vec::new(),
    }
}
