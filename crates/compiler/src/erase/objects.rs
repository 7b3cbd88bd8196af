//! Compiles enums and namespaces, the two TypeScript declarations that create an object at run time.

use oxc::ast::ast::*;
use oxc::ast_visit::Visit;
use oxc::semantic::SymbolFlags;
use oxc::span::{GetSpan, Span};
use oxc::syntax::identifier::is_identifier_name;
use oxc::syntax::keyword::is_reserved_keyword;

use super::{Eraser, is_type_only};
use crate::edits::{EditOrder, quote_string};
use crate::imports::declared_names;

/// The names in `namespace A.B.C {…}` after the first, and the block.
pub(super) fn innermost<'n, 'a>(
    mut it: &'n TSNamespaceDeclaration<'a>,
) -> (Vec<&'n str>, &'n TSModuleBlock<'a>) {
    let mut names = Vec::new();
    loop {
        match &it.body {
            TSNamespaceDeclarationBody::TSModuleBlock(block) => return (names, block),
            TSNamespaceDeclarationBody::TSNamespaceDeclaration(inner) => {
                names.push(inner.id.name.as_str());
                it = inner;
            }
        }
    }
}

impl<'a> Eraser<'_, 'a> {
    /// Opens a function that populates the object `id`, declaring it unless it merges with an earlier
    /// declaration.
    fn opening(&self, id: &BindingIdentifier<'_>) -> String {
        let objects =
            SymbolFlags::Enum | SymbolFlags::ValueModule | SymbolFlags::Function | SymbolFlags::Class;
        let others = self.scoping.symbol_redeclarations(id.symbol_id());
        let merges =
            others.iter().any(|other| other.span.start < id.span.start && other.flags.intersects(objects));
        let name = id.name;
        // `{}` keeps a declaration for a preceding `export` to apply to.
        format!("let {};(({name})=>{{", if merges { "{}={}" } else { name.as_str() })
    }

    pub(super) fn compile_enum(&mut self, it: &TSEnumDeclaration<'a>) {
        let name = it.id.name.as_str();
        let mut text = self.opening(&it.id);
        text += &format!(
            "let __last=-1;const __member=(k,v)=>{{if(typeof v!=\"string\"){name}[__last=v]=k;return {name}[k]=v}};"
        );
        let mut from = it.span.start;
        for member in &it.body.members {
            let key = member.id.static_name().as_str();
            // Later members may use this one by its bare name.
            if let Some(key) = key
                && is_identifier_name(key)
                && !is_reserved_keyword(key)
                && !matches!(key, "eval" | "arguments")
                && key != name
            {
                text += &format!("const {key}=");
            }
            // A name with a lone surrogate is not valid UTF-8, so its literal is copied from the source.
            let literal = key
                .map_or_else(|| member.id.span().source_text(self.program.source_text).into(), quote_string);
            text += &format!("__member({literal},");
            match &member.initializer {
                Some(value) => {
                    self.edits.replace(Span::new(from, value.span().start), std::mem::take(&mut text));
                    self.visit_expression(value);
                    from = value.span().end;
                }
                None => text += "__last+1",
            }
            text += ");";
        }
        self.edits.replace(Span::new(from, it.span.end), format!("{text}}})({name}||={{}});"));
    }

    pub(super) fn compile_namespace(&mut self, it: &TSNamespaceDeclaration<'a>) {
        let (inner_names, block) = innermost(it);
        let mut name = it.id.name.as_str();
        let (mut opening, mut closings) = (self.opening(&it.id), vec![format!("}})({name}||={{}});")]);
        for inner in inner_names {
            opening += &format!("(({inner})=>{{");
            closings.push(format!("}})({name}.{inner}||={{}})"));
            name = inner;
        }
        opening += &format!("const __exports={name};");
        self.edits.replace(Span::new(it.span.start, block.span.start + 1), opening);
        for statement in &block.body {
            self.visit_statement(statement);
            if let Statement::ExportDeclaration(export) = statement
                && !is_type_only(statement)
            {
                self.export_from_namespace(export);
            }
        }
        closings.reverse();
        self.edits.replace(Span::new(block.span.end - 1, block.span.end), closings.concat());
    }

    fn export_from_namespace(&mut self, export: &ExportDeclaration<'a>) {
        self.edits.replace(Span::new(export.span.start, export.declaration.span().start), ";");
        let mutable =
            matches!(&export.declaration, Declaration::VariableDeclaration(it) if !it.kind.is_const());
        for BindingIdentifier { name, .. } in declared_names(&export.declaration) {
            let accessors = format!("{{enumerable:true,get:()=>{name},set:__value=>{name}=__value}}");
            let text = if mutable {
                format!(";Object.defineProperty(__exports,\"{name}\",{accessors});")
            } else {
                format!(";__exports.{name}={name};")
            };
            self.edits.insert(export.span.end, EditOrder::After, text);
        }
    }
}
