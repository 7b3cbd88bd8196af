//! Carries numbers that a 64-bit float would round through the MCP library, which parses JSON into floats.
//!
//! Such a number becomes a string with a prefix that only this process knows, and the transports write it as its
//! digits again. Only the arguments and results of direct tools need this: a script's values are never parsed here.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use onemcp_system::random::random_id;

/// A float keeps every number of up to this many digits.
const MAX_EXACT_DIGITS: usize = 15;

/// A placeholder up to its digits, with the opening quote.
static PREFIX: LazyLock<Finder<'static>> =
    LazyLock::new(|| Finder::new(format!("\"number-{}:", random_id()).as_bytes()).into_owned());

/// Replaces each number in `json` that may not survive parsing with a placeholder.
pub(super) fn protect_numbers(json: &[u8]) -> Cow<'_, [u8]> {
    let (mut protected, mut copied, mut index) = (Vec::new(), 0, 0);
    while let Some(&byte) = json.get(index) {
        let length = match byte {
            b'"' => measure_string(&json[index..]),
            b'-' | b'0'..=b'9' => {
                json[index..].iter().take_while(|byte| b"+-.0123456789eE".contains(byte)).count()
            }
            _ => 1,
        };
        let token = &json[index..index + length];
        if byte != b'"' && length > MAX_EXACT_DIGITS && may_be_rounded(token) {
            protected.extend([&json[copied..index], PREFIX.needle(), token, b"\""].concat());
            copied = index + length;
        }
        index += length;
    }
    if copied == 0 { json.into() } else { [&protected, &json[copied..]].concat().into() }
}

/// Replaces each placeholder in `json` with its digits.
pub fn restore_numbers(json: &[u8]) -> Cow<'_, [u8]> {
    let (mut restored, mut copied) = (Vec::new(), 0);
    for start in PREFIX.find_iter(json) {
        let digits =
            json[start + PREFIX.needle().len()..].split(|&byte| byte == b'"').next().unwrap_or_default();
        restored.extend([&json[copied..start], digits].concat());
        copied = json.len().min(start + PREFIX.needle().len() + digits.len() + 1);
    }
    if copied == 0 { json.into() } else { [&restored, &json[copied..]].concat().into() }
}

/// Protects the numbers of a JSON-RPC message if it calls a direct tool.
pub fn protect_request(json: &[u8]) -> Cow<'_, [u8]> {
    #[derive(serde::Deserialize)]
    struct Request {
        method: String,
        params: Params,
    }
    #[derive(serde::Deserialize)]
    struct Params {
        name: String,
    }
    let is_direct_call = |Request { method, params }| {
        method == "tools/call" && !["run_js", "search", "read", "write"].contains(&params.name.as_str())
    };
    match protect_numbers(json) {
        Cow::Owned(protected) if serde_json::from_slice(json).is_ok_and(is_direct_call) => protected.into(),
        _ => json.into(),
    }
}

/// Returns true if `token` is a valid number that parsing and formatting would change.
fn may_be_rounded(token: &[u8]) -> bool {
    let parsed = serde_json::from_slice::<serde_json::Number>(token);
    parsed.is_ok_and(|number| number.to_string().as_bytes() != token)
}

/// Returns the length of the string at the start of `json`, with its quotes.
fn measure_string(json: &[u8]) -> usize {
    let mut index = 1;
    while let Some(offset) = json.get(index..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[index + offset] == b'"' {
            return index + offset + 1;
        }
        index += offset + 2;
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_long_number_survives_parsing(number in "-?[1-9][0-9]{15,25}(\\.[0-9]{1,9})?", text in "[0-9\"\\\\.]{0,40}") {
            let json = format!("[{},{number}]", serde_json::Value::from(text));
            let parsed: serde_json::Value = serde_json::from_slice(&protect_numbers(json.as_bytes())).unwrap();
            let formatted = parsed.to_string();
            prop_assert_eq!(&*restore_numbers(formatted.as_bytes()), json.as_bytes());
        }

        #[test]
        fn any_input_is_restored_unchanged(input in "[-0-9.e\"\\\\ ,]{0,60}") {
            let protected = protect_numbers(input.as_bytes());
            prop_assert_eq!(&*restore_numbers(&protected), input.as_bytes());
        }
    }
}
