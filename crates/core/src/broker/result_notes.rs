//! Finds what a model would have noticed in a result that only its script has seen.

use onemcp_protocol::step::Payload;
use serde_json::Value;

/// A longer JSON result is data rather than a status, and is not parsed.
const MAX_STATUS_BYTES: usize = 4096;
/// How many words may precede the marker, as in "Database error:".
const MAX_LEADING_WORDS: usize = 3;
const FAILURE_MARKERS: [&str; 6] = ["error", "exception", "failed", "failure", "fatal", "warning"];
const FAILURE_PREFIXES: [&str; 7] = [
    "error ",
    "failed to ",
    "unable to ",
    "could not ",
    "an error occurred",
    "traceback (most recent call last)",
    "permission denied",
];

/// Returns the text of a result that was not marked as an error, if it reports an error or a warning.
pub(super) fn find_reported_problem(payload: &Payload) -> Option<&str> {
    match payload {
        Payload::Text(text) => Some(text.trim()).filter(|text| is_failure_message(text)),
        Payload::Json(json) if json.len() <= MAX_STATUS_BYTES && json.starts_with('{') => {
            let has_key = ["rror", "arning", "false", "fail"].iter().any(|fragment| json.contains(fragment));
            (has_key && is_failure_status(&serde_json::from_str(json).ok()?)).then_some(json)
        }
        _ => None,
    }
}

fn is_failure_message(text: &str) -> bool {
    let start = text[..text.floor_char_boundary(100)].to_lowercase();
    let start = start.trim_start_matches(|c: char| !c.is_alphanumeric());
    let label = start.lines().next().and_then(|line| line.split_once(':')).map_or("", |(label, _)| label);
    FAILURE_PREFIXES.iter().any(|prefix| start.starts_with(prefix))
        || (label.split_whitespace().count() <= MAX_LEADING_WORDS + 1
            && FAILURE_MARKERS.iter().any(|marker| label.ends_with(marker)))
}

fn is_failure_status(result: &Value) -> bool {
    let is_reported = |key: &&str| match &result[*key] {
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        other => *other == true,
    };
    let only_text =
        result.as_object().filter(|members| members.len() == 1).and_then(|members| members.values().next());
    ["error", "errors", "warning", "warnings"].iter().any(is_reported)
        || ["ok", "success"].iter().any(|key| result[*key] == false)
        || result["status"] == "error"
        || only_text.and_then(Value::as_str).is_some_and(is_failure_message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_and_warnings_are_found_in_text_and_in_json() {
        let texts =
            ["Database error: locked", "❌ Failed to save", "sqlite3.IntegrityError: x", "Warning: cut"];
        let objects =
            [r#"{"ok":false}"#, r#"{"rows":[],"warnings":["cut"]}"#, r#"{"result":"Error: no sheet"}"#];
        for payload in texts
            .map(|text| Payload::Text(text.into()))
            .into_iter()
            .chain(objects.map(|json| Payload::Json(json.into())))
        {
            assert!(find_reported_problem(&payload).is_some(), "{payload:?}");
        }
    }

    #[test]
    fn data_that_mentions_an_error_is_not_a_problem() {
        let texts = [
            "Errors: 0",
            "Fix the race that made the last test fail with error: 5",
            "Saved",
            "id,error\n1,a:b",
        ];
        let objects = [
            r#"{"error":null,"errors":[],"ok":true}"#,
            r#"{"title":"Error: crash","id":1}"#,
            r#"[{"error":"x"}]"#,
        ];
        for payload in texts
            .map(|text| Payload::Text(text.into()))
            .into_iter()
            .chain(objects.map(|json| Payload::Json(json.into())))
        {
            assert_eq!(find_reported_problem(&payload), None);
        }
    }
}
