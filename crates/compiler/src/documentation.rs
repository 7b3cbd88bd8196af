//! Lists the documented exports of a module, for tool search.

use oxc::allocator::Allocator;
use oxc::ast::ast::*;
use oxc::span::{GetSpan, Span};

use crate::imports::declared_names;
use crate::{guard, parse};

/// An export with a comment directly above its declaration.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DocumentedExport {
    /// `default` for the default export.
    pub name: String,
    /// A function's parameters and return type as written, such as `(repo: string): Promise<number>`.
    pub signature: String,
    pub comment: String,
}

/// Returns nothing for a module that does not parse.
pub async fn list_documented_exports(source: String) -> Vec<DocumentedExport> {
    let (_, exports) = guard::run(source, |text, cost| {
        let arena = Allocator::new();
        Ok(find_exports(parse::parse(&arena, text, false, cost)?.program))
    })
    .await;
    exports.unwrap_or_default()
}

fn find_exports(program: &Program<'_>) -> Vec<DocumentedExport> {
    let listed: Vec<_> = program
        .body
        .iter()
        .flat_map(|statement| match statement {
            Statement::ExportNamedDeclaration(export) => export.specifiers.as_slice(),
            _ => &[],
        })
        .collect();
    let describe = |statement: &Statement<'_>| {
        let (name, signature) = match statement {
            Statement::ExportDeclaration(export) => describe_declaration(&export.declaration)?,
            Statement::ExportDefaultDeclaration(export) => match &export.declaration {
                ExportDefaultDeclarationKind::FunctionDeclaration(function) => {
                    ("default".into(), find_signature(&function.params, function.return_type.as_deref()))
                }
                other => ("default".into(), find_expression_signature(other.as_expression()?)),
            },
            _ => {
                let (local, signature) = describe_declaration(statement.as_declaration()?)?;
                (
                    listed.iter().find(|it| it.local.name() == local.as_str())?.exported.name().to_string(),
                    signature,
                )
            }
        };
        let comment = read_leading_comments(program, statement.span().start);
        let signature = signature.source_text(program.source_text).into();
        (!comment.is_empty()).then_some(DocumentedExport { name, signature, comment })
    };
    program.body.iter().filter_map(describe).collect()
}

/// Returns the name and the signature of a declaration that exists at run time.
fn describe_declaration(declaration: &Declaration<'_>) -> Option<(String, Span)> {
    let signature = match declaration {
        Declaration::FunctionDeclaration(function) => {
            find_signature(&function.params, function.return_type.as_deref())
        }
        Declaration::VariableDeclaration(it) => {
            find_expression_signature(it.declarations.first()?.init.as_ref()?)
        }
        Declaration::ClassDeclaration(_) => Span::default(),
        _ => return None,
    };
    Some((declared_names(declaration).first()?.name.to_string(), signature))
}

/// The span is empty unless `expression` is a function.
fn find_expression_signature(expression: &Expression<'_>) -> Span {
    match expression.get_inner_expression() {
        Expression::ArrowFunctionExpression(it) => find_signature(&it.params, it.return_type.as_deref()),
        Expression::FunctionExpression(it) => find_signature(&it.params, it.return_type.as_deref()),
        _ => Span::default(),
    }
}

fn find_signature(parameters: &FormalParameters<'_>, return_type: Option<&TSTypeAnnotation<'_>>) -> Span {
    Span::new(parameters.span.start, return_type.map_or(parameters.span.end, |it| it.span.end))
}

/// Joins the comments that have only white space between them and `offset`.
fn read_leading_comments(program: &Program<'_>, mut offset: u32) -> String {
    let (text, mut contents) = (program.source_text, Vec::new());
    let earlier_count = program.comments.partition_point(|comment| comment.span.end <= offset);
    for comment in program.comments[..earlier_count].iter().rev() {
        let starts_line = text[..comment.span.start as usize]
            .rsplit('\n')
            .next()
            .is_some_and(|head| head.trim().is_empty());
        if !starts_line || !text[comment.span.end as usize..offset as usize].trim().is_empty() {
            break;
        }
        contents.push(comment.content_span().source_text(text));
        offset = comment.span.start;
    }
    let lines = contents
        .into_iter()
        .rev()
        .flat_map(str::lines)
        .map(|line| line.trim().trim_start_matches('*').trim());
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_exports_with_a_comment_are_listed() {
        let source = "/**\n * Counts issues.\n */\nexport async function count(repo: string): Promise<number> {}\n\
                      export const bare = () => 1; // trailing\nexport const next = 1;\n\
                      // Adds.\n// Twice.\nconst sum = (a, b) => a + b;\n/** Private. */\nfunction hidden() {}\n\
                      export { sum as add };";
        let exports = list_documented_exports(source.into()).await;
        let lines: Vec<_> =
            exports.iter().map(|it| format!("{}{} {}", it.name, it.signature, it.comment)).collect();
        assert_eq!(lines, ["count(repo: string): Promise<number> Counts issues.", "add(a, b) Adds. Twice."]);
    }
}
