//! UTF-8 encoding and decoding.

use rquickjs::{Ctx, Result, TypedArray};

use super::with_bytes;
use crate::text::Text;

/// A lone surrogate becomes U+FFFD.
pub fn encode<'js>(ctx: Ctx<'js>, text: Text) -> Result<TypedArray<'js, u8>> {
    TypedArray::new_copy(ctx, text.0)
}

/// Invalid bytes become U+FFFD, or give `None` if `strict`.
pub fn decode<'js>(
    ctx: Ctx<'js>,
    bytes: TypedArray<'js, u8>,
    strict: bool,
) -> Result<Option<rquickjs::String<'js>>> {
    with_bytes(&bytes, |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let repaired = matches!(text, std::borrow::Cow::Owned(_));
        (!(strict && repaired)).then(|| rquickjs::String::from_str(ctx, &text)).transpose()
    })
}
