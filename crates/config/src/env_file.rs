//! Parses an `envFile` as Node's `util.parseEnv` does: values have no variables, and only `\n` is an escape.

use std::collections::BTreeMap;

const BLANKS: [char; 2] = [' ', '\t'];

/// Unlike Node, this treats a lone CR as a line end, and `NAME= ` as an empty value instead of reading on.
pub(crate) fn parse_env_file(text: &str) -> BTreeMap<String, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut variables, mut rest) = (BTreeMap::new(), text.as_str());
    while !rest.is_empty() {
        rest = rest.trim_start();
        let (line, next_lines) = split_line(rest);
        let Some((name, _)) = line.split_once('=').filter(|_| !line.starts_with('#')) else {
            rest = next_lines;
            continue;
        };
        let value;
        (value, rest) = parse_value(rest[name.len() + 1..].trim_start_matches(BLANKS));
        let name = name.strip_prefix("export ").unwrap_or(name).trim();
        if !name.is_empty() {
            variables.insert(name.to_owned(), value);
        }
    }
    variables
}

/// Returns the value at the start of `text`, and the text after the value's last line.
fn parse_value(text: &str) -> (String, &str) {
    let (line, next_lines) = split_line(text);
    let Some(quote) = text.chars().next().filter(|first| matches!(first, '"' | '\'' | '`')) else {
        let value = line.split_once('#').map_or(line, |(value, _)| value);
        return (value.trim_end_matches(BLANKS).to_owned(), next_lines);
    };
    match text[1..].split_once(quote) {
        Some((value, after)) if quote == '"' => (value.replace("\\n", "\n"), split_line(after).1),
        Some((value, after)) => (value.to_owned(), split_line(after).1),
        None => (line.to_owned(), next_lines),
    }
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded_config;

    proptest! {
        #![proptest_config(seeded_config())]

        #[test]
        fn values_are_read_literally_with_any_line_end(
            quoted in "[a-zé $#=\"{}\\\\\n]{0,20}",
            unquoted in "[a-z][a-zé $='\"{}\\\\]{0,20}[a-z]",
            line_end in "\n|\r\n|\r",
        ) {
            let text = format!("# A=0\nexport A = '{quoted}' # note\n\nB={unquoted}\nC= \nD").replace('\n', &line_end);
            let expected = [("A", quoted), ("B", unquoted), ("C", String::new())].map(|(name, value)| (name.into(), value));
            prop_assert_eq!(parse_env_file(&text), expected.into());
        }
    }
}
