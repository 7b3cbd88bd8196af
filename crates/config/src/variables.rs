//! Expands `${VAR}`, `${VAR:-default}`, `${env:VAR}` and the variables that editors predefine.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{MAIN_SEPARATOR_STR, Path};

/// Looks up an environment variable.
pub(crate) type Environment = dyn Fn(&str) -> Option<String> + Send + Sync;

const MAX_NESTING: usize = 8;

pub(crate) struct Variables<'a> {
    environment: &'a Environment,
    project: &'a Path,
    /// Used if the environment lacks a name. Entries for `mcp-remote` reference their own `env` in `args`.
    pub fallback: BTreeMap<String, String>,
    /// The variables that were substituted.
    pub used: RefCell<Vec<(String, String)>>,
}

/// A variable with no value and no default.
#[derive(Debug, PartialEq)]
pub(crate) struct UnsetVariable(String);

impl fmt::Display for UnsetVariable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.starts_with("input:") {
            write!(
                f,
                "only VS Code can ask for ${{{}}}; write ${{NAME}} to use an environment variable",
                self.0
            )
        } else {
            write!(f, "the environment variable {} is not set", self.0)
        }
    }
}

impl<'a> Variables<'a> {
    pub fn new(environment: &'a Environment, project: &'a Path) -> Self {
        Self { environment, project, fallback: BTreeMap::new(), used: RefCell::default() }
    }

    /// Expands `text`. Values are not expanded recursively, `$${` is a literal `${`, and other shell syntax
    /// is preserved.
    pub fn expand(&self, text: &str) -> Result<String, UnsetVariable> {
        self.expand_nested(text, 0)
    }

    fn expand_nested(&self, mut text: &str, depth: usize) -> Result<String, UnsetVariable> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${").filter(|_| depth < MAX_NESTING) {
            if before.ends_with('$') {
                expanded.extend([before, "{"]);
                text = after;
                continue;
            }
            let Some(end) = find_closing_brace(after) else { break };
            expanded += before;
            expanded += &self.resolve_placeholder(&after[..end], depth)?;
            text = &after[end + 1..];
        }
        Ok(expanded + text)
    }

    fn resolve_placeholder(&self, inside: &str, depth: usize) -> Result<String, UnsetVariable> {
        if let Some(value) = self.get_predefined(inside) {
            return Ok(value);
        }
        if inside.starts_with("input:") {
            return Err(UnsetVariable(inside.to_owned()));
        }
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let name = name.strip_prefix("env:").unwrap_or(name).trim();
        let word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !word || !name.starts_with(|c: char| !c.is_ascii_digit()) {
            return Ok(format!("${{{inside}}}"));
        }
        let value = (self.environment)(name).or_else(|| self.fallback.get(name).cloned());
        match (value.filter(|value| !value.is_empty() || default.is_none()), default) {
            (Some(value), _) => {
                self.used.borrow_mut().push((name.to_owned(), value.clone()));
                Ok(value)
            }
            (None, Some(default)) => self.expand_nested(default, depth + 1),
            (None, None) => Err(UnsetVariable(name.to_owned())),
        }
    }

    fn get_predefined(&self, name: &str) -> Option<String> {
        Some(match name {
            "workspaceFolder" | "workspaceRoot" => self.project.to_string_lossy().into_owned(),
            "workspaceFolderBasename" => self.project.file_name()?.to_string_lossy().into_owned(),
            "userHome" => std::env::home_dir()?.to_string_lossy().into_owned(),
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.to_owned(),
            _ => return None,
        })
    }
}

fn find_closing_brace(text: &str) -> Option<usize> {
    let mut open = 1_usize;
    text.bytes().position(|byte| {
        open = open + usize::from(byte == b'{') - usize::from(byte == b'}');
        open == 0
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{random_syntax, seeded_config};

    proptest! {
        #![proptest_config(seeded_config())]

        #[test]
        fn variable_values_are_not_expanded_again(value in random_syntax(), after in random_syntax()) {
            let given = value.clone();
            let environment = move |_: &str| Some(given.clone());
            let expanded = Variables::new(&environment, "/".as_ref()).expand(&format!("${{V}}{after}"));
            prop_assert!(expanded.unwrap().starts_with(&value));
        }
    }
}
