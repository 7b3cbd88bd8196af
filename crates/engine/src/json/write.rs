//! Writes values as JSON. Plain data is handled here; anything else goes to a JavaScript function first.

#![expect(unsafe_code, reason = "rquickjs does not expose an object's class")]

use std::io::Write as _;

use rquickjs::atom::PredefinedAtom;
use rquickjs::{Atom, Coerced, Ctx, Exception, Function, IntoJs, Object, Result, Type, Value, qjs};

use super::scan::count_unescaped_bytes;

/// The stack space beyond QuickJS's own limit holds this many levels of recursion.
const MAX_DEPTH: usize = 1500;
/// QuickJS's `JS_CLASS_OBJECT`.
const ORDINARY: qjs::JSClassID = 1;
/// The first byte of a surrogate, and of some Hangul.
const SURROGATE_LEAD: u8 = 0xED;

/// `js/natives.d.ts` describes the parameters.
pub fn stringify<'js>(
    ctx: Ctx<'js>,
    value: Value<'js>,
    style: Object<'js>,
    gap: String,
) -> Result<Option<Value<'js>>> {
    let mut writer = Writer {
        convert: style.get("convert")?,
        cycle: style.get("cycle")?,
        marker: style
            .get::<_, Option<Value>>("marker")?
            .map(|key| Atom::from_value(ctx.clone(), &key))
            .transpose()?,
        raw_class: get_class_id(&style.get("raw")?),
        plain_prototype: style.get_prototype(),
        ctx,
        gap,
        open: Vec::new(),
        out: Vec::with_capacity(128),
    };
    if !writer.write_member(value, |ctx| "".into_js(ctx))? {
        return Ok(None);
    }
    let Writer { ctx, out, .. } = writer;
    // SAFETY: the bytes are copied, and the new reference goes to the `Value`.
    let text = unsafe {
        let text = qjs::JS_NewStringLen(ctx.as_raw().as_ptr(), out.as_ptr().cast(), out.len() as _);
        Value::from_raw(ctx, text)
    };
    if text.is_exception() { Err(rquickjs::Error::Exception) } else { Ok(Some(text)) }
}

fn get_class_id(value: &Value<'_>) -> qjs::JSClassID {
    // SAFETY: the value is live.
    unsafe { qjs::JS_GetClassID(value.as_raw()) }
}

struct Writer<'js> {
    ctx: Ctx<'js>,
    convert: Function<'js>,
    cycle: Function<'js>,
    marker: Option<Atom<'js>>,
    raw_class: qjs::JSClassID,
    plain_prototype: Option<Object<'js>>,
    gap: String,
    /// The objects being written, outermost first, each as it was found and as it was converted.
    open: Vec<[qjs::JSValue; 2]>,
    out: Vec<u8>,
}

