//! Converts the text of a Python literal, or JSON with `NaN`, to JSON. Python servers often return `str(rows)`.

use serde::de::IgnoredAny;
use serde_json::Value;

/// A longer text is examined only if its first quote or a non-finite number shows that it is not JSON.
const MAX_ALWAYS_EXAMINED_BYTES: usize = 4096;

/// Returns `None` if `text` is already JSON, or is not such a literal.
pub(crate) fn convert_to_json(text: &str) -> Option<String> {
    let bytes = text.as_bytes();
    let is_candidate = bytes.len() <= MAX_ALWAYS_EXAMINED_BYTES
        || memchr::memchr2(b'"', b'\'', bytes).is_none_or(|index| bytes[index] == b'\'')
        || ["NaN", "Infinity"].iter().any(|word| memchr::memmem::find(bytes, word.as_bytes()).is_some());
    if !is_candidate || is_json(text) {
        return None;
    }
    let mut converter = Converter { rest: text, json: String::with_capacity(text.len()) };
    while !converter.rest.is_empty() {
        converter.convert_token()?;
    }
    Some(converter.json).filter(|json| is_json(json))
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// Rewrites one token at a time. The structure is left for a JSON parser to check.
struct Converter<'a> {
    rest: &'a str,
    json: String,
}

impl<'a> Converter<'a> {
    fn take_while(&mut self, predicate: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !predicate(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn take_char(&mut self) -> Option<char> {
        let first = self.rest.chars().next()?;
        self.rest = &self.rest[first.len_utf8()..];
        Some(first)
    }

    fn convert_token(&mut self) -> Option<()> {
        let word = self.take_while(|c| c.is_ascii_alphanumeric() || "._+-".contains(c));
        if !word.is_empty() {
            return self.convert_word(word);
        }
        match self.take_char()? {
            quote @ ('\'' | '"') => {
                let text = self.take_string(quote)?;
                self.json += &Value::from(text).to_string();
            }
            '(' => self.json.push('['),
            // A tuple of one element ends with a comma.
            ')' => {
                self.json.truncate(self.json.strip_suffix(',').unwrap_or(&self.json).len());
                self.json.push(']');
            }
            // Any whitespace is kept, so that two adjacent words stay invalid.
            other => self.json.push(other),
        }
        Some(())
    }

    fn convert_word(&mut self, word: &str) -> Option<()> {
        let converted = match word {
            "None" | "nan" | "NaN" => "null".into(),
            "True" => "true".into(),
            "False" => "false".into(),
            "inf" | "Infinity" => "1e999".into(),
            "-inf" | "-Infinity" => "-1e999".into(),
            "Decimal" | "UUID" => {
                self.rest = self.rest.strip_prefix("('")?;
                let text = self.take_string('\'')?;
                self.rest = self.rest.strip_prefix(')')?;
                // A decimal stays text, because a double could round it.
                Value::from(text).to_string()
            }
            "datetime.date" | "datetime.datetime" => self.take_timestamp()?,
            _ => word.to_owned(),
        };
        // An integer can be a key.
        let is_key = self.rest.starts_with(':') && word.parse::<i64>().is_ok();
        self.json += &if is_key { format!("\"{word}\"") } else { converted };
        Some(())
    }

    /// Takes the arguments of a date, or of a time without a zone, and returns it as an ISO 8601 string.
    fn take_timestamp(&mut self) -> Option<String> {
        self.rest = self.rest.strip_prefix('(')?;
        let arguments = self.take_while(|c| c.is_ascii_digit() || c == ',' || c == ' ');
        self.rest = self.rest.strip_prefix(')')?;
        let fields: Vec<u32> =
            arguments.split(',').map(|field| field.trim().parse().ok()).collect::<Option<_>>()?;
        let (&[year, month, day], time) = fields.split_first_chunk()?;
        let time = match *time {
            [] => String::new(),
            [hour, minute] => format!("T{hour:02}:{minute:02}:00"),
            [hour, minute, second] => format!("T{hour:02}:{minute:02}:{second:02}"),
            [hour, minute, second, micros] => format!("T{hour:02}:{minute:02}:{second:02}.{micros:06}"),
            _ => return None,
        };
        Some(format!("\"{year:04}-{month:02}-{day:02}{time}\""))
    }

    /// Takes the rest of a string, after its opening `quote`.
    fn take_string(&mut self, quote: char) -> Option<String> {
        let mut text = String::new();
        loop {
            text += self.take_while(|c| c != quote && c != '\\' && c != '\n');
            match self.take_char()? {
                '\\' => text.push(self.take_escape()?),
                '\n' => return None,
                _ => return Some(text),
            }
        }
    }

    fn take_escape(&mut self) -> Option<char> {
        let code = match self.take_char()? {
            'n' => return Some('\n'),
            'r' => return Some('\r'),
            't' => return Some('\t'),
            'b' => 8,
            'f' => 12,
            literal @ ('\\' | '\'' | '"' | '/') => return Some(literal),
            'x' => self.take_hex(2)?,
            'U' => self.take_hex(8)?,
            'u' => match self.take_hex(4)? {
                // JSON writes a surrogate pair.
                high @ 0xD800..0xDC00 if self.rest.starts_with("\\u") => {
                    self.rest = &self.rest[2..];
                    return char::decode_utf16([high as u16, self.take_hex(4)? as u16]).next()?.ok();
                }
                code => code,
            },
            _ => return None,
        };
        char::from_u32(code)
    }

    fn take_hex(&mut self, digit_count: usize) -> Option<u32> {
        let (digits, rest) = self.rest.split_at_checked(digit_count)?;
        self.rest = rest;
        u32::from_str_radix(digits, 16).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::convert_to_json;
    use crate::testing::seeded_config;

    fn parse(text: &str) -> Option<Value> {
        convert_to_json(text).map(|json| serde_json::from_str(&json).unwrap())
    }

    #[test]
    fn python_rows_become_json() {
        let rows = r#"[{'a': None, "it's": (1,), 2: (True, -1.5e-07), 'd': Decimal('1.10'), 's': 'x\'"\n\xa0é\U0001f600'}]"#;
        let expected =
            json!([{"a": null, "it's": [1], "2": [true, -1.5e-7], "d": "1.10", "s": "x'\"\n\u{a0}é😀"}]);
        assert_eq!(parse(rows), Some(expected));
        let dates = "[datetime.date(2026, 1, 2), datetime.datetime(2026, 1, 2, 3, 4, 5, 60)]";
        assert_eq!(parse(dates), Some(json!(["2026-01-02", "2026-01-02T03:04:05.000060"])));
        assert_eq!(parse(r#"{"a": NaN, "b": "NaN \ud83d\ude00"}"#), Some(json!({"a": null, "b": "NaN 😀"})));
    }

    #[test]
    fn json_and_prose_are_left_alone() {
        for text in
            ["[1, 2]", "[INFO] done [ok]", "['a' 'b']", "[1 2]", "{1, 2}", "['a]", "[<Row 1>]", "[b'x']"]
        {
            assert_eq!(convert_to_json(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded_config())]

        #[test]
        fn any_string_survives_beside_a_nan(text in any::<String>()) {
            prop_assert_eq!(parse(&format!("[NaN, {}]", json!(text))), Some(json!([null, text])));
        }

        #[test]
        fn the_output_is_json_or_nothing(text in r#"\[([\[\](){},:'"\\ 1é]|None|Decimal|datetime\.date|u|x){0,12}\]"#) {
            let json = convert_to_json(&text);
            prop_assert!(json.is_none_or(|json| super::is_json(&json)));
        }
    }
}
