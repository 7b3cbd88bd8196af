//! Parses JSON into QuickJS values. Text is UTF-8 that may hold lone surrogates, as QuickJS's does.

#![expect(unsafe_code, reason = "the safe wrappers count a reference to the context for every value")]

use rquickjs::qjs::{self, JSAtom, JSValue};
use rquickjs::{Ctx, Value};

use super::scan::count_unescaped_bytes;
use super::shapes::{EMPTY, Shapes};
use crate::{heap, machine};

/// Deeper text is left to QuickJS, which checks its stack.
const MAX_DEPTH: usize = 1000;
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
/// The powers of ten that a double holds exactly, as far as fifteen digits need them.
const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// The value of `text`, or `None` if it is not JSON or is nested too deeply. An unsafe integer becomes a BigInt.
pub fn read<'js>(ctx: &Ctx<'js>, text: &[u8]) -> Option<Value<'js>> {
    heap::without_collection(ctx, || {
        let raw = ctx.as_raw().as_ptr();
        let mut reader = Reader {
            ctx,
            raw,
            rest: text,

            // SAFETY: the reader borrows the context, and calls no script.
            shapes: unsafe { Shapes::new(raw) },
            values: Vec::with_capacity(32),
            keys: Vec::with_capacity(32),
            atoms: Vec::new(),
            unescaped: Vec::new(),
        };
        // SAFETY: `Reader::parse_value` returns an owned reference, which the `Value` takes over.
        let value = unsafe { Value::from_raw(ctx.clone(), reader.parse_value(0)?) };
        reader.peek().is_none().then_some(value)
    })
}

struct Reader<'a, 'js> {
    ctx: &'a Ctx<'js>,
    raw: *mut qjs::JSContext,
    rest: &'a [u8],

    shapes: Shapes<'a>,
    /// The members of the arrays and objects that are still open. Each holds a reference.
    values: Vec<JSValue>,
    keys: Vec<JSAtom>,
    /// Holds the references that `keys` and `shapes` rely on.
    atoms: Vec<JSAtom>,
    unescaped: Vec<u8>,
}

