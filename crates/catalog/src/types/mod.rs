//! TypeScript types: read from a JSON Schema or a learned shape, and written as source.

mod read;
mod write;

pub use write::Style;

/// A type, and the named types it refers to.
#[derive(Debug, Default)]
pub struct Types {
    pub root: Type,
    named: Vec<Named>,
    /// Whether it describes arguments, whose signatures omit index signatures.
    arguments: bool,
}

/// The target of a `$ref`.
#[derive(Debug)]
pub struct Named {
    name: String,
    body: Type,
    uses: usize,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Type {
    #[default]
    Any,
    /// A keyword such as `string`.
    Plain(&'static str),
    /// A value, as source text.
    Literal(String),
    Array(Box<Type>),
    /// Elements from `required` on are optional; `rest` allows more.
    Tuple {
        elements: Vec<Type>,
        required: usize,
        rest: Option<Box<Type>>,
    },
    /// `rest` is the type under any other key.
    Object {
        fields: Vec<Field>,
        rest: Option<Box<Type>>,
    },
    Union(Vec<Type>),
    Intersection(Vec<Type>),
    /// An index into [`Types::named`].
    Named(usize),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub value: Type,
    pub optional: bool,
    pub note: String,
}

const NEVER: Type = Type::Plain("never");

impl From<Type> for Types {
    fn from(root: Type) -> Self {
        Self { root, ..Self::default() }
    }
}

impl Type {
    pub fn union(members: impl IntoIterator<Item = Self>) -> Self {
        let mut flat = Vec::new();
        for member in members {
            match member {
                Self::Any => return Self::Any,
                Self::Union(inner) => flat.extend(inner),
                NEVER => {}
                other => flat.push(other),
            }
        }
        let mut seen = std::collections::HashSet::new();
        let mut distinct: Vec<_> = flat.iter().filter(|member| seen.insert(*member)).cloned().collect();
        if distinct.len() > 1 { Self::Union(distinct) } else { distinct.pop().unwrap_or(NEVER) }
    }

    /// Returns the number of members after the compiler distributes intersections over unions.
    fn breadth(&self) -> usize {
        match self {
            Self::Union(members) => members.iter().map(Self::breadth).fold(0, usize::saturating_add),
            Self::Intersection(parts) => parts.iter().map(Self::breadth).fold(1, usize::saturating_mul),
            Self::Plain("boolean") => 2,
            _ => 1,
        }
    }

    /// Returns true if the type is only `any` or an arbitrary object.
    pub fn is_vague(&self) -> bool {
        match self {
            Self::Any => true,
            Self::Array(element) => element.is_vague(),
            Self::Object { fields, rest } => fields.is_empty() && rest.as_deref().is_none_or(Self::is_vague),
            _ => false,
        }
    }

    pub fn may_be_string(&self) -> bool {
        match self {
            Self::Union(members) => members.iter().any(Self::may_be_string),
            other => *other == Self::Plain("string"),
        }
    }
}
