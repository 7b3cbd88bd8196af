//! The native half of the web and Node APIs: pure functions that `js/platform` imports.

mod csv;
mod deflate;
mod digest;
mod encoding;
mod locale;
mod reflect;
mod text;
mod url;
mod zone;

use rquickjs::{Ctx, Function, Object, Result, TypedArray};

/// Adds the functions that `js/platform/natives.d.ts` declares to `natives`.
pub fn install<'js>(ctx: &Ctx<'js>, natives: &Object<'js>) -> Result<()> {
    macro_rules! export {
        ($($name:literal => $function:expr,)*) => {
            $(natives.set($name, Function::new(ctx.clone(), $function)?)?;)*
        };
    }
    export! {
        "encodeUtf8" => text::encode,
        "decodeUtf8" => text::decode,
        "getEncodingName" => encoding::get_name,
        "createDecoder" => encoding::create_decoder,
        "createDeflateCodec" => deflate::create_codec,
        "crc32" => deflate::update_crc32,
        "createCsvParser" => csv::create_parser,
        "parseUrl" => url::parse,
        "changeUrl" => url::set_component,
        "digest" => digest::digest,
        "localeRow" => locale::get_row,
        "collator" => locale::create_collator,
        "pluralCategory" => locale::get_plural_category,
        "zoneName" => zone::get_canonical_name,
        "zoneOffset" => zone::get_utc_offset,
        "promiseState" => reflect::get_promise_state,
        "proxyTarget" => reflect::get_proxy_target,
    }
    locale::index_rows();
    Ok(())
}

/// Calls `read` with the array's bytes; a detached array has none. `read` must not run JavaScript.
#[expect(unsafe_code, reason = "rquickjs offers no safe view of a typed array")]
fn with_bytes<T>(array: &TypedArray<'_, u8>, read: impl FnOnce(&[u8]) -> T) -> T {
    // SAFETY: only JavaScript can change, resize or detach the buffer, and none runs during `read`.
    read(unsafe { array.as_bytes() }.unwrap_or_default())
}
