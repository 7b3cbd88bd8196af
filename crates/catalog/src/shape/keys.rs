//! Distinguishes keys that are field names from keys that are data, such as IDs, addresses, paths and
//! personal names. Misclassifying a field loses detail, but misclassifying data leaks it, so uncertain keys
//! count as data.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::{Member, Object, Shape};
use crate::text::words;

const MAX_KEY_BYTES: usize = 48;
const MAX_WORD_BYTES: usize = 16;

static FIELD_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("field_words.txt").split_whitespace().collect());

/// The classification of a key by its spelling.
#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    /// It contains a word that is common in field names.
    Familiar,
    /// It could be either: `alice`, `humidex`.
    Unfamiliar,
    Data,
}

impl Shape {
    /// Replaces each key that is data with an index signature.
    pub(super) fn remove_data_keys(&mut self) {
        if let Some(element) = &mut self.array {
            element.remove_data_keys();
        }
        let Some(object) = &mut self.object else { return };
        let mut is_field = object.classify_members().into_iter();
        for member in object.members.extract_if(.., |_| is_field.next() == Some(false)) {
            object.rest.get_or_insert_default().merge_unpruned(member.shape);
        }
        for shape in object.members.iter_mut().map(|member| &mut member.shape).chain(&mut object.rest) {
            shape.remove_data_keys();
        }
    }

    /// Returns true if both shapes could be values of the same map.
    fn resembles(&self, other: &Self) -> bool {
        let kinds = |shape: &Self| (shape.boolean, shape.number, shape.string, shape.array.is_some());
        let overlap = match (&self.object, &other.object) {
            (Some(a), Some(b)) => {
                let shared = a.members.iter().filter(|a| b.members.iter().any(|b| a.key == b.key)).count();
                shared * 2 >= a.members.len().min(b.members.len())
            }
            (a, b) => a.is_none() && b.is_none(),
        };
        self.is_blank() || other.is_blank() || (overlap && kinds(self) == kinds(other))
    }

    fn is_blank(&self) -> bool {
        *self == Self { null: self.null, ..Self::default() }
    }
}

impl Object {
    /// For each member, whether its key is a field name.
    fn classify_members(&self) -> Vec<bool> {
        let spellings: Vec<Spelling> = self.members.iter().map(|member| spelling(&member.key)).collect();
        let familiar = spellings.iter().filter(|spelling| **spelling == Spelling::Familiar).count();
        if familiar == spellings.len() {
            return vec![true; familiar];
        }
        let classified = || self.members.iter().zip(spellings.iter().copied());
        // Counts the unfamiliar keys whose value has a shape similar to this member's.
        let peers = |member: &Member, only_data: bool| {
            let suspect =
                |spelling| spelling == Spelling::Data || (!only_data && spelling == Spelling::Unfamiliar);
            classified()
                .filter(|(other, spelling)| suspect(*spelling) && other.shape.resembles(&member.shape))
                .count()
        };
        let typical = self.members.iter().find(|member| !member.shape.is_blank());
        let uniform = typical
            .is_none_or(|typical| self.members.iter().all(|member| member.shape.resembles(&typical.shape)));
        let is_column = |member: &Member| self.repeated && !member.optional && member.shape.object.is_none();
        let is_record = familiar * 2 > spellings.len();
        let is_field = |(member, spelling): (&Member, Spelling)| match spelling {
            Spelling::Data => false,
            Spelling::Familiar => !uniform || is_record || is_column(member),
            Spelling::Unfamiliar if peers(member, true) > 0 && !is_record => false,
            Spelling::Unfamiliar if member.shape.object.is_some() => !uniform && peers(member, false) == 1,
            Spelling::Unfamiliar if uniform => {
                is_record || (is_column(member) && familiar > 0) || self.is_plural_list()
            }
            Spelling::Unfamiliar => is_column(member) || peers(member, false) <= familiar.max(1),
        };
        classified().map(is_field).collect()
    }

    /// `{"widgets": […]}`
    fn is_plural_list(&self) -> bool {
        let plural = |key: &str| key.ends_with('s') && key.starts_with(char::is_lowercase);
        matches!(&self.members[..], [only] if only.shape.array.is_some() && plural(&only.key))
    }
}

fn spelling(key: &str) -> Spelling {
    let name = key.trim_start_matches(['_', '$', '@']);
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    if !plain || key.len() > MAX_KEY_BYTES || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return Spelling::Data;
    }
    let (mut count, mut known, mut short) = (0, 0, 0);
    for word in words(name).map(str::to_ascii_lowercase) {
        let singulars = [Some(word.as_str()), word.strip_suffix('s'), word.strip_suffix("es")];
        let listed = singulars.into_iter().flatten().any(|word| FIELD_WORDS.contains(word));
        let pronounceable = word.len() <= 4 || word.contains(['a', 'e', 'i', 'o', 'u', 'y']);
        if !listed
            && (word.len() > MAX_WORD_BYTES || !pronounceable || word.contains(|c: char| c.is_ascii_digit()))
        {
            return Spelling::Data;
        }
        count += 1;
        known += usize::from(listed);
        short += usize::from(word.len() <= 2);
    }
    match () {
        // Random letters in mixed case split into many tiny words.
        () if short > 2 && known < count => Spelling::Data,
        // `api-server` and `Main_Office` name things; `widgetCount` names a field.
        () if known == count && !name.contains('-') => Spelling::Familiar,
        () if known > 0 && name.starts_with(char::is_lowercase) && !name.contains('-') => Spelling::Familiar,
        () => Spelling::Unfamiliar,
    }
}
