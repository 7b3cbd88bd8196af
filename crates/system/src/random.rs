//! Cryptographically secure random values.

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has a source of randomness");
    bytes
}

/// Returns 96 random bits in hex.
pub fn random_id() -> String {
    hex::encode(random_bytes::<12>())
}
