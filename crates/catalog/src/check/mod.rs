//! Validates tool arguments before they are sent.
//!
//! Invariant: validation rejects only what the schema rejects, or a field that it does not declare, and takes
//! bounded time. When unsure it accepts the call, because the server validates too.

mod simplify;

use std::collections::BTreeMap;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{Draft, PatternOptions, ValidationError, Validator};
use onemcp_text::fold_name;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::schema::elements;
use crate::text::{literal, one_line};

/// The work limit of one validation, as the schema's cost times the size of the arguments.
const MAX_WORK: usize = 20_000_000;
/// Collecting all errors takes memory proportional to the work.
const MAX_EXPLAINED_WORK: usize = 200_000;
const MAX_BYTES: usize = 4 << 20;
const MAX_REGEX_BYTES: usize = 1 << 20;
const MAX_REPORTED_ERRORS: usize = 4;

/// A compiled input schema.
pub struct ArgumentValidator {
    validator: Validator,
    cost: usize,
    branches: bool,
    /// The declared fields, unless the schema allows others.
    fields: Option<Vec<String>>,
}

impl ArgumentValidator {
    /// Returns `None` if the schema does not compile.
    pub fn compile(schema: &Value) -> Option<Self> {
        let fields = list_fields(schema);
        let simplify::SimplifiedSchema { schema, cost, branches } = simplify::simplify_schema(schema)?;
        let patterns = PatternOptions::regex().size_limit(MAX_REGEX_BYTES).dfa_size_limit(MAX_REGEX_BYTES);
        let options = jsonschema::options().with_draft(Draft::Draft202012).with_pattern_options(patterns);
        Some(Self { validator: options.build(&schema).ok()?, cost, branches, fields })
    }

    /// Describes the errors in `arguments`, if any.
    pub fn describe_errors(&self, arguments: &str) -> Option<String> {
        if let Some(violation) = self.find_undeclared_fields(arguments) {
            return Some(violation);
        }
        let work = self.cost.saturating_mul(arguments.len());
        if work > MAX_WORK || arguments.len() > MAX_BYTES {
            return None;
        }
        let value: Value = serde_json::from_str(arguments).ok()?;
        if self.validator.is_valid(&value) {
            return None;
        }
        let violations: Vec<String> = if work <= MAX_EXPLAINED_WORK {
            self.validator
                .iter_errors(&value)
                .take(MAX_REPORTED_ERRORS)
                .map(|error| format_error(&error))
                .collect()
        } else if self.branches {
            vec!["the arguments do not match its schema".into()]
        } else {
            self.validator.validate(&value).err().iter().map(format_error).collect()
        };
        Some(violations.join("; "))
    }

    /// Most servers ignore an unknown field, so a call with `dryRun` would run for real.
    fn find_undeclared_fields(&self, arguments: &str) -> Option<String> {
        let fields = self.fields.as_ref()?;
        let provided: BTreeMap<String, IgnoredAny> = serde_json::from_str(arguments).ok()?;
        let describe = |key: &String| match fields
            .iter()
            .find(|field| fold_name(field) == fold_name(key) && !provided.contains_key(*field))
        {
            Some(field) => format!("write {} as {}", one_line(key, 60), one_line(field, 60)),
            None => format!("it has no parameter {} (.raw sends any)", one_line(key, 60)),
        };
        let undeclared = provided.keys().filter(|key| fields.binary_search(key).is_err());
        let violations: Vec<_> = undeclared.take(MAX_REPORTED_ERRORS).map(describe).collect();
        (!violations.is_empty()).then(|| violations.join("; "))
    }
}

/// Returns the declared fields in order, or `None` if the schema may allow others.
fn list_fields(schema: &Value) -> Option<Vec<String>> {
    let is_open = [
        "additionalProperties",
        "unevaluatedProperties",
        "patternProperties",
        "dependentSchemas",
        "allOf",
        "anyOf",
        "oneOf",
        "if",
        "$ref",
    ]
    .iter()
    .any(|keyword| schema.get(keyword).is_some_and(|rule| *rule != false));
    let required = elements(&schema["required"]).iter().filter_map(Value::as_str).map(String::from);
    let mut fields: Vec<_> =
        schema["properties"].as_object().filter(|_| !is_open)?.keys().cloned().chain(required).collect();
    fields.sort();
    Some(fields)
}

fn format_error(error: &ValidationError<'_>) -> String {
    let path = error.instance_path().as_str();
    if let Kind::AnyOf { context } | Kind::OneOfNotValid { context } = error.kind() {
        // Report the error of the alternative that the value came closest to matching.
        let other_kind = |violation: &ValidationError<'_>| match violation.kind() {
            Kind::Type { .. } => violation.instance_path().as_str() == path,
            kind => matches!(kind, Kind::Constant { .. }),
        };
        let candidates = context.iter().filter(|violations| !violations.iter().any(other_kind));
        if let Some(violation) =
            candidates.min_by_key(|violations| violations.len()).and_then(|violations| violations.first())
        {
            return format_error(violation);
        }
    }
    let displayed = match &**error.instance() {
        Value::Object(_) => "the object".into(),
        Value::Array(_) => "the array".into(),
        scalar => one_line(&literal(scalar), 60),
    };
    let violation = match error.kind() {
        Kind::AnyOf { .. } | Kind::OneOfNotValid { .. } => {
            format!("{displayed} is none of the types allowed")
        }
        Kind::Type { .. } if path.is_empty() => {
            format!("it takes one object of named arguments, not {displayed}")
        }
        _ => one_line(&error.masked_with(displayed).to_string(), 240),
    };
    if path.is_empty() { violation } else { format!("{}: {violation}", one_line(&format_pointer(path), 100)) }
}

/// Formats `/files/0/path` as `files[0].path`.
fn format_pointer(pointer: &str) -> String {
    let step = |step: &str| match step.parse::<usize>() {
        Ok(index) => format!("[{index}]"),
        Err(_) => format!(".{}", step.replace("~1", "/").replace("~0", "~")),
    };
    pointer.split('/').skip(1).map(step).collect::<String>().trim_start_matches('.').into()
}
