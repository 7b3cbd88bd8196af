//! A Sentence Transformers model: its tokenizer, its encoder and its pooling.

use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde_json::Value;
use tokenizers::{Encoding, Tokenizer, TruncationParams};

use crate::encoder::Encoder;
use crate::weights::Weights;

pub(crate) const CONFIG_FILE: &str = "config.json";
pub(crate) const POOLING_FILE: &str = "1_Pooling/config.json";
pub(crate) const TOKENIZER_FILE: &str = "tokenizer.json";
pub(crate) const WEIGHTS_FILE: &str = "model.safetensors";

/// The time for a text grows with its length, and a description's start says the most.
const MAX_TOKENS: usize = 80;
const MAX_TEXT_BYTES: usize = 2000;
/// Vectors are in 16-bit fixed point, which halves their memory and lets a sum of products be vectorized.
const UNIT: f32 = i16::MAX as f32;

pub struct Model {
    tokenizer: Tokenizer,
    encoder: Encoder,
    /// Otherwise the vector is the mean over all tokens.
    uses_first_token: bool,
}

impl Model {
    pub fn load(directory: &Path) -> anyhow::Result<Self> {
        let read_json = |name: &str| -> anyhow::Result<Value> {
            let read = || anyhow::Ok(serde_json::from_slice(&fs::read(directory.join(name))?)?);
            read().with_context(|| format!("cannot read {name}"))
        };
        let config = read_json(CONFIG_FILE)?;
        ensure!(
            matches!(config["model_type"].as_str(), Some("bert" | "roberta")),
            "its type is {}, and only \"bert\" and \"roberta\" are supported",
            config["model_type"]
        );
        let tokenizer = Tokenizer::from_file(directory.join(TOKENIZER_FILE)).and_then(|mut tokenizer| {
            let truncation = TruncationParams { max_length: MAX_TOKENS, ..TruncationParams::default() };
            tokenizer.with_padding(None).with_truncation(Some(truncation))?;
            Ok(tokenizer)
        });
        let weights = Weights::open(&directory.join(WEIGHTS_FILE));
        Ok(Self {
            tokenizer: tokenizer.map_err(|error| anyhow!("cannot read {TOKENIZER_FILE}: {error}"))?,
            encoder: Encoder::load(
                serde_json::from_value(config).context(CONFIG_FILE)?,
                weights.with_context(|| format!("cannot read {WEIGHTS_FILE}"))?,
            )?,
            uses_first_token: read_json(POOLING_FILE)
                .is_ok_and(|pooling| pooling["pooling_mode_cls_token"] == true),
        })
    }

    /// Returns a vector of length 1 for each text, concatenated. It uses the current `rayon` pool.
    pub(crate) fn embed(&self, texts: &[String]) -> anyhow::Result<Vec<i16>> {
        let tokenize = |text: &String| {
            self.tokenizer.encode_fast(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)], true)
        };
        let encodings: Vec<_> =
            texts.iter().map(tokenize).collect::<Result<_, _>>().map_err(|error| anyhow!(error))?;
        let token_ids: Vec<_> = encodings.iter().map(Encoding::get_ids).collect();
        ensure!(token_ids.iter().all(|ids| !ids.is_empty()), "the tokenizer gives no token");
        let (states, size) =
            (self.encoder.encode(&token_ids, self.uses_first_token)?, self.encoder.config.hidden_size);
        let (mut rows, mut vectors) = (states.chunks(size), Vec::with_capacity(texts.len() * size));
        for ids in token_ids {
            let mut vector = vec![0.0; size];
            for row in rows.by_ref().take(if self.uses_first_token { 1 } else { ids.len() }) {
                vector.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
            }
            vectors.extend(normalize(&vector)?);
        }
        Ok(vectors)
    }

    /// Returns one vector for several wordings of a text.
    pub(crate) fn embed_mean(&self, texts: &[String]) -> anyhow::Result<Vec<i16>> {
        let (vectors, size) = (self.embed(texts)?, self.encoder.config.hidden_size);
        let sum_column = |index| vectors.chunks(size).map(|vector| f32::from(vector[index])).sum();
        normalize(&(0..size).map(sum_column).collect::<Vec<f32>>())
    }
}

fn normalize(vector: &[f32]) -> anyhow::Result<Vec<i16>> {
    let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
    ensure!(length.is_normal(), "its weights are damaged");
    Ok(vector.iter().map(|value| (value / length * UNIT).round() as i16).collect())
}

/// Both vectors must come from a [`Model`], so that the sum fits in 32 bits.
pub(crate) fn compute_cosine(left: &[i16], right: &[i16]) -> f32 {
    let products = left.iter().zip(right).map(|(&left, &right)| i32::from(left) * i32::from(right));
    products.fold(0, i32::wrapping_add) as f32 / (UNIT * UNIT)
}
