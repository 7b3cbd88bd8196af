//! The TypeScript in a class: modifiers, members without bodies and parameter properties.

use oxc::ast::ast::*;
use oxc::span::{GetSpan, Span};

use super::Eraser;
use crate::edits::EditOrder;

impl Eraser<'_, '_> {
    pub(super) fn erase_class_head(&mut self, class: &Class<'_>) {
        if class.r#abstract {
            self.blank_token(class.span.start, "abstract");
        }
        if let Some(last) = class.implements.last() {
            let before = [
                class.id.as_ref().map(GetSpan::span),
                class.type_parameters.as_deref().map(GetSpan::span),
                class.heritage_expression().map(GetSpan::span),
                class.heritage_type_arguments().map(GetSpan::span),
            ];
            let from = before.into_iter().flatten().last().map_or(class.span.start, |span| span.end);
            self.edits.blank(Span::new(self.find(from, "implements").start, last.span.end));
        }
    }

    /// Erases the modifiers and markers around a member's name. Returns false if the whole member was erased.
    pub(super) fn erase_class_member(&mut self, member: &ClassElement<'_>) -> bool {
        let (readonly, overrides, optional, definite) = match member {
            ClassElement::MethodDefinition(method) if method.value.body.is_some() => {
                self.emit_parameter_properties(&method.value);
                (false, method.r#override, method.optional, false)
            }
            ClassElement::PropertyDefinition(field) if !field.declare && !member.is_abstract() => {
                (field.readonly, field.r#override, field.optional, field.definite)
            }
            ClassElement::StaticBlock(_) | ClassElement::AccessorProperty(_) => return true,
            _ => {
                self.edits.replace(member.span(), ";");
                return false;
            }
        };
        let start = member.span().start;
        let access = member.accessibility().map(TSAccessibility::as_str);
        for modifier in
            [access, readonly.then_some("readonly"), overrides.then_some("override")].into_iter().flatten()
        {
            let span = self.find(start, modifier);
            // The modifier may be the only separator between `[key]` or `*method` and the previous field.
            self.edits.replace(span, if span.start == start { ";" } else { "" });
        }
        if let Some(key) = member.property_key().filter(|_| optional || definite) {
            self.blank_token(key.span().end, if optional { "?" } else { "!" });
        }
        true
    }

    fn emit_parameter_properties(&mut self, constructor: &Function<'_>) {
        let properties = constructor.params.items.iter().filter(|parameter| parameter.has_modifier());
        let names = properties.filter_map(|parameter| parameter.pattern.get_identifier_name());
        let assignments: String = names.map(|name| format!(";this.{name}={name};")).collect();
        let Some(body) = constructor.body.as_ref().filter(|_| !assignments.is_empty()) else { return };
        let calls_super = |statement: &&Statement<'_>| matches!(statement, Statement::ExpressionStatement(it) if it.expression.is_super_call_expression());
        let at = body.statements.iter().find(calls_super).map_or(body.span.start + 1, |call| call.span().end);
        self.edits.insert(at, EditOrder::After, assignments);
    }
}
