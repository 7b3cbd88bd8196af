//! The module `onemcp:engine`. `js/natives.d.ts` describes each function.

use onemcp_platform::random;

use onemcp_protocol::step::Outcome;
use rquickjs::{Ctx, Exception, Function, Object, Result, TypedArray, qjs};

use crate::text::Text;
use crate::{abi, json, requests};

pub fn install<'js>(ctx: &Ctx<'js>, natives: &Object<'js>) -> Result<()> {
    requests::install(ctx, natives)?;
    natives.set("print", Function::new(ctx.clone(), print)?)?;
    natives.set("exit", Function::new(ctx.clone(), exit)?)?;
    natives.set("exhausted", Function::new(ctx.clone(), || -> () { abi::exhausted() })?)?;
    natives.set("random", Function::new(ctx.clone(), random::draw_number)?.with_name("random")?)?;
    natives.set("randomBytes", Function::new(ctx.clone(), random_bytes)?)?;
    natives.set("normalizeFrames", Function::new(ctx.clone(), |frames: rquickjs::String<'js>| frames)?)?;
    natives.set("parse", Function::new(ctx.clone(), json::parse)?)?;
    natives.set("stringify", Function::new(ctx.clone(), json::stringify)?)
}

fn print(stream: u32, Text(text): Text) {
    if !requests::is_finished() {
        abi::print(stream.into(), &text);
    }
}

#[expect(unsafe_code, reason = "rquickjs cannot make an error uncatchable")]
fn exit(ctx: Ctx<'_>, code: i32) -> Result<()> {
    requests::finish(Outcome::Exited { code });
    let error = Exception::from_message(ctx.clone(), "process.exit")?;
    // SAFETY: the context and the error are live.
    unsafe { qjs::JS_SetUncatchableError(ctx.as_raw().as_ptr(), error.as_raw()) };
    Err(error.throw())
}

fn random_bytes(ctx: Ctx<'_>, length: usize) -> Result<TypedArray<'_, u8>> {
    TypedArray::new_copy(ctx, random::draw_bytes(length))
}
