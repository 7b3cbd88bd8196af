//! Finds the end of a run of plain string bytes, sixteen at a time.

use std::arch::wasm32::{u8x16_bitmask, u8x16_eq, u8x16_lt, u8x16_splat, u64x2, v128_or};

/// Returns the length of the prefix of `bytes` that has no quote, backslash, control character or
/// `extra_byte`.
#[inline]
#[target_feature(enable = "simd128")]
pub fn count_unescaped_bytes(bytes: &[u8], extra_byte: u8) -> usize {
    let (blocks, rest) = bytes.as_chunks::<16>();
    for (index, block) in blocks.iter().enumerate() {
        let block = u128::from_le_bytes(*block);
        let block = u64x2(block as u64, (block >> 64) as u64);
        let is = |byte| u8x16_eq(block, u8x16_splat(byte));
        let special = v128_or(
            v128_or(is(b'"'), is(b'\\')),
            v128_or(is(extra_byte), u8x16_lt(block, u8x16_splat(b' '))),
        );
        match u8x16_bitmask(special) {
            0 => {}
            found => return index * 16 + found.trailing_zeros() as usize,
        }
    }
    let plain = |&&byte: &&u8| byte >= b' ' && byte != b'"' && byte != b'\\' && byte != extra_byte;
    blocks.len() * 16 + rest.iter().take_while(plain).count()
}
