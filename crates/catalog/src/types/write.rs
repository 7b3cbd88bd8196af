//! Formats a type as TypeScript: in full for a stub, or on one short line for a signature.

use super::{Field, Type, Types};
use crate::names::format_key;
use crate::text::{escape_comment, estimate_tokens, first_sentence};

/// Single-use names are inlined, so a chain of them could nest without limit.
const STUB_DEPTH: usize = 40;
const LINE_DEPTH: usize = 5;
const LINE_LITERALS: usize = 16;
const LINE_NOTE: usize = 90;

/// How much of a type goes on one line.
#[derive(Debug, Clone, Copy)]
pub struct Style {
    /// Nested types and then fields are omitted until the line fits in about this many tokens.
    pub tokens: usize,
    /// Whether required fields include the start of their description, if it fits.
    pub notes: bool,
}

impl Types {
    /// The root type with its comments, indented by `indent` levels.
    pub fn source(&self, indent: usize) -> String {
        Writer::for_stub(self, indent).finish(&self.root)
    }

    /// The declarations that [`Types::source`] refers to, one level in.
    pub fn declarations(&self) -> String {
        let shared = self.named.iter().filter(|named| named.uses > 1);
        shared
            .map(|named| {
                format!("  type {} = {};\n", named.name, Writer::for_stub(self, 1).finish(&named.body))
            })
            .collect()
    }

    /// The root type on one line that refers to nothing else.
    pub fn line(&self, style: Style) -> String {
        let attempt = |depth, notes, fields| {
            let line = Some(Line { notes, fields, bytes: style.tokens * 8 });
            Writer { types: self, out: String::new(), indent: 0, depth, open: Vec::new(), line }
                .finish(&self.root)
        };
        let noted = style.notes.then_some((LINE_DEPTH, true, usize::MAX));
        let shallower = (1..=LINE_DEPTH).rev().map(|depth| (depth, false, usize::MAX));
        let narrower = [32, 24, 16, 12, 8, 4].map(|fields| (1, false, fields));
        let attempts = noted.into_iter().chain(shallower).chain(narrower);
        let mut lines = attempts.map(|(depth, notes, fields)| attempt(depth, notes, fields));
        let fits = |line: &String| line.len() < style.tokens * 8 && estimate_tokens(line) <= style.tokens;
        lines.find(fits).unwrap_or_else(|| "any".into())
    }
}

struct Writer<'a> {
    types: &'a Types,
    out: String,
    indent: usize,
    /// How many more levels of objects may be written.
    depth: usize,
    /// The named types being written in place.
    open: Vec<usize>,
    line: Option<Line>,
}

#[derive(Clone, Copy)]
struct Line {
    notes: bool,
    fields: usize,
    /// Writing stops at this length, because the line can no longer fit.
    bytes: usize,
}

impl<'a> Writer<'a> {
    fn for_stub(types: &'a Types, indent: usize) -> Self {
        Self { types, out: String::new(), indent, depth: STUB_DEPTH, open: Vec::new(), line: None }
    }

    fn finish(mut self, root: &Type) -> String {
        self.write_type(root, false);
        self.out
    }

    /// Writes a type. An `operand` is parenthesized if it contains operators.
    fn write_type(&mut self, written: &Type, operand: bool) {
        if self.line.is_some_and(|line| self.out.len() >= line.bytes) {
            return;
        }
        match written {
            Type::Any => self.out += "any",
            Type::Plain(text) => self.out += text,
            Type::Literal(text) => self.out += text,
            Type::Array(element) => {
                self.write_type(element, true);
                self.out += "[]";
            }
            Type::Tuple { elements, required, rest } => {
                self.write_tuple(elements, *required, rest.as_deref())
            }
            Type::Object { fields, rest } => self.write_object(fields, rest.as_deref()),
            Type::Union(members) => self.write_joined(members, " | ", operand),
            Type::Intersection(parts) => self.write_joined(parts, " & ", operand),
            Type::Named(index) => self.write_named(*index, operand),
        }
    }

