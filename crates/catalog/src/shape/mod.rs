//! The structure of results, learned from the results themselves.
//!
//! Invariant: a shape holds no value, and no key that looks like data.

mod keys;
mod sample;
mod store;

use std::fmt;

use onemcp_protocol::step::Payload;
pub use store::Shapes;

use crate::types::{Field, Style, Type, Types};

/// An object with more keys is truncated and gets an index signature.
const MAX_FIELDS: usize = 100;
const MAX_NODES: usize = 400;
const DISPLAYED_TOKENS: usize = 400;

/// The types observed at one position in a result. Displays as a TypeScript type.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Shape {
    null: bool,
    boolean: bool,
    number: bool,
    string: bool,
    /// The shape of the elements.
    array: Option<Box<Shape>>,
    object: Option<Box<Object>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Object {
    members: Vec<Member>,
    /// The shape of the values under data keys and unread keys.
    rest: Option<Shape>,
    /// Whether two objects of one result were merged into this.
    repeated: bool,
}

#[derive(Debug, Clone, PartialEq)]
struct Member {
    key: String,
    shape: Shape,
    optional: bool,
}

impl Shape {
    /// Infers the shape of a call's result, in bounded time.
    pub fn from_payload(payload: &Payload) -> Self {
        match payload {
            Payload::Json(text) => Self::from_json(text),
            Payload::Text(_) => Self { string: true, ..Self::default() },
            Payload::None | Payload::Bytes(_) | Payload::Response(_) => Self::default(),
        }
    }

    /// The shape of JSON text, or `string` if it is not JSON.
    pub fn from_json(text: &str) -> Self {
        let Some(mut shape) = sample::sample(text) else { return Self { string: true, ..Self::default() } };
        shape.remove_data_keys();
        shape.prune();
        shape
    }

    /// Widens this shape to cover `other` too.
    pub fn merge(&mut self, other: Self) {
        self.merge_unpruned(other);
        self.prune();
    }

    fn merge_unpruned(&mut self, other: Self) {
        self.null |= other.null;
        self.boolean |= other.boolean;
        self.number |= other.number;
        self.string |= other.string;
        if let Some(element) = other.array {
            self.array.get_or_insert_default().merge_unpruned(*element);
        }
        match (&mut self.object, other.object) {
            (Some(object), Some(other)) => object.merge_unpruned(*other),
            (object @ None, other) => *object = other,
            (Some(_), None) => {}
        }
    }

    /// Keeps only the outermost [`MAX_NODES`] nodes.
    fn prune(&mut self) {
        let mut pending = std::collections::VecDeque::from([self]);
        let mut nodes = 1;
        while let Some(shape) = pending.pop_front() {
            let members = shape.object.as_ref().map_or(0, |object| object.members.len() + 1);
            let children = members + usize::from(shape.array.is_some());
            if nodes + children > MAX_NODES {
                shape.array = shape.array.as_ref().map(|_| Box::default());
                shape.object = shape.object.as_ref().map(|_| Box::new(Object::unread()));
                continue;
            }
            nodes += children;
            pending.extend(shape.array.as_deref_mut());
            if let Some(object) = &mut shape.object {
                pending.extend(
                    object.members.iter_mut().map(|member| &mut member.shape).chain(&mut object.rest),
                );
            }
        }
    }

    pub(crate) fn to_type(&self) -> Type {
        let plain = [(self.string, "string"), (self.number, "number"), (self.boolean, "boolean")];
        let mut kinds: Vec<_> =
            plain.iter().filter(|(seen, _)| *seen).map(|(_, name)| Type::Plain(name)).collect();
        kinds.extend(self.array.iter().map(|element| Type::Array(Box::new(element.to_type()))));
        kinds.extend(self.object.iter().map(|object| object.to_type()));
        // A position that has only been null is assumed to hold other types too.
        if kinds.is_empty() {
            return Type::Any;
        }
        Type::union(kinds.into_iter().chain(self.null.then_some(Type::Plain("null"))))
    }
}

impl Object {
    fn unread() -> Self {
        Self { rest: Some(Shape::default()), ..Self::default() }
    }

    fn merge_unpruned(&mut self, other: Self) {
        self.repeated = true;
        let mut others = other.members;
        for member in &mut self.members {
            match others.iter().position(|other| other.key == member.key) {
                Some(index) => {
                    let other = others.remove(index);
                    member.optional |= other.optional;
                    member.shape.merge_unpruned(other.shape);
                }
                None => member.optional = true,
            }
        }
        let capacity = MAX_FIELDS.saturating_sub(self.members.len());
        if let Some(rest) = other.rest.or((others.len() > capacity).then(Shape::default)) {
            self.rest.get_or_insert_default().merge_unpruned(rest);
        }
        self.members
            .extend(others.into_iter().take(capacity).map(|member| Member { optional: true, ..member }));
    }

    fn to_type(&self) -> Type {
        let field = |member: &Member| Field {
            name: member.key.clone(),
            value: member.shape.to_type(),
            optional: member.optional,
            note: String::new(),
        };
        let rest = match (&self.rest, self.members.is_empty()) {
            (Some(rest), true) => Some(rest.to_type()),
            (None, false) => None,
            // An index signature must cover the named fields too.
            _ => Some(Type::Any),
        };
        Type::Object { fields: self.members.iter().map(field).collect(), rest: rest.map(Box::new) }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Types::from(self.to_type()).line(Style { tokens: DISPLAYED_TOKENS, notes: false }))
    }
}
