//! Compares names, for "did you mean" suggestions.

/// Longer names are not compared, since edit distance takes quadratic time.
const MAX_COMPARED_BYTES: usize = 128;

/// Returns the letters and digits of `name` in lower case, which all case styles of a name share.
pub fn fold_name(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Returns the similarity of two folded names, from 0 (unrelated) to 1 (equal).
pub fn name_similarity(left: &str, right: &str) -> f64 {
    let (left, right) = (fold_name(left), fold_name(right));
    if left.len().max(right.len()) > MAX_COMPARED_BYTES {
        return 0.0;
    }
    let length = left.chars().count().max(right.chars().count()).max(1);
    1.0 - strsim::osa_distance(&left, &right) as f64 / length as f64
}

/// Returns the candidate most similar to `name`, if its similarity is at least `min_similarity`.
pub fn find_most_similar<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    min_similarity: f64,
) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|candidate| (name_similarity(name, candidate), candidate));
    let best = scored.filter(|(score, _)| *score >= min_similarity).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, candidate)| candidate)
}
