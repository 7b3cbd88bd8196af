//! Locale data, collation and plural rules.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, Strength};
use icu_collator::preferences::{CollationCaseFirst, CollationNumericOrdering};
use icu_collator::{Collator, CollatorPreferences};
use icu_locale_core::LanguageIdentifier;
use icu_plurals::{PluralCategory, PluralOperands, PluralRules};
use onemcp_protocol::tables::Table;
use rquickjs::{Ctx, Exception, Function, Object, Result};

use crate::abi::require_table;

/// Kept as text, so that a run parses only the rows it uses. See `extract-locales.mjs`.
static ROWS: LazyLock<BTreeMap<&str, &str>> =
    LazyLock::new(|| include_str!("locales.tsv").lines().filter_map(|line| line.split_once('\t')).collect());

/// Builds the index now, so that it is in the snapshot.
pub fn index_rows() {
    LazyLock::force(&ROWS);
}

/// A row's JSON.
pub fn get_row(key: String) -> Option<&'static str> {
    require_table(Table::Locales);
    let value = ROWS.get(key.as_str())?;
    Some(ROWS.get(value).unwrap_or(value))
}

/// A comparison function for the resolved options of an `Intl.Collator`.
pub fn create_collator<'js>(ctx: Ctx<'js>, locale: String, resolved: Object<'js>) -> Result<Function<'js>> {
    let unsupported = || Exception::throw_range(&ctx, "no collation for this locale");
    let language: LanguageIdentifier = locale.parse().map_err(|_| unsupported())?;
    let mut preferences = CollatorPreferences::from(&language);
    preferences.numeric_ordering =
        resolved.get::<_, bool>("numeric")?.then_some(CollationNumericOrdering::True);
    preferences.case_first = match resolved.get::<_, String>("caseFirst")?.as_str() {
        "upper" => Some(CollationCaseFirst::Upper),
        "lower" => Some(CollationCaseFirst::Lower),
        _ => None,
    };
    let mut options = CollatorOptions::default();
    (options.strength, options.case_level) = match resolved.get::<_, String>("sensitivity")?.as_str() {
        "base" => (Some(Strength::Primary), None),
        "accent" => (Some(Strength::Secondary), None),
        "case" => (Some(Strength::Primary), Some(CaseLevel::On)),
        _ => (Some(Strength::Tertiary), None),
    };
    options.alternate_handling =
        resolved.get::<_, bool>("ignorePunctuation")?.then_some(AlternateHandling::Shifted);
    require_table(Table::Collation);
    let collator = Collator::try_new(preferences, options).map_err(|_| unsupported())?;
    Function::new(ctx, move |left: rquickjs::String<'js>, right: rquickjs::String<'js>| -> Result<i32> {
        Ok(collator.compare(&left.to_string_lossy()?, &right.to_string_lossy()?) as i32)
    })
}

/// The CLDR category of a decimal as it is shown, since `1` and `1.0` can differ.
pub fn get_plural_category(locale: String, ordinal: bool, decimal: String) -> Option<&'static str> {
    let preferences = (&locale.parse::<LanguageIdentifier>().ok()?).into();
    let rules = if ordinal {
        PluralRules::try_new_ordinal(preferences)
    } else {
        PluralRules::try_new_cardinal(preferences)
    };
    let decimal: fixed_decimal::Decimal = decimal.parse().ok()?;
    Some(match rules.ok()?.category_for(PluralOperands::from(&decimal)) {
        PluralCategory::Zero => "zero",
        PluralCategory::One => "one",
        PluralCategory::Two => "two",
        PluralCategory::Few => "few",
        PluralCategory::Many => "many",
        PluralCategory::Other => "other",
    })
}
