//! `split`, `toLowerCase` and `toUpperCase`. QuickJS's own take a call or more for each character.

use std::cell::Cell;
use std::ffi::CStr;
use std::slice;

use rquickjs::qjs::{self, JSContext, JSValue};
use rquickjs::{Ctx, Object, Result, Value};

type FastPath = unsafe fn(*mut JSContext, JSValue, &[JSValue]) -> Option<JSValue>;
type Method = unsafe extern "C" fn(*mut JSContext, JSValue, i32, *mut JSValue) -> JSValue;

const FAST_PATHS: [FastPath; 3] = [split, change_case::<false>, change_case::<true>];
/// Each method's name, length and entry, in the order of `FAST_PATHS`.
const METHODS: [(&CStr, i32, Method); 3] =
    [(c"split", 2, method::<0>), (c"toLowerCase", 0, method::<1>), (c"toUpperCase", 0, method::<2>)];

thread_local! {
    static ORIGINALS: [Cell<JSValue>; 3] = const { [const { Cell::new(qjs::JS_UNDEFINED) }; 3] };
}

pub fn install(ctx: &Ctx<'_>) -> Result<()> {
    let raw = ctx.as_raw().as_ptr();
    let prototype: Object = ctx.globals().get::<_, Object>("String")?.get("prototype")?;
    for (index, (name, length, entry)) in METHODS.into_iter().enumerate() {
        let original: Value = prototype.get(name.to_str()?)?;
        // SAFETY: the original's new reference is never released, and the `Value` takes over the function's.
        let function = unsafe {
            ORIGINALS.with(|originals| originals[index].set(qjs::JS_DupValue(raw, original.as_raw())));
            let kind = qjs::JSCFunctionEnum_JS_CFUNC_generic;
            Value::from_raw(
                ctx.clone(),
                qjs::JS_NewCFunction2(raw, Some(entry), name.as_ptr(), length, kind, 0),
            )
        };
        prototype.set(name.to_str()?, function)?;
    }
    Ok(())
}

unsafe extern "C" fn method<const INDEX: usize>(
    ctx: *mut JSContext,
    this: JSValue,
    count: i32,
    first: *mut JSValue,
) -> JSValue {
    // SAFETY: QuickJS passes a live context, receiver and `count` arguments.
    unsafe {
        let arguments = if count == 0 { &[] } else { slice::from_raw_parts(first, count as usize) };
        FAST_PATHS[INDEX](ctx, this, arguments).unwrap_or_else(|| {
            qjs::JS_Call(ctx, ORIGINALS.with(|originals| originals[INDEX].get()), this, count, first)
        })
    }
}

/// Calls `callback` with a string's UTF-8 bytes. An ASCII string is not copied.
///
/// # Safety
///
/// Here and below, `ctx` and the values must be live.
#[inline]
unsafe fn with_bytes(
    ctx: *mut JSContext,
    value: JSValue,
    callback: impl FnOnce(&[u8]) -> Option<JSValue>,
) -> Option<JSValue> {
    let mut length = 0;
    // SAFETY: the bytes stay valid until they are freed.
    unsafe {
        let bytes = qjs::JS_IsString(value).then(|| qjs::JS_ToCStringLen(ctx, &raw mut length, value))?;
        let result = callback(slice::from_raw_parts(bytes.cast(), length));
        qjs::JS_FreeCString(ctx, bytes);
        result
    }
}

/// Splits at one ASCII character, with no limit.
unsafe fn split(ctx: *mut JSContext, this: JSValue, arguments: &[JSValue]) -> Option<JSValue> {
    let &[separator] = arguments else { return None };
    // SAFETY: the array takes over the pieces' references.
    unsafe {
        with_bytes(ctx, separator, |separator| {
            let &[separator] = separator else { return None };
            with_bytes(ctx, this, |text| {
                let mut pieces = Vec::with_capacity(16);
                for piece in text.split(|&byte| byte == separator) {
                    pieces.push(qjs::JS_NewStringLen(ctx, piece.as_ptr().cast(), piece.len() as _));
                }
                Some(qjs::JS_NewArrayFrom(ctx, pieces.len() as _, pieces.as_ptr()))
            })
        })
    }
}

unsafe fn change_case<const UPPER: bool>(
    ctx: *mut JSContext,
    this: JSValue,
    _: &[JSValue],
) -> Option<JSValue> {
    // SAFETY: the new string copies the bytes.
    unsafe {
        with_bytes(ctx, this, |text| {
            text.is_ascii().then_some(())?;
            let changed = if UPPER { text.to_ascii_uppercase() } else { text.to_ascii_lowercase() };
            Some(qjs::JS_NewStringLen(ctx, changed.as_ptr().cast(), changed.len() as _))
        })
    }
}
