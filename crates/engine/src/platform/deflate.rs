//! Binds the deflate codec and CRC-32.

use std::cell::RefCell;

use onemcp_platform::deflate::{Codec, crc32};
use rquickjs::{Ctx, Exception, Function, Object, Result, TypedArray};

use super::with_bytes;

/// Returns the step function of a stream in `format`. It compresses at `level`, or decompresses if that is `None`.
pub fn create_codec<'js>(ctx: Ctx<'js>, format: String, level: Option<u32>) -> Result<Function<'js>> {
    let codec = RefCell::new(Codec::new(&format, level));
    Function::new(
        ctx,
        move |ctx: Ctx<'js>, input: TypedArray<'js, u8>, flush: String| -> Result<Object<'js>> {
            let step = with_bytes(&input, |input| codec.borrow_mut().step(input, &flush));
            let step = step.map_err(|message| Exception::throw_message(&ctx, &message))?;
            let object = Object::new(ctx.clone())?;
            object.set("readLength", step.read_length as f64)?;
            object.set("isEnded", step.is_ended)?;
            object.set("isFull", step.is_full)?;
            object.set("output", TypedArray::<u8>::new_copy(ctx, step.output)?)?;
            Ok(object)
        },
    )
}

/// Continues the CRC-32 `value` over `data`.
pub fn update_crc32(data: TypedArray<'_, u8>, value: u32) -> u32 {
    with_bytes(&data, |bytes| crc32(value, bytes))
}
