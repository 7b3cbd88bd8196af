//! The default models, and how each model's cosine similarities are put on one scale.
//!
//! The two default models make different errors, so their mean ranks better than either.

use crate::model::{CONFIG_FILE, POOLING_FILE, TOKENIZER_FILE, WEIGHTS_FILE};

pub const DEFAULT_MODELS: [DefaultModel; 2] = [
    DefaultModel {
        name: "sentence-transformers/all-MiniLM-L6-v2",
        revision: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        hashes: [
            (CONFIG_FILE, "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41"),
            (POOLING_FILE, "4be450dde3b0273bb9787637cfbd28fe04a7ba6ab9d36ac48e92b11e350ffc23"),
            (TOKENIZER_FILE, "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037"),
            (WEIGHTS_FILE, "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"),
        ],
        profile: Profile::STANDARD,
    },
    DefaultModel {
        name: "ibm-granite/granite-embedding-30m-english",
        revision: "9b5b096411652ec1189c68fcfb90d0a82c5b45af",
        hashes: [
            (CONFIG_FILE, "875a866ab8bd1bdf0aa304977ce49c03c97323546ea67cb24110c00214cff984"),
            (POOLING_FILE, "7fae3727656cff4a760964a58f1e4b31695c97c75d2e26346df32a87d494bbca"),
            (TOKENIZER_FILE, "33465117406b9007673e8ba283f7f1383d9b5094df947481af60eec94ed7d7bd"),
            (WEIGHTS_FILE, "3b1fcdc9c5eb954f603bc386474e321505ff29c6c67f21e3aa8db3d2d1a533cf"),
        ],
        profile: Profile { max_texts: 1, baseline: 0.49, scale: 2.75, weight: 0.4 },
    },
];

/// The higher it is, the more a document's best text outweighs its others.
const SHARPNESS: f32 = 15.0;
/// The share of the first text, which stands for the whole document.
const FIRST_TEXT_SHARE: f32 = 1.0 / 3.0;

pub struct DefaultModel {
    pub name: &'static str,
    pub(crate) revision: &'static str,
    /// The SHA-256 hash of each file.
    pub(crate) hashes: [(&'static str, &'static str); 4],
    pub(crate) profile: Profile,
}

#[derive(Clone, Copy)]
pub struct Profile {
    /// How many of a document's texts are embedded.
    pub(crate) max_texts: usize,
    /// The similarity of unrelated texts.
    baseline: f32,
    scale: f32,
    /// The model's share in a mean of several models' similarities.
    pub weight: f32,
}

impl Profile {
    /// It is tuned for the first default model, and also applies to any model that is not a default one.
    pub(crate) const STANDARD: Self =
        Self { max_texts: usize::MAX, baseline: 0.073, scale: 1.0, weight: 0.6 };

    /// Returns a document's similarity on the common scale, from the first and the smooth maximum of its texts' `cosines`.
    pub(crate) fn compute_similarity(&self, cosines: impl Iterator<Item = f32>) -> f32 {
        let mut cosines = cosines.peekable();
        let first = cosines.peek().copied().unwrap_or_default();
        let maximum = cosines.map(|cosine| (cosine * SHARPNESS).exp()).sum::<f32>().ln() / SHARPNESS;
        (FIRST_TEXT_SHARE * first + (1.0 - FIRST_TEXT_SHARE) * maximum - self.baseline) * self.scale
    }
}
