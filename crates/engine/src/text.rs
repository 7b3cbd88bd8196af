//! JavaScript strings as Rust ones.

use rquickjs::function::This;
use rquickjs::{Coerced, Ctx, FromJs, Function, Object, Result, Value};

/// Any value as a string. Half of a surrogate pair, which slicing often leaves, becomes U+FFFD.
pub struct Text(pub String);

impl<'js> FromJs<'js> for Text {
    fn from_js(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let Coerced::<rquickjs::String>(string) = value.get()?;
        let text = string.to_string().or_else(|_| {
            let prototype: Object = ctx.globals().get::<_, Object>("String")?.get("prototype")?;
            prototype.get::<_, Function>("toWellFormed")?.call((This(string),))
        });
        text.map(Self)
    }
}
