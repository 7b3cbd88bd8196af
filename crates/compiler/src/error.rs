//! Why a script did not compile.

use std::fmt;

use onemcp_protocol::step::ErrorName;

use crate::Location;

/// A message can quote a name or a string from the source, which may be of any length.
const MAX_MESSAGE: usize = 1000;

/// Displays as the complete text for the model: name, message, position and source line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CompileError {
    /// `SyntaxError`, `ImportError`, `RangeError`, or the name of an error from `load`.
    pub name: ErrorName,
    pub message: String,
    pub location: Option<Location>,
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.message)?;
        match &self.location {
            Some(at) => write!(f, "\n    at {}:{}:{}\n{at}", at.file, at.line, at.column),
            None => Ok(()),
        }
    }
}

impl std::error::Error for CompileError {}

/// An error at a byte offset in the current file.
#[derive(Debug)]
pub(crate) struct SourceError {
    pub name: ErrorName,
    pub message: String,
    pub at: u32,
}

impl SourceError {
    pub fn new(name: ErrorName, message: impl Into<String>, at: u32) -> Self {
        Self { name, message: message.into(), at }
    }

    pub fn syntax(message: impl Into<String>, at: u32) -> Self {
        Self::new(ErrorName::SyntaxError, message, at)
    }

    pub fn import(message: impl Into<String>, at: u32) -> Self {
        Self::new(ErrorName::ImportError, message, at)
    }

    pub fn into_compile_error(mut self, file: &str, text: &str) -> CompileError {
        if self.message.len() > MAX_MESSAGE {
            self.message.replace_range(self.message.floor_char_boundary(MAX_MESSAGE).., "…");
        }
        // An error at the end of the input belongs to the last line that has text.
        let location = Location::from_offset(file, text, (self.at as usize).min(text.trim_end().len()));
        CompileError { name: self.name, message: self.message, location: Some(location) }
    }
}
