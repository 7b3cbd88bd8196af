//! The decoders of the WHATWG Encoding standard.

use std::cell::RefCell;

use encoding_rs::{DecoderResult, Encoding, REPLACEMENT, UTF_8, UTF_16BE, UTF_16LE};
use onemcp_protocol::tables::Table;
use rquickjs::{Ctx, Exception, Function, Result, TypedArray};

use super::with_bytes;
use crate::abi::require_table;
use crate::text::Text;

/// Returns the name of the encoding that `label` denotes, unless `TextDecoder` must reject it.
pub fn get_name(label: Text) -> Option<String> {
    Encoding::for_label_no_replacement(label.0.as_bytes()).map(|encoding| encoding.name().to_lowercase())
}

/// Returns a function that decodes the next chunk of one stream. It returns `None` if the chunk is invalid and
/// `is_fatal` is set, and must not be called again after the last chunk.
pub fn create_decoder<'js>(
    ctx: Ctx<'js>,
    name: String,
    is_fatal: bool,
    keeps_bom: bool,
) -> Result<Function<'js>> {
    let encoding = Encoding::for_label(name.as_bytes()).unwrap_or(REPLACEMENT);
    if ![UTF_8, UTF_16LE, UTF_16BE].contains(&encoding) {
        require_table(Table::Encodings);
    }
    let decoder = RefCell::new(if keeps_bom {
        encoding.new_decoder_without_bom_handling()
    } else {
        encoding.new_decoder_with_bom_removal()
    });
    Function::new(ctx, move |ctx: Ctx<'js>, chunk: TypedArray<'js, u8>, is_last: bool| {
        let mut decoder = decoder.borrow_mut();
        let capacity = decoder.max_utf8_buffer_length(chunk.len());
        let mut text =
            String::with_capacity(capacity.ok_or_else(|| Exception::throw_range(&ctx, "input too long"))?);
        let is_valid = with_bytes(&chunk, |bytes| {
            if is_fatal {
                decoder.decode_to_string_without_replacement(bytes, &mut text, is_last).0
                    == DecoderResult::InputEmpty
            } else {
                _ = decoder.decode_to_string(bytes, &mut text, is_last);
                true
            }
        });
        is_valid.then(|| rquickjs::String::from_str(ctx, &text)).transpose()
    })
}
