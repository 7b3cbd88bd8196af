//! Parses JSON with comments, trailing commas, single quotes and unquoted keys.

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};

use super::{Kind, MAX_DEPTH, Node, depth_error};
use crate::error::Diagnostic;

pub(crate) fn parse_options() -> ParseOptions {
    // With JSON5 escapes, "C:\Users" would silently lose its backslash.
    ParseOptions {
        allow_extended_string_escapes: false,
        allow_missing_commas: false,
        ..ParseOptions::default()
    }
}

pub(crate) fn parse(text: &str) -> Result<Node, Diagnostic> {
    let parsed =
        jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &parse_options()).map_err(|error| {
            let problem = error.kind().to_string();
            let hint = match text.get(error.range().start..).and_then(|rest| rest.chars().next()) {
                Some('“' | '”' | '‘' | '’') => " Use straight quotes.",
                Some('#') => " A comment starts with //.",
                _ if problem.contains("escape") || problem.contains("hex digits") => {
                    " Write a backslash twice: \\\\."
                }
                _ => "",
            };
            Diagnostic::new(
                error.line_display(),
                format!("not valid JSON at column {}: {problem}.{hint}", error.column_display()),
            )
        })?;
    let line_ends: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line_of = |offset| line_ends.partition_point(|&end| end < offset) + 1;
    parsed.value.map_or(Ok(Node::default()), |value| convert_value(value, &line_of, 0))
}

fn convert_value(value: Value, line_of: &dyn Fn(usize) -> usize, depth: usize) -> Result<Node, Diagnostic> {
    let line = line_of(value.range().start);
    if depth > MAX_DEPTH {
        return Err(depth_error(line));
    }
    let child = |value| convert_value(value, line_of, depth + 1);
    let kind = match value {
        Value::NullKeyword(_) => Kind::Null,
        Value::StringLit(text) => Kind::Scalar(text.value.into_owned()),
        Value::NumberLit(number) => Kind::Scalar(number.value.to_owned()),
        Value::BooleanLit(switch) => Kind::Scalar(switch.value.to_string()),
        Value::Array(array) => Kind::List(array.elements.into_iter().map(child).collect::<Result<_, _>>()?),
        Value::Object(object) => {
            let pairs = object.properties.into_iter().map(|property| {
                let line = line_of(property.name.range().start);
                Ok((property.name.into_string(), Node { line, ..child(property.value)? }))
            });
            return Node::from_pairs(line, pairs.collect::<Result<_, Diagnostic>>()?);
        }
    };
    Ok(Node { line, kind })
}
