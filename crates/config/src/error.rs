//! Config errors and their locations.

use std::fmt;
use std::path::Path;

use onemcp_text::{escape_unprintable, find_most_similar};

/// An error in loading or editing the config. Its message includes the file, line and key if known, and is
/// terminal-safe.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

impl ConfigError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(escape_unprintable(&message.to_string()))
    }

    pub(crate) fn in_file(file: &Path, message: impl fmt::Display) -> Self {
        Self::new(format_args!("{}: {message}", file.display()))
    }
}

/// A problem at one location in a document. It never quotes a value that could be a secret.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Diagnostic {
    /// 1-based, or 0 if unknown.
    pub line: usize,
    /// Such as `policy.network.allowedDomains[0]`.
    pub path: String,
    pub message: String,
}

impl Diagnostic {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, path: String::new(), message: message.into() }
    }

    /// Prefixes the path with the parent's key or index `step`, and sets the line if it is unknown.
    pub fn with_parent(mut self, step: &str, line: usize) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        self.path = format!("{step}{dot}{}", self.path);
        if self.line == 0 {
            self.line = line;
        }
        self
    }

    pub fn in_file(&self, file: &Path) -> ConfigError {
        match self.line {
            0 => ConfigError::in_file(file, self),
            line => ConfigError::new(format_args!("{}:{line}: {self}", file.display())),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}

impl serde::de::Error for Diagnostic {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(0, message.to_string())
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self::custom(match find_most_similar(key, known.iter().copied(), 0.5) {
            Some(suggestion) => format!("unknown key {key:?}. Did you mean {suggestion:?}?"),
            None => format!("unknown key {key:?}. The keys here are {}.", known.join(", ")),
        })
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format_args!("{key:?} is missing."))
    }
}

/// The similarity above which an unknown key is reported as a typo, where unknown keys are otherwise allowed.
pub(crate) const TYPO_SIMILARITY: f64 = 0.74;
