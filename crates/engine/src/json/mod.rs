//! JSON straight to and from QuickJS values, several times faster than QuickJS's own.

mod read;
mod scan;
mod shapes;
mod write;

use read::read;
use rquickjs::{Ctx, IntoJs, Result, Value};
pub use write::stringify;

/// `JSON.parse` without a reviver. Returns `undefined` for invalid or too deeply nested text, which the
/// caller passes to QuickJS's parser, so that error messages are QuickJS's own.
pub fn parse<'js>(ctx: Ctx<'js>, text: rquickjs::String<'js>) -> Result<Option<Value<'js>>> {
    Ok(read(&ctx, text.to_cstring()?.as_bytes()))
}

/// Parses an answer's JSON. Invalid JSON is returned as a string.
pub fn parse_answer<'js>(ctx: &Ctx<'js>, text: &str) -> Result<Value<'js>> {
    read(ctx, text.as_bytes()).map_or_else(|| text.into_js(ctx), Ok)
}

/// Fails the build if QuickJS no longer lays out objects as [`shapes`] expects.
pub fn check_layout(ctx: &Ctx<'_>) {
    let text = r#"[{"a":1,"b":2,"c":"x"},{"a":3,"b":4,"c":"y"},{"a":5,"b":6,"c":"z"}]"#;
    let written = read(ctx, text.as_bytes()).and_then(|value| ctx.json_stringify(value).ok()?);
    assert_eq!(written.and_then(|written| written.to_string().ok()).as_deref(), Some(text));
}
