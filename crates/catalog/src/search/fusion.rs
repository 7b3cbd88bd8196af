//! Combines lexical scores with the similarities from sentence-embedding models.
//!
//! The constants are tuned for the default models, on the query sets that `docs/tools.md` names.

/// If no tool reaches this similarity or [`STRONG_LEXICAL_SCORE`], none fits the query.
const MIN_SIMILARITY: f32 = 0.18;
const STRONG_LEXICAL_SCORE: f32 = 4.0;
/// The lexical weight is `BASE_WEIGHT + KEYWORD_WEIGHT / word_count`: a sentence has more incidental words.
const BASE_WEIGHT: f32 = 0.1;
const KEYWORD_WEIGHT: f32 = 0.7;
/// The weight grows with the best lexical score. It is whole at the first value, and capped at the second.
const TYPICAL_LEXICAL_SCORE: f32 = 10.0;
const MAX_LEXICAL_SCORE: f32 = 15.0;
const LEXICAL_EXPONENT: f32 = 0.75;
/// A query of up to this many words is keywords, and its strong lexical winner gets [`WINNER_BONUS`].
const MAX_KEYWORD_COUNT: usize = 5;
const WINNER_BONUS: f32 = 0.3;
const MULTIPLIER_WEIGHT: f32 = 0.3;

/// Replaces each lexical score with a hybrid one, or all with zero if no tool fits `query`. `multipliers` are the
/// factors for intent and deprecation that the lexical scores include.
pub fn fuse_scores(query: &str, scores: &mut [f32], multipliers: &[f32], similarities: &[f32]) {
    let best = scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let is_strong = best >= STRONG_LEXICAL_SCORE;
    if !is_strong && similarities.iter().all(|&similarity| similarity < MIN_SIMILARITY) {
        return scores.fill(0.0);
    }
    let word_count = query.split_whitespace().count().max(1);
    let confidence = (best.min(MAX_LEXICAL_SCORE) / TYPICAL_LEXICAL_SCORE).sqrt();
    let weight = (BASE_WEIGHT + KEYWORD_WEIGHT / word_count as f32) * confidence;
    let winner_bonus = if is_strong && word_count <= MAX_KEYWORD_COUNT { WINNER_BONUS } else { 0.0 };
    for ((score, multiplier), similarity) in scores.iter_mut().zip(multipliers).zip(similarities) {
        let bonus = if *score == best { winner_bonus } else { 0.0 };
        let lexical = weight * (*score / best).powf(LEXICAL_EXPONENT);
        *score = (similarity + lexical + bonus + MULTIPLIER_WEIGHT * multiplier.ln()).max(0.0);
    }
}
