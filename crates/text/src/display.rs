//! Prepares untrusted text for display.

use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};

/// Escapes every character that could move a terminal's cursor, or hide or reorder text: the Unicode categories
/// Other and Separator, except the space. Combining marks are kept, since many scripts need them.
pub fn escape_unprintable(text: &str) -> String {
    const UNPRINTABLE: GeneralCategoryGroup =
        GeneralCategoryGroup::Other.union(GeneralCategoryGroup::Separator);
    let categories = CodePointMapData::<GeneralCategory>::new();
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character != ' ' && UNPRINTABLE.contains(categories.get(character)) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Returns `text` if it has at most `max_bytes`, and otherwise a prefix of that length followed by `…`.
pub fn truncate_with_ellipsis(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn escaped_text_has_no_control_character(text in any::<Vec<char>>()) {
            prop_assert!(!escape_unprintable(&String::from_iter(text)).contains(char::is_control));
        }
    }
}
