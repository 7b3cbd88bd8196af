//! No source crashes or stalls the compiler, and large plain ones still compile.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{compiled, try_compile};

/// What comes first, what opens a level, what is innermost, and what closes a level.
const NESTINGS: &[[&str; 4]] = &[
    ["", "(", "1", ")"],
    ["", "[", "", "]"],
    ["", "{", "", "}"],
    ["x=", "{a:", "1", "}"],
    ["", "f(", "", ")"],
    ["", "`${", "1", "}`"],
    ["", "!", "1", ""],
    ["", "new ", "a", ""],
    ["", "await ", "a", ""],
    ["", "a=", "1", ""],
    ["", "a=>", "1", ""],
    ["", "a?b:", "1", ""],
    ["", "a?", "1", ":b"],
    ["", "a**", "1", ""],
    ["", "1+", "1", ""],
    ["a", "", "", ".b"],
    ["a", "", "", "()"],
    ["", "if(a);else ", ";", ""],
    ["", "do ", ";", "while(a);"],
    ["", "a:", ";", ""],
    ["x=", "class extends ", "A", "{}"],
    ["", "function f(){", "", "}"],
    ["let ", "[", "a", "]"],
    ["", "(a=", "1", ")"],
    ["let a:T;", "a<", "1", ""],
    ["let a:T;", "<T>", "a", ""],
    ["let a:T;", "a?(b):c=>", "1", ""],
    ["let a:", "A<", "B", ">"],
    ["let a:", "keyof ", "B", ""],
    ["let a:", "()=>", "B", ""],
    ["let a:", "A extends B?C:", "D", ""],
    ["let a:T;a", "", "", "!"],
    ["namespace a", ".a", "{}", ""],
];

fn nest([start, open, middle, close]: [&str; 4], depth: usize) -> String {
    format!("{start}{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn nesting_100_000_deep_is_refused() {
    for &nesting in NESTINGS {
        let error = try_compile(&nest(nesting, 100_000)).expect_err(nesting[1]);
        assert!(error.message.contains("nested too deeply"), "{nesting:?}: {error}");
    }
}

#[test]
fn a_slash_that_reads_two_ways_hides_nothing() {
    let payload = nest(["", "a as({[", "a", "]:b})=>c"], 60);
    for [before, after] in [
        ["{} /[//]/;", ""],
        ["if (a) /`/;", ""],
        ["a++ / (", ") / 1"],
        ["let a\n/'/;", ""],
        ["//\u{2028}", ""],
    ] {
        let error = try_compile(&format!("{before}{payload}{after}")).expect_err(before);
        assert!(error.message.contains("nested too deeply"), "{before}: {error}");
    }
}

#[test]
fn source_that_makes_the_parser_backtrack_exponentially_is_refused() {
    for nesting in [
        ["let a:T;", "a<{[", "a", "]:1}"],
        ["let a:T;", "a<(b=", "1", ")"],
        ["", "a as({[", "a", "]:b})=>c"],
        ["type T=", "(infer A extends ", "B", "?C:D)"],
    ] {
        let error = try_compile(&nest(nesting, 60)).expect_err(nesting[1]);
        assert!(error.message.contains("nested too deeply"), "{nesting:?}: {error}");
    }
}

#[test]
fn a_long_name_is_not_copied_for_each_use() {
    let long = "n".repeat(50_000);
    let names = (0..5000).map(|index| format!("a{index}")).collect::<Vec<_>>().join(",");
    for source in [
        format!("const {{ {names} }} = {long}"),
        format!("const name = '{long}'; {}", "require(name);".repeat(5000)),
        format!("namespace {long} {{ export let {names} }}"),
    ] {
        assert!(format!("{:?}", compiled(&source)).len() < 50 * source.len(), "{}", &source[..20]);
    }
}

#[test]
fn long_or_fairly_deep_source_compiles() {
    let brackets = "([{".repeat(30_000);
    for source in [
        format!("'{brackets}'; `{brackets}`; // {brackets}\n/* {brackets} */"),
        // A regex is the engine's to parse.
        format!("/{}/", nest(["", "(", "a", ")"], 100_000)),
        nest(["", "[", "", "]"], 1000),
        nest(["let a: T;", "a => ({ b: ", "1", " })"], 40),
        "f((a + b) / 2, g(c / d), 'm/s', `${(a) / b} / ${c}`); if (a) /['(]/.test(b)\n".repeat(2000),
        nest(["", "'a'+", "1", ""], 20_000),
        nest(["", "if(a){}else ", "{}", ""], 1000),
        format!("const rows: Row[] = [{}]", "{ id: 1, tags: ['a'] },".repeat(10_000)),
        "if (a < b) f<T>(({ c }) => ({ d: c as D }))\nvar e = a < b\n".repeat(2000),
    ] {
        assert_eq!(compiled(&source).program.main.lines().count(), source.split('\n').count() + 1);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(3000) })]

    #[test]
    fn any_text_gives_a_valid_program_with_the_same_lines_or_an_error_of_its_own(
        tokens in prop::collection::vec(prop::sample::select(&[
            "a", "é", "1", "'s'", "`", "${", "```", "#!", "\\", "/", "//", "/*", "*/", "\n", "\r\n", ";", ",", ".", "(", ")", "{", "}", "[", "]",
            "<", ">", "<T>", "=", "=>", "?", ":", "!", ": T", " as T", "let a", "f()", "if (a)", "else", "return", "async", "function", "class A",
            "enum E { A }", "type T = 1", "import a from 'a'", "export", "export default", "import.meta", "import(a)", "namespace N",
        ][..]), 0..7),
    ) {
        let source = tokens.join(" ");
        match try_compile(&source) {
            Ok(compiled) => {
                let main = &compiled.program.main;
                prop_assert_eq!(main.matches('\n').count(), source.matches('\n').count() + 1);
                let arena = oxc::allocator::Allocator::new();
                let parsed = oxc::parser::Parser::new(&arena, main, oxc::span::SourceType::cjs()).parse();
                prop_assert!(!parsed.diagnostics.has_errors(), "{main}");
            }
            Err(error) => prop_assert!(!error.message.contains("could not be compiled"), "{error}"),
        }
    }
}
