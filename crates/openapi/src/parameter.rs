//! Serializes a parameter or a form field in its style.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::argument::{Argument, is_null, to_text};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What `allowReserved` still escapes. `#`, `&` and `+` would end or change the value.
const RESERVED_IN_QUERY: &AsciiSet = &RESERVED
    .remove(b':')
    .remove(b'/')
    .remove(b'?')
    .remove(b'@')
    .remove(b'!')
    .remove(b'$')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',')
    .remove(b';')
    .remove(b'=');
const MAX_DEEP_OBJECT_DEPTH: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Location {
    Path,
    Query,
    Header,
    Cookie,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
}

pub(crate) struct Parameter {
    pub name: String,
    pub location: Location,
    style: Style,
    explodes: bool,
    allows_reserved: bool,
    /// The value is sent as JSON text.
    is_json: bool,
}

impl Parameter {
    /// `definition` is a Parameter Object or an Encoding Object.
    pub fn new(name: &str, location: Location, definition: &Value) -> Result<Self, String> {
        use Location::{Cookie, Header, Path, Query};
        let style = match (definition["style"].as_str(), location) {
            (None | Some("simple"), Path | Header) => Style::Simple,
            (None | Some("form"), Query | Cookie) => Style::Form,
            (Some("label"), Path) => Style::Label,
            (Some("matrix"), Path) => Style::Matrix,
            (Some("spaceDelimited"), Query) => Style::SpaceDelimited,
            (Some("pipeDelimited"), Query) => Style::PipeDelimited,
            (Some("deepObject"), Query) => Style::DeepObject,
            (Some(style), _) => {
                return Err(format!("its parameter {name:?} has the unsupported style {style:?}"));
            }
        };
        let content_type = definition["content"].as_object().and_then(|content| content.keys().next());
        let content_type = content_type.map(String::as_str).or(definition["contentType"].as_str());
        Ok(Self {
            name: name.into(),
            location,
            style,
            explodes: definition["explode"].as_bool().unwrap_or(style == Style::Form),
            allows_reserved: location == Query && definition["allowReserved"] == true,
            is_json: content_type.is_some_and(|content_type| content_type.contains("json")),
        })
    }

    /// Returns the text for a path or a header, or the `name=value` pairs for a query, a form or a cookie.
    pub fn serialize(&self, json: &RawValue) -> Result<String, String> {
        let value = if self.is_json { Argument::Scalar(json.get().into()) } else { Argument::parse(json)? };
        let name = self.escape(&self.name);
        if self.style == Style::DeepObject {
            let mut pairs = Vec::new();
            self.collect_deep_pairs(name, value, 0, &mut pairs)?;
            return Ok(pairs.join("&"));
        }
        // As in RFC 6570: the prefix, the separator of exploded items, and whether an item has the name.
        let (prefix, separator, is_named) = match self.style {
            Style::Simple => ("", ",", false),
            Style::Label => (".", ".", false),
            Style::Matrix => (";", ";", true),
            _ if self.location == Location::Cookie => ("", "; ", true),
            _ => ("", "&", true),
        };
        let delimiter = match self.style {
            Style::SpaceDelimited => "%20",
            Style::PipeDelimited => "%7C",
            _ => ",",
        };
        let add_name = |text: String| match is_named {
            true if text.is_empty() && self.style == Style::Matrix => name.clone(),
            true => format!("{name}={text}"),
            false => text,
        };
        let format_item = |item: &RawValue| self.escape(&to_text(item));
        let items: Vec<String> = match value {
            Argument::Null => Vec::new(),
            Argument::Scalar(text) => vec![add_name(self.escape(&text))],
            Argument::Array(items) if self.explodes => {
                items.into_iter().map(format_item).map(add_name).collect()
            }
            Argument::Array(items) if items.is_empty() => Vec::new(),
            Argument::Array(items) => {
                vec![add_name(items.into_iter().map(format_item).collect::<Vec<_>>().join(delimiter))]
            }
            Argument::Object(members) => {
                let between = if self.explodes { "=" } else { delimiter };
                let pairs = members.into_iter().filter(|(_, member)| !is_null(member));
                let pairs = pairs.map(|(key, member)| [self.escape(&key), format_item(member)].join(between));
                let pairs: Vec<_> = pairs.collect();
                if self.explodes || pairs.is_empty() { pairs } else { vec![add_name(pairs.join(delimiter))] }
            }
        };
        Ok(if items.is_empty() { String::new() } else { format!("{prefix}{}", items.join(separator)) })
    }

    fn collect_deep_pairs(
        &self,
        name: String,
        value: Argument<'_>,
        depth: usize,
        pairs: &mut Vec<String>,
    ) -> Result<(), String> {
        let members: Vec<_> = match value {
            Argument::Null => return Ok(()),
            Argument::Scalar(text) => {
                pairs.push(format!("{name}={}", self.escape(&text)));
                return Ok(());
            }
            _ if depth == MAX_DEEP_OBJECT_DEPTH => {
                return Err(format!("{} is nested over {MAX_DEEP_OBJECT_DEPTH} deep", self.name));
            }
            Argument::Array(items) => {
                items.into_iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
            }
            Argument::Object(members) => members,
        };
        members.into_iter().try_for_each(|(key, member)| {
            let name = format!("{name}%5B{}%5D", self.escape(&key));
            self.collect_deep_pairs(name, Argument::parse(member)?, depth + 1, pairs)
        })
    }

    fn escape(&self, text: &str) -> String {
        match self.location {
            Location::Header => text.into(),
            _ => utf8_percent_encode(text, if self.allows_reserved { RESERVED_IN_QUERY } else { RESERVED })
                .to_string(),
        }
    }
}
