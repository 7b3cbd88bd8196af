//! A document tree for JSON and YAML that records each value's line and preserves the source text of numbers.

mod json;
mod typed;
mod yaml;

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

pub(crate) use json::{parse as parse_json, parse_options as json_options};
use serde_json::Value;
pub(crate) use yaml::parse as parse_yaml;

use crate::ConfigError;
use crate::error::Diagnostic;

/// Large, because Claude Code stores its history in the file that lists its servers.
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Node {
    /// Where the value starts, or its key if it has one.
    pub line: usize,
    pub kind: Kind,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Kind {
    #[default]
    Null,
    /// A string, number or boolean. The target type decides which, so `PORT: 007` stays `007`.
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// A file's text, without its byte order mark.
pub(crate) struct Text {
    pub content: String,
    pub has_bom: bool,
}

/// Reads a text file. Returns `None` if it does not exist.
pub(crate) fn read(path: &Path) -> Result<Option<Text>, ConfigError> {
    let unreadable = |error| ConfigError::in_file(path, format_args!("cannot be read: {error}"));
    let metadata = match fs::metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        metadata => metadata.map_err(unreadable)?,
    };
    // A repository can contain a link to a device or a pipe, and reading one may never end.
    if !metadata.is_file() {
        return Err(ConfigError::in_file(path, "is not a regular file."));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(ConfigError::in_file(path, "is over 64 MiB, too large for a config file."));
    }
    let bytes = fs::read(path).map_err(unreadable)?;
    let (content, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(at) = content.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        let line = content[..at].split('\n').count();
        return Err(Diagnostic::new(line, "this is not UTF-8 text. Save the file as UTF-8.").in_file(path));
    }
    Ok(Some(Text {
        content: content.into_owned(),
        has_bom: encoding_rs::Encoding::for_bom(&bytes).is_some(),
    }))
}

/// Detects YAML by the file extension, or else by the first character.
pub(crate) fn is_yaml(path: &Path, text: &str) -> bool {
    match path.extension().map(|extension| extension.to_ascii_lowercase()).as_ref().and_then(|e| e.to_str()) {
        Some("yml" | "yaml") => true,
        Some("json" | "jsonc" | "json5") => false,
        _ => text.trim_start().starts_with(|c| !matches!(c, '{' | '/')),
    }
}

pub(crate) fn parse(path: &Path, text: &str) -> Result<Node, ConfigError> {
    let root = if is_yaml(path, text) { parse_yaml(text) } else { parse_json(text) };
    root.map_err(|diagnostic| with_pasting_hint(diagnostic, text).in_file(path))
}

/// Adds a hint for Markdown fences and no-break spaces, which parsers report poorly.
pub(crate) fn with_pasting_hint(mut diagnostic: Diagnostic, text: &str) -> Diagnostic {
    if text.lines().nth(diagnostic.line.saturating_sub(1)).is_some_and(|line| line.starts_with("```")) {
        diagnostic.message += " Remove the Markdown fence.";
    } else if let Some(line) = text.lines().position(|line| line.contains('\u{a0}')) {
        diagnostic.message += &format!(" Line {} has a no-break space: type an ordinary one.", line + 1);
    }
    diagnostic
}

impl Node {
    /// Builds an object without comment keys. A duplicate key is an error.
    fn from_pairs(line: usize, mut pairs: Vec<(String, Node)>) -> Result<Self, Diagnostic> {
        pairs
            .retain(|(key, _)| !["//", "#", "_comment", "$comment"].iter().any(|mark| key.starts_with(mark)));
        let mut seen = HashSet::new();
        if let Some((key, node)) = pairs.iter().find(|(key, _)| !seen.insert(key)) {
            return Err(Diagnostic::new(node.line, format!("{key:?} is given twice. Keep one.")));
        }
        Ok(Self { line, kind: Kind::Map(pairs) })
    }

    /// Iterates over the non-null members of an object.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &Node)> {
        let pairs = if let Kind::Map(pairs) = &self.kind { pairs.as_slice() } else { &[] };
        pairs.iter().filter(|(_, node)| node.kind != Kind::Null).map(|(key, node)| (key.as_str(), node))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.pairs().find(|(name, _)| *name == key).map(|(_, node)| node)
    }

    pub fn text(&self) -> Option<&str> {
        if let Kind::Scalar(text) = &self.kind { Some(text) } else { None }
    }

    /// Applies `revise` to each scalar at the dotted `path`, descending into lists.
    pub fn map_scalars(
        &mut self,
        path: &str,
        revise: &dyn Fn(&str) -> Result<String, String>,
    ) -> Result<(), Diagnostic> {
        match &mut self.kind {
            Kind::Scalar(text) if path.is_empty() => {
                *text = revise(text).map_err(|message| Diagnostic::new(self.line, message))?;
            }
            Kind::List(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    item.map_scalars(path, revise)
                        .map_err(|diagnostic| diagnostic.with_parent(&format!("[{index}]"), 0))?;
                }
            }
            Kind::Map(pairs) => {
                let (step, rest) = path.split_once('.').unwrap_or((path, ""));
                for (key, node) in pairs.iter_mut().filter(|(key, _)| step == "*" || key == step) {
                    node.map_scalars(rest, revise).map_err(|diagnostic| diagnostic.with_parent(key, 0))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Converts the node to JSON, with every scalar as a string.
    pub fn to_json(&self) -> Value {
        match &self.kind {
            Kind::Null => Value::Null,
            Kind::Scalar(text) => text.as_str().into(),
            Kind::List(items) => items.iter().map(Self::to_json).collect(),
            Kind::Map(pairs) => pairs.iter().map(|(key, node)| (key.clone(), node.to_json())).collect(),
        }
    }
}

impl From<&Value> for Node {
    fn from(value: &Value) -> Self {
        let kind = match value {
            Value::Null => Kind::Null,
            Value::String(text) => Kind::Scalar(text.clone()),
            Value::Bool(_) | Value::Number(_) => Kind::Scalar(value.to_string()),
            Value::Array(items) => Kind::List(items.iter().map(Self::from).collect()),
            Value::Object(pairs) => {
                Kind::Map(pairs.iter().map(|(key, value)| (key.clone(), value.into())).collect())
            }
        };
        Self { line: 0, kind }
    }
}

fn depth_error(line: usize) -> Diagnostic {
    Diagnostic::new(line, format!("nested more than {MAX_DEPTH} deep."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{random_syntax, seeded_config};

    proptest! {
        #![proptest_config(seeded_config())]

        #[test]
        fn parse_errors_name_a_line_of_the_input(text in random_syntax()) {
            for diagnostic in [parse_json(&text), parse_yaml(&text)].into_iter().filter_map(Result::err) {
                prop_assert!((1..=text.lines().count() + 1).contains(&diagnostic.line), "{diagnostic:?}");
            }
        }
    }
}
