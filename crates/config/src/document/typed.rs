//! Deserializes a document into Rust types, reporting the line and key of any mismatch.

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use super::{Kind, Node};
use crate::error::Diagnostic;

/// Larger numbers are clamped to this, which is effectively unlimited and does not overflow sums.
const MAX_NUMBER: f64 = (1u64 << 43) as f64;

impl Node {
    pub fn type_error(&self, expected: &str) -> Diagnostic {
        let found = match self.kind {
            Kind::Null => ", not an empty value",
            Kind::Scalar(_) => "",
            Kind::List(_) => ", not a list",
            Kind::Map(_) => ", not an object",
        };
        Diagnostic::new(self.line, format!("expected {expected}{found}."))
    }

    pub fn parse_whole_number(text: &str) -> Option<u64> {
        let number: f64 = text.trim().replace('_', "").parse().ok()?;
        // "60.000" means sixty or sixty thousand, depending on the locale.
        let ambiguous = text.trim().split_once('.').is_some_and(|(_, decimals)| decimals == "000");
        (number >= 0.0 && number.fract() == 0.0 && !ambiguous).then(|| number.min(MAX_NUMBER) as u64)
    }
}

macro_rules! numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
            let number = self.text().and_then(Node::parse_whole_number);
            visitor.visit_u64(number.ok_or_else(|| self.type_error("a whole number, with no unit or separator"))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Diagnostic;

    /// Types without a specific method below are read as text.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        visitor.visit_str(self.text().ok_or_else(|| self.type_error("text"))?)
    }

    numbers!(deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        match self.text().unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => visitor.visit_bool(true),
            "false" | "no" | "off" => visitor.visit_bool(false),
            _ => Err(self.type_error("true or false")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        if self.kind == Kind::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        let Kind::List(items) = &self.kind else {
            return Err(self.type_error("a list, such as [\"a\", \"b\"]"));
        };
        visitor.visit_seq(Items(items.iter().enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Diagnostic> {
        if !matches!(self.kind, Kind::Map(_) | Kind::Null) {
            return Err(self.type_error("an object, such as {\"key\": \"value\"}"));
        }
        visitor.visit_map(Pairs { pairs: self.pairs(), current: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Diagnostic> {
        // Checked here so that a misspelled key with a null value is also reported.
        if let Kind::Map(pairs) = &self.kind
            && let Some((key, node)) = pairs.iter().find(|(key, _)| !known.contains(&key.as_str()))
        {
            return Err(Diagnostic { line: node.line, ..Diagnostic::unknown_field(key, known) });
        }
        self.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct enum identifier ignored_any
    }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = (usize, &'a Node)>> SeqAccess<'de> for Items<I> {
    type Error = Diagnostic;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Diagnostic> {
        let Some((index, node)) = self.0.next() else { return Ok(None) };
        seed.deserialize(node)
            .map(Some)
            .map_err(|diagnostic| diagnostic.with_parent(&format!("[{index}]"), node.line))
    }
}

struct Pairs<'a, I> {
    pairs: I,
    current: Option<(&'a str, &'a Node)>,
}

impl<'de, 'a, I: Iterator<Item = (&'a str, &'a Node)>> MapAccess<'de> for Pairs<'a, I> {
    type Error = Diagnostic;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Diagnostic> {
        self.current = self.pairs.next();
        self.current.map(|(key, _)| seed.deserialize(StrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Diagnostic> {
        let (key, node) = self.current.ok_or_else(|| Diagnostic::custom("a value without a key."))?;
        seed.deserialize(node).map_err(|diagnostic| diagnostic.with_parent(key, node.line))
    }
}