impl Reader<'_, '_> {
    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\n' | b'\t' | b'\r', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied()
    }

    #[inline]
    fn consume_byte(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.rest = &self.rest[1..];
        }
        found
    }

    #[inline]
    fn parse_keyword<const N: usize>(&mut self, word: &[u8; N], value: JSValue) -> Option<JSValue> {
        let (start, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        (start == word).then_some(value)
    }

    #[inline]
    fn parse_value(&mut self, depth: usize) -> Option<JSValue> {
        match self.peek()? {
            b'"' => self.parse_string(),
            b'{' if depth < MAX_DEPTH => self.parse_object(depth + 1),
            b'[' if depth < MAX_DEPTH => self.parse_array(depth + 1),
            b't' => self.parse_keyword(b"true", qjs::JS_TRUE),
            b'f' => self.parse_keyword(b"false", qjs::JS_FALSE),
            b'n' => self.parse_keyword(b"null", qjs::JS_NULL),
            _ => self.parse_number(),
        }
    }

    #[inline(never)]
    fn parse_array(&mut self, depth: usize) -> Option<JSValue> {
        self.rest = &self.rest[1..];
        let first = self.values.len();
        let mut open = !self.consume_byte(b']');
        while open {
            let value = self.parse_value(depth)?;
            self.values.push(value);
            open = self.consume_byte(b',');
            (open || self.consume_byte(b']')).then_some(())?;
        }
        let members = &self.values[first..];
        // SAFETY: the array takes over the members' references, and they leave `values`.
        let array = unsafe { qjs::JS_NewArrayFrom(self.raw, members.len() as _, members.as_ptr()) };
        self.values.truncate(first);
        Some(array)
    }

    #[inline(never)]
    fn parse_object(&mut self, depth: usize) -> Option<JSValue> {
        self.rest = &self.rest[1..];
        let (first_key, first_value) = (self.keys.len(), self.values.len());
        let mut path = Some(EMPTY);
        let mut open = !self.consume_byte(b'}');
        while open {
            (self.peek()? == b'"').then_some(())?;
            let start = self.rest;
            if let Some((longer, atom, length)) = path.and_then(|path| self.shapes.follow(path, start)) {
                self.rest = &start[length..];
                path = Some(longer);
                self.keys.push(atom);
            } else {
                let atom = self.parse_key()?;
                path = path
                    .and_then(|path| self.shapes.extend(path, &start[..start.len() - self.rest.len()], atom));
                self.keys.push(atom);
            }
            self.consume_byte(b':').then_some(())?;
            let value = self.parse_value(depth)?;
            self.values.push(value);
            open = self.consume_byte(b',');
            (open || self.consume_byte(b'}')).then_some(())?;
        }
        // SAFETY: `path` followed these keys, and the values leave `values` with their references.
        let object =
            unsafe { self.shapes.create_object(path, &self.keys[first_key..], &self.values[first_value..]) };
        self.keys.truncate(first_key);
        self.values.truncate(first_value);
        Some(object)
    }

    fn parse_key(&mut self) -> Option<JSAtom> {
        let string = self.parse_string()?;
        // SAFETY: the string is live until it is freed here. `JS_NewAtomLen` would misread UTF-8.
        let atom = unsafe {
            let atom = qjs::JS_ValueToAtom(self.raw, string);
            qjs::JS_FreeValue(self.raw, string);
            atom
        };
        self.atoms.push(atom);
        Some(atom)
    }

    #[inline]
    fn parse_string(&mut self) -> Option<JSValue> {
        let inside = &self.rest[1..];
        let (mut content, rest) = inside.split_at(count_unescaped_bytes(inside, b'"'));
        if let [b'"', rest @ ..] = rest {
            self.rest = rest;
        } else {
            self.rest = unescape(inside, &mut self.unescaped)?;
            content = &self.unescaped;
        }
        // SAFETY: the bytes are copied, and a string that was not made holds nothing to free.
        unsafe {
            let string = qjs::JS_NewStringLen(self.raw, content.as_ptr().cast(), content.len() as _);
            (!qjs::JS_IsException(string)).then_some(string)
        }
    }

    fn parse_number(&mut self) -> Option<JSValue> {
        let text = self.rest;
        let negative = text[0] == b'-';
        let (mut end, mut mantissa) = (usize::from(negative), 0u64);
        let mut digits = |end: &mut usize| {
            let start = *end;
            while let Some(digit @ b'0'..=b'9') = text.get(*end) {
                mantissa = mantissa.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
                *end += 1;
            }
            (*end > start).then_some(*end - start)
        };
        let whole = digits(&mut end).filter(|&count| count == 1 || text[usize::from(negative)] != b'0')?;
        let mut decimals = 0;
        if text.get(end) == Some(&b'.') {
            end += 1;
            decimals = digits(&mut end)?;
        }
        let has_exponent = matches!(text.get(end), Some(b'e' | b'E'));
        if has_exponent {
            end += 1 + usize::from(matches!(text.get(end + 1), Some(b'+' | b'-')));
            digits(&mut end)?;
        }
        self.rest = &text[end..];

        let number = if !has_exponent && whole + decimals < POWERS_OF_TEN.len() {
            // Both are exact, so their quotient is rounded correctly.
            let size = if decimals == 0 {
                mantissa as i64 as f64
            } else {
                mantissa as i64 as f64 / POWERS_OF_TEN[decimals]
            };
            if negative { -size } else { size }
        } else {
            let literal = str::from_utf8(&text[..end]).ok()?;
            let number: f64 = literal.parse().ok()?;
            if !has_exponent && decimals == 0 && number.abs() > MAX_SAFE_INTEGER {
                return self.create_big_integer(literal);
            }
            number
        };
        let small = number as i32;
        let is_small = f64::from(small).to_bits() == number.to_bits();
        Some(if is_small { qjs::JS_MKVAL(qjs::JS_TAG_INT, small) } else { qjs::__JS_NewFloat64(number) })
    }

    fn create_big_integer(&self, digits: &str) -> Option<JSValue> {
        let Ok(value) =
            machine::get_hook(self.ctx, "toBigInt").and_then(|make| make.call::<_, Value>((digits,)))
        else {
            drop(self.ctx.catch());
            return None;
        };
        // SAFETY: the value is live, and the new reference is the caller's.
        Some(unsafe { qjs::JS_DupValue(self.raw, value.as_raw()) })
    }
}

impl Drop for Reader<'_, '_> {
    fn drop(&mut self) {
        // SAFETY: each of these holds one reference.
        unsafe {
            self.values.iter().for_each(|&value| qjs::JS_FreeValue(self.raw, value));
            self.atoms.iter().for_each(|&atom| qjs::JS_FreeAtom(self.raw, atom));
        }
    }
}

/// Unescapes the string literal that `text` starts inside of into `content`. Returns the text after it.
fn unescape<'a>(mut text: &'a [u8], content: &mut Vec<u8>) -> Option<&'a [u8]> {
    content.clear();
    loop {
        let (plain, rest) = text.split_at(count_unescaped_bytes(text, b'"'));
        content.extend_from_slice(plain);
        text = match rest {
            [b'"', rest @ ..] => return Some(rest),
            [b'\\', b'u', rest @ ..] => {
                let (digits, rest) = rest.split_first_chunk::<4>()?;
                let unit = digits
                    .iter()
                    .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))?;
                match char::from_u32(unit) {
                    Some(character) => {
                        content.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes())
                    }
                    // QuickJS reads each surrogate from three bytes, whether or not it is one of a pair.
                    None => {
                        content.extend([0xED, 0x80 | (unit >> 6 & 0x3F) as u8, 0x80 | (unit & 0x3F) as u8])
                    }
                }
                rest
            }
            [b'\\', letter, rest @ ..] => {
                content.push(match letter {
                    b'"' | b'\\' | b'/' => *letter,
                    b'n' => b'\n',
                    b't' => b'\t',
                    b'r' => b'\r',
                    b'b' => 0x08,
                    b'f' => 0x0C,
                    _ => return None,
                });
                rest
            }
            _ => return None,
        };
    }
}
