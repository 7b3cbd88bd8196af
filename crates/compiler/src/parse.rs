//! Parses as JavaScript if the source is that, and otherwise as TypeScript.

use oxc::allocator::Allocator;
use oxc::ast::ast::{BinaryExpression, BinaryOperator, Expression, Program, RegExpLiteral, Statement};
use oxc::ast_visit::{Visit, walk};
use oxc::diagnostics::OxcDiagnostic;
use oxc::parser::{ParseOptions, Parser};
use oxc::regular_expression::{LiteralParser, Options};
use oxc::semantic::{Scoping, SemanticBuilder};
use oxc::span::{GetSpan, SourceType};

use crate::error::SourceError;
use crate::guard::{self, Estimate};

pub(crate) struct Parsed<'a> {
    pub program: &'a Program<'a>,
    pub scoping: Scoping,
    /// Whether it has an `import` or `export` statement.
    pub is_es_module: bool,
}

/// The script, unlike a session module, may `return` and need not be strict.
pub(crate) fn parse<'a>(
    arena: &'a Allocator,
    text: &'a str,
    is_script: bool,
    cost: Estimate,
) -> Result<Parsed<'a>, SourceError> {
    let typescript =
        || cost.check_typescript().and_then(|()| parse_as(arena, text, SourceType::ts(), is_script));
    match parse_as(arena, text, SourceType::mjs(), is_script) {
        Ok(parsed) if has_generic_call(&parsed) => Ok(typescript().unwrap_or(parsed)),
        Ok(parsed) => Ok(parsed),
        Err(_) => typescript(),
    }
}

fn parse_as<'a>(
    arena: &'a Allocator,
    text: &'a str,
    language: SourceType,
    is_script: bool,
) -> Result<Parsed<'a>, SourceError> {
    let options = ParseOptions {
        allow_return_outside_function: is_script,
        build_module_record: true,
        ..ParseOptions::default()
    };
    let parsed = Parser::new(arena, text, language.with_module(true)).with_options(options).parse();
    let mut program = parsed.program;
    // `async function () {…}` is not a valid statement, but as a script's last one its intent is clear.
    let nameless = match program.body.last() {
        Some(Statement::FunctionDeclaration(function)) if is_script && function.id.is_none() => {
            Some(function.params.span.start)
        }
        _ => None,
    };
    check_diagnostics(
        parsed.diagnostics.errors().filter(|error| Some(error_offset(error)) != nameless),
        text,
    )?;
    guard::check_depth(&program)?;
    check_regexes(arena, &program)?;
    let is_es_module = parsed.module_record.is_some_and(|record| record.has_module_syntax);
    if is_script && !is_es_module {
        program.source_type = language.with_commonjs(true);
    }
    let program = arena.alloc(program);
    let checked = SemanticBuilder::new().with_check_syntax_error(true).build(program);
    check_diagnostics(checked.diagnostics.errors(), text)?;
    Ok(Parsed { program, scoping: checked.semantic.into_scoping(), is_es_module })
}

/// Returns the offset of an error's last label. Earlier labels are context, such as where a bracket opened.
fn error_offset(error: &OxcDiagnostic) -> u32 {
    error.labels.iter().map(|label| label.offset()).max().unwrap_or(0)
}

fn check_diagnostics<'e>(
    errors: impl Iterator<Item = &'e OxcDiagnostic>,
    text: &str,
) -> Result<(), SourceError> {
    let Some(error) = errors.min_by_key(|error| error_offset(error)) else { return Ok(()) };
    let at = error_offset(error);
    let mut message = error.message.trim_end_matches('.').to_owned();
    for label in error.labels.iter().filter(|label| label.offset() < at) {
        let line = text.bytes().take(label.offset() as usize).filter(|&byte| byte == b'\n').count() + 1;
        message.extend(label.label().map(|note| format!(" ({note}: line {line})")));
    }
    message.extend(error.help.iter().map(|help| format!(". {help}")));
    if message.starts_with("Expected a semicolon") && text.as_bytes().get(at as usize) == Some(&b':') {
        message =
            "Unexpected `:`. A statement that starts with `{` is a block, so write `return { … }`".into();
    }
    Err(SourceError::syntax(message, at))
}

/// Validates regex literals, because the engine reports their errors without a position. Long ones are
/// skipped, because nothing limits their depth here.
fn check_regexes<'a>(arena: &'a Allocator, program: &Program<'a>) -> Result<(), SourceError> {
    const MAX_CHECKED: usize = 1000;
    struct Checker<'a>(&'a Allocator, Option<SourceError>);
    impl<'a> Visit<'a> for Checker<'a> {
        fn visit_reg_exp_literal(&mut self, it: &RegExpLiteral<'a>) {
            let (pattern, flags) = (it.regex.pattern.text.as_str(), it.regex.flags.to_string());
            if self.1.is_none() && pattern.len() <= MAX_CHECKED {
                let parser =
                    LiteralParser::new(self.0, pattern, Some(self.0.alloc_str(&flags)), Options::default());
                self.1 = parser
                    .parse()
                    .err()
                    .map(|error| SourceError::syntax(error.message.as_ref(), it.span.start));
            }
        }
    }
    let mut checker = Checker(arena, None);
    checker.visit_program(program);
    checker.1.map_or(Ok(()), Err)
}

/// Detects generic calls. `new Set<string>(items)` is also valid JavaScript (two comparisons), and is parsed
/// as such unless the operand before `>(` only makes sense as a type.
fn has_generic_call(parsed: &Parsed<'_>) -> bool {
    let mut finder = GenericCall { parsed, found: false };
    finder.visit_program(parsed.program);
    finder.found
}

struct GenericCall<'p, 'a> {
    parsed: &'p Parsed<'a>,
    found: bool,
}

impl GenericCall<'_, '_> {
    fn is_type(&self, operand: &Expression<'_>) -> bool {
        let scoping = &self.parsed.scoping;
        match operand {
            Expression::BinaryExpression(binary) => self.is_type(&binary.right),
            Expression::StaticMemberExpression(member) => {
                member.property.name.starts_with(char::is_uppercase) && self.is_type(&member.object)
            }
            Expression::UnaryExpression(unary) => unary.operator.is_typeof(),
            Expression::Identifier(name) => {
                scoping.get_reference(name.reference_id()).symbol_id().is_none_or(|symbol| {
                    let flags = scoping.symbol_flags(symbol);
                    flags.is_class() || flags.is_import()
                })
            }
            Expression::ObjectExpression(_) | Expression::ArrayExpression(_) => true,
            Expression::StringLiteral(_) | Expression::NullLiteral(_) => true,
            _ => false,
        }
    }
}

impl<'a> Visit<'a> for GenericCall<'_, 'a> {
    fn visit_binary_expression(&mut self, it: &BinaryExpression<'a>) {
        use BinaryOperator::{GreaterThan, ShiftRight, ShiftRightZeroFill};
        let next = self.parsed.program.source_text.as_bytes()[it.right.span().start as usize];
        self.found |= matches!(it.operator, GreaterThan | ShiftRight | ShiftRightZeroFill)
            && matches!(next, b'(' | b'`')
            && self.is_type(&it.left);
        walk::walk_binary_expression(self, it);
    }
}
