//! Hashes and HMACs.

use onemcp_platform::digest::compute_digest;
use rquickjs::{Ctx, Result, TypedArray};

use super::with_bytes;

/// The hash of `data`, or its HMAC if there is a `key`. `None` for an unknown algorithm.
pub fn digest<'js>(
    ctx: Ctx<'js>,
    algorithm: String,
    data: TypedArray<'js, u8>,
    key: Option<TypedArray<'js, u8>>,
) -> Result<Option<TypedArray<'js, u8>>> {
    let key = key.map(|key| with_bytes(&key, <[u8]>::to_vec));
    let hash = with_bytes(&data, |data| compute_digest(&algorithm, data, key.as_deref()));
    hash.map(|hash| TypedArray::new_copy(ctx, hash)).transpose()
}