impl<'js> Writer<'js> {
    /// Writes a value. Returns false if JSON omits it.
    fn write_member(
        &mut self,
        original: Value<'js>,
        key: impl FnOnce(&Ctx<'js>) -> Result<Value<'js>>,
    ) -> Result<bool> {
        let needs_converting = match original.as_object() {
            Some(object) => !self.is_plain(object)?,
            None => original.is_big_int() || original.as_float().is_some_and(|number| !number.is_finite()),
        };
        if !needs_converting {
            return self.write_value(&original, &original);
        }
        let converted = self.convert.call((original.clone(), key(&self.ctx)?))?;
        self.write_value(&original, &converted)
    }

    fn is_plain(&self, object: &Object<'js>) -> Result<bool> {
        let ordinary = get_class_id(object) == ORDINARY
            && object.get_prototype() == self.plain_prototype
            && !self.marker.as_ref().map_or(Ok(false), |marker| object.contains_key(marker.clone()))?;
        Ok((ordinary || object.is_array()) && !object.contains_key(PredefinedAtom::ToJSON)?)
    }

    fn write_value(&mut self, original: &Value<'js>, value: &Value<'js>) -> Result<bool> {
        if let Some(object) = value.as_object() {
            return if value.is_function() { Ok(false) } else { self.write_container(original, object) };
        }
        match value.type_of() {
            Type::String => self.write_string(value.get()?)?,
            Type::Int => _ = write!(self.out, "{}", value.as_int().unwrap_or_default()),
            Type::Bool if value.as_bool() == Some(true) => self.out.extend(b"true"),
            Type::Bool => self.out.extend(b"false"),
            Type::Float if value.as_float().is_some_and(f64::is_finite) => self.write_verbatim(value)?,
            Type::Null | Type::Float => self.out.extend(b"null"),
            _ if value.is_big_int() => self.write_verbatim(value)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn write_verbatim(&mut self, value: &Value<'js>) -> Result<()> {
        let Coerced::<rquickjs::String>(text) = value.get()?;
        self.out.extend(text.to_cstring()?.as_bytes());
        Ok(())
    }

    fn write_container(&mut self, original: &Value<'js>, object: &Object<'js>) -> Result<bool> {
        if get_class_id(object) == self.raw_class {
            return self.write_verbatim(&object.get("rawJSON")?).map(|()| true);
        }
        let identity = [original.as_raw(), object.as_raw()];
        if self.open.iter().any(|open| open[0] == identity[0] || open[1] == identity[1]) {
            let placeholder = self.cycle.call(())?;
            return self.write_string(placeholder).map(|()| true);
        }
        if self.open.len() >= MAX_DEPTH {
            return Err(Exception::throw_range(&self.ctx, "Maximum call stack size exceeded"));
        }
        self.open.push(identity);
        let is_array = object.is_array();
        self.out.push(if is_array { b'[' } else { b'{' });
        let start = self.out.len();
        if is_array { self.write_elements(object) } else { self.write_properties(object) }?;
        self.open.pop();
        if self.out.len() > start {
            // The comma after the last member.
            self.out.pop();
            self.write_newline();
        }
        self.out.push(if is_array { b']' } else { b'}' });
        Ok(true)
    }

    fn write_elements(&mut self, array: &Object<'js>) -> Result<()> {
        for index in 0..array.get::<_, u32>(PredefinedAtom::Length)? {
            self.write_newline();
            if !self.write_member(array.get(index)?, |ctx| index.to_string().into_js(ctx))? {
                self.out.extend(b"null");
            }
            self.out.push(b',');
        }
        Ok(())
    }

    fn write_properties(&mut self, object: &Object<'js>) -> Result<()> {
        for key in object.keys::<Atom>() {
            let (key, start) = (key?, self.out.len());
            self.write_newline();
            self.write_string(key.to_js_string()?)?;
            self.out.push(b':');
            if !self.gap.is_empty() {
                self.out.push(b' ');
            }
            if self.write_member(object.get(key.clone())?, |_| key.to_js_string().map(Into::into))? {
                self.out.push(b',');
            } else {
                self.out.truncate(start);
            }
        }
        Ok(())
    }

    fn write_newline(&mut self) {
        if !self.gap.is_empty() {
            self.out.push(b'\n');
            for _ in &self.open {
                self.out.extend(self.gap.as_bytes());
            }
        }
    }

    fn write_string(&mut self, string: rquickjs::String<'js>) -> Result<()> {
        let string = string.to_cstring()?;
        let (mut text, out) = (string.as_bytes(), &mut self.out);
        out.push(b'"');
        loop {
            let (plain, rest) = text.split_at(count_unescaped_bytes(text, SURROGATE_LEAD));
            out.extend(plain);
            text = match *rest {
                [] => break,
                [SURROGATE_LEAD, middle @ 0xA0..=0xBF, last, ref rest @ ..] => {
                    _ = write!(
                        out,
                        "\\u{:04x}",
                        0xD000 | u32::from(middle & 0x3F) << 6 | u32::from(last & 0x3F)
                    );
                    rest
                }
                [byte, ref rest @ ..] => {
                    match byte {
                        SURROGATE_LEAD => out.push(byte),
                        b'"' | b'\\' => out.extend([b'\\', byte]),
                        b'\n' => out.extend(b"\\n"),
                        b'\t' => out.extend(b"\\t"),
                        b'\r' => out.extend(b"\\r"),
                        0x08 => out.extend(b"\\b"),
                        0x0C => out.extend(b"\\f"),
                        _ => _ = write!(out, "\\u{byte:04x}"),
                    }
                    rest
                }
            };
        }
        out.push(b'"');
        Ok(())
    }
}