    fn write_named(&mut self, index: usize, operand: bool) {
        let named = &self.types.named[index];
        if self.line.is_none() && named.uses > 1 {
            self.out += &named.name;
        } else if self.open.contains(&index) || self.open.len() >= LINE_DEPTH * 2 {
            self.out += "any";
        } else {
            self.open.push(index);
            self.write_type(&named.body, operand);
            self.open.pop();
        }
    }

    fn write_joined(&mut self, members: &[Type], operator: &str, operand: bool) {
        let objects = |member: &Type| matches!(member, Type::Object { .. } | Type::Named(_));
        if self.depth == 0 && members.iter().all(objects) {
            return self.write_type(&members[0], operand);
        }
        let shown = if self.line.is_some() { members.len().min(LINE_LITERALS) } else { members.len() };
        self.out += if operand { "(" } else { "" };
        for (index, member) in members[..shown].iter().enumerate() {
            self.out += if index > 0 { operator } else { "" };
            self.write_type(member, operator == " & ");
        }
        if shown < members.len() {
            self.out += &format!(" /* {} more */", members.len() - shown);
        }
        self.out += if operand { ")" } else { "" };
    }

    fn write_tuple(&mut self, elements: &[Type], required: usize, rest: Option<&Type>) {
        self.out += "[";
        for (index, element) in elements.iter().enumerate() {
            self.out += if index > 0 { ", " } else { "" };
            self.write_type(element, index >= required);
            self.out += if index >= required { "?" } else { "" };
        }
        if let Some(rest) = rest {
            self.out += ", ...";
            self.write_type(rest, true);
            self.out += "[]";
        }
        self.out += "]";
    }

    fn write_object(&mut self, fields: &[Field], rest: Option<&Type>) {
        if self.depth == 0 || (self.line.is_some() && fields.is_empty() && rest == Some(&Type::Any)) {
            self.out += if self.line.is_some() { "object" } else { "any" };
            return;
        }
        let max_fields = self.line.map_or(usize::MAX, |line| line.fields);
        let mut shown: Vec<&Field> = fields.iter().collect();
        if shown.len() > max_fields {
            shown.sort_by_key(|field| field.optional);
            shown.truncate(max_fields);
        }
        let multiline = self.line.is_none() && fields.iter().any(|field| !field.note.is_empty());
        self.depth -= 1;
        self.indent += usize::from(multiline);
        self.out += "{";
        for (index, field) in shown.iter().enumerate() {
            self.write_separator(index, multiline);
            self.write_field(field, multiline);
        }
        let terse = self.line.is_some() && self.types.arguments && !fields.is_empty();
        if let Some(rest) = rest.filter(|_| !terse) {
            self.write_separator(shown.len(), multiline);
            self.out += "[key: string]: ";
            self.write_type(rest, false);
        }
        if shown.len() < fields.len() {
            self.out += &format!(" /* {} more */", fields.len() - shown.len());
        }
        self.indent -= usize::from(multiline);
        self.depth += 1;
        self.write_separator(0, multiline);
        self.out += "}";
    }

    fn write_separator(&mut self, index: usize, multiline: bool) {
        self.out += if index > 0 { "," } else { "" };
        if multiline {
            self.out += &format!("\n{}", "  ".repeat(self.indent));
        } else if index > 0 {
            self.out += " ";
        }
    }

    fn write_field(&mut self, field: &Field, multiline: bool) {
        if multiline && !field.note.is_empty() {
            self.out += &format!("/** {} */", escape_comment(&field.note, usize::MAX));
            self.write_separator(0, multiline);
        }
        self.out += &format_key(&field.name);
        self.out += if field.optional { "?: " } else { ": " };
        self.write_type(&field.value, false);
        let outermost = self.depth + 1 == LINE_DEPTH;
        if self.line.is_some_and(|line| line.notes) && outermost && !field.optional && !field.note.is_empty()
        {
            self.out += &format!(
                " /* {} */",
                escape_comment(first_sentence(&field.note).0.trim_end_matches('.'), LINE_NOTE)
            );
        }
    }
}
