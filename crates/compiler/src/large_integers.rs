//! Turns an integer literal that a double would round, such as an ID, into a BigInt.

use oxc::ast::ast::*;
use oxc::ast_visit::{Visit, walk};

use crate::edits::{Edits, quote_string};

const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
/// A double keeps this many significant digits.
const EXACT_DIGIT_COUNT: usize = 15;

pub(crate) fn preserve_large_integers(program: &Program<'_>, edits: &mut Edits) {
    let mut digit_runs = program.source_text.as_bytes().split(|byte| !byte.is_ascii_digit());
    if digit_runs.any(|digits| digits.len() > EXACT_DIGIT_COUNT) {
        LiteralConverter { edits }.visit_program(program);
    }
}

/// Returns the digits of a literal that must stay exact. A round number, all nines and an integer type's limit
/// are bounds rather than IDs, and are used with other numbers.
fn find_identifier_digits<'a>(literal: &'a NumericLiteral<'_>) -> Option<&'a str> {
    let digits = literal.raw.as_ref()?.as_str();
    let is_decimal = !digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_bound = digits.trim_end_matches('0').len() <= EXACT_DIGIT_COUNT / 2
        || digits.bytes().all(|byte| byte == b'9')
        || digits
            .parse::<u128>()
            .is_ok_and(|value| value.is_power_of_two() || value & value.wrapping_add(1) == 0);
    (is_decimal && literal.value > MAX_SAFE_INTEGER && !is_bound).then_some(digits)
}

struct LiteralConverter<'e> {
    edits: &'e mut Edits,
}

impl<'a> Visit<'a> for LiteralConverter<'_> {
    fn visit_numeric_literal(&mut self, literal: &NumericLiteral<'a>) {
        if let Some(digits) = find_identifier_digits(literal) {
            self.edits.replace(literal.span, format!("{digits}n"));
        }
    }

    fn visit_property_key(&mut self, key: &PropertyKey<'a>) {
        match key {
            PropertyKey::NumericLiteral(literal) if let Some(digits) = find_identifier_digits(literal) => {
                self.edits.replace(literal.span, quote_string(digits));
            }
            _ => walk::walk_property_key(self, key),
        }
    }

    /// A literal that is multiplied or divided is a constant of some formula, and stays a number.
    fn visit_binary_expression(&mut self, expression: &BinaryExpression<'a>) {
        use BinaryOperator::{Division, Multiplication, Remainder};
        let is_formula = matches!(expression.operator, Multiplication | Division | Remainder);
        for operand in [&expression.left, &expression.right] {
            if !(is_formula && operand.is_number_literal()) {
                self.visit_expression(operand);
            }
        }
    }
}
