//! The generators of `Math.random` and `crypto`. A replay draws the same values on either engine.

use std::cell::RefCell;

use rand_chacha::ChaCha12Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

thread_local! {
    /// In layers, `Math.random` draws from a fixed seed, since their memory is shared by many runs.
    static RANDOM: RefCell<ChaCha12Rng> = RefCell::new(ChaCha12Rng::from_seed([0; 32]));
    /// The generator of `crypto` while layers are evaluated.
    static LAYER_RANDOM: RefCell<Option<ChaCha12Rng>> = const { RefCell::new(None) };
}

pub fn seed_run(seed: [u8; 32]) {
    RANDOM.set(ChaCha12Rng::from_seed(seed));
    LAYER_RANDOM.set(None);
}

pub fn seed_layers(seed: [u8; 32]) {
    LAYER_RANDOM.set(Some(ChaCha12Rng::from_seed(seed)));
}

pub fn has_used_layer_seed() -> bool {
    LAYER_RANDOM.with_borrow(|random| random.as_ref().is_some_and(|random| random.get_word_pos() > 0))
}

pub fn draw_number() -> f64 {
    let bits = RANDOM.with_borrow_mut(Rng::next_u64) >> (u64::BITS - f64::MANTISSA_DIGITS);
    bits as f64 / (1u64 << f64::MANTISSA_DIGITS) as f64
}

pub fn draw_bytes(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    LAYER_RANDOM.with_borrow_mut(|layer_random| match layer_random {
        Some(random) => random.fill_bytes(&mut bytes),
        None => RANDOM.with_borrow_mut(|random| random.fill_bytes(&mut bytes)),
    });
    bytes
}
