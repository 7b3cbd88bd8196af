//! Parses the parts of an entry as a user types them. No error quotes a value, because it may be a secret.

use std::collections::BTreeMap;

use crate::ConfigError;

/// Splits a command line into words. A backslash is kept, as in a Windows path.
pub fn parse_command_line(line: &str) -> Result<Vec<String>, ConfigError> {
    shlex::split(&line.replace('\\', r"\\"))
        .ok_or_else(|| ConfigError::new("the command has an unclosed quote."))
}

/// Parses `Name: value` lines.
pub fn parse_headers<'a>(
    lines: impl Iterator<Item = &'a str>,
) -> Result<BTreeMap<String, String>, ConfigError> {
    let parse_header = |line: &str| {
        let (name, value) =
            line.split_once(':').ok_or_else(|| ConfigError::new("a header is written 'Name: value'"))?;
        Ok((name.trim().to_owned(), value.trim().to_owned()))
    };
    lines.map(parse_header).collect()
}

/// Parses `NAME=value` lines. A name alone passes on the relay's own variable.
pub fn parse_variables<'a>(lines: impl Iterator<Item = &'a str>) -> BTreeMap<String, String> {
    let parse_variable = |line: &str| match line.split_once('=') {
        Some((name, value)) => (name.to_owned(), value.to_owned()),
        None => (line.to_owned(), format!("${{{line}}}")),
    };
    lines.map(parse_variable).collect()
}
