//! References, packages, paths, errors and positions.

use onemcp_compiler::{Compiled, Member, Reference};

use crate::{compile_with, compiled, try_compile};

fn references(compiled: &Compiled) -> String {
    let show = |it: &Reference| {
        let member = |member: &Member| match member {
            Member::Named(name) => format!(".{name}"),
            Member::Dynamic => "[?]".into(),
        };
        let marks = [(it.called, "()"), (it.type_of, ":typeof"), (it.assigned, "=")];
        let marks: String = marks.iter().filter(|(set, _)| *set).map(|(_, mark)| *mark).collect();
        format!("{}{}{marks}", it.root, it.members.iter().map(member).collect::<String>())
    };
    compiled.references.iter().map(show).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_use_of_a_global_is_recorded() {
    for (source, expected) in [
        ("await github.getMe().then(f)", "github.getMe() f"),
        ("tools['a'].b.raw()", "tools.a.b.raw()"),
        ("tools[`a`][x]()", "tools.a[?]() x"),
        ("a.b.c.d.e()", "a.b.c.d"),
        ("globalThis.github.x(); globalThis.tools.a.b.raw()", "github.x() tools.a.b.raw()"),
        ("const { a, 'b-c': b } = github", "github.a github.b-c"),
        ("const { github: { a }, ...rest } = tools", "tools.github.a tools[?]"),
        ("const gh = github; f({ linear })", "github f() linear"),
        ("if (typeof github != 'undefined') total = 1", "github:typeof total="),
        ("for (key in {}); [x] = []; y++", "key= x= y="),
        ("github?.a?.(); (github as any).b!<T>()", "github.a() github.b()"),
        ("function f(github) { github.a() } f(); { let linear; linear.b }", ""),
        ("declare const github: Server; let x: typeof linear; github.a()", "github.a()"),
        ("interface github {}; class A implements B {}; github.a()", "github.a()"),
        ("const files = await files.list(); files.length", "files.list()"),
        ("const walk = () => walk(), o = { f() { o.f() } }; 1", ""),
        ("enum E { A, B = A + 1 }", ""),
    ] {
        assert_eq!(references(&compiled(source)), expected, "{source}");
    }
}

#[test]
fn ways_around_naming_a_global_are_noted() {
    for source in
        ["eval('1')", "new Function('')", "globalThis[x]", "f(globalThis)", "const { ...all } = globalThis"]
    {
        assert!(compiled(source).dynamic_globals, "{source}");
    }
    for source in ["globalThis['a']", "typeof window", "Function.prototype", "const self = {}; self[x]"] {
        assert!(!compiled(source).dynamic_globals, "{source}");
    }
}

#[test]
fn modules_add_to_what_the_script_uses() {
    let module = "import dayjs from 'dayjs';\nexport const f = () => fetch(github.url(`/local/${1}`))";
    let script = "import { f } from './lib'; import fs from 'node:fs'; import type { T } from 'a'; import { U } from 'b';
        let u: U; require('lodash/fp'); import('@s/p'); require('path'); f('/mnt/x', 'a/b')";
    let compiled = compile_with(script, &[("/out/lib.ts", module)], 1000).unwrap();
    assert_eq!(Vec::from_iter(&compiled.packages), ["@s/p", "dayjs", "require:lodash/fp"]);
    assert_eq!(compiled.paths, ["/mnt/x", "/local/"]);
    assert_eq!(references(&compiled), "fetch() github.url()");
    assert_eq!(
        (compiled.references[1].module.as_deref(), compiled.references[1].line),
        (Some("/out/lib.ts"), 2)
    );
    assert!(compiled.uses_fetch);
}

#[test]
fn a_syntax_error_shows_its_line() {
    let error = try_compile("```ts\nconst é: number = 1;\nconst ü = (1 +;\n```").unwrap_err();
    assert_eq!(
        error.to_string(),
        "SyntaxError: Unexpected token\n    at script.js:3:15\n3 | const ü = (1 +;\n  |               ^"
    );

    let error = try_compile("let a;\nlet a;").unwrap_err();
    assert!(error.message.contains("`a` has already been declared"), "{error}");
    assert_eq!(error.location.unwrap().line, 2);

    let at =
        try_compile(&format!("{} ) {}", "a;".repeat(5000), "b;".repeat(5000))).unwrap_err().location.unwrap();
    assert!(at.column == 10_002 && at.text.len() < 200 && at.text.contains(" ) "), "{at:?}");
}

#[test]
fn source_that_cannot_work_says_why() {
    let files = [
        ("/out/a.ts", "export const one = 1"),
        ("/out/bad.ts", "\nlet = ;"),
        ("/out/bad.json", "{\n\"a\": }"),
    ];
    for (source, expected) in [
        ("import { two } from './a.ts'; two", "/out/a.ts has no export named two. It exports one."),
        ("import './none'", "Cannot find the module /out/none."),
        ("import '../secret/key.json'", "PolicyError: Cannot import /secret/key.json: not readable"),
        ("import 'https://example.com/a.js'", "A URL cannot be imported."),
        ("import './bad.ts'", "at /out/bad.ts:2:"),
        ("import './bad.json'", "at /out/bad.json:2:6"),
        ("1;\n/(/", "at script.js:2:1"),
        ("{ a: 1, b: 2 }", "write `return { … }`"),
        ("@sealed class A {}", "Decorators are not supported."),
    ] {
        let error = compile_with(source, &files, 1000).unwrap_err().to_string();
        assert!(error.contains(expected), "{source}: {error}");
    }
}

#[test]
fn modules_count_against_the_size_limit_once_each() {
    let (script, files) = ("import './a.js'; import '/out/./a'", [("/out/a.js", "import './a.js'")]);
    let size = (script.len() + files[0].1.len()) as u64;
    assert_eq!(compile_with(script, &files, size).unwrap().program.modules.len(), 1);
    assert!(compile_with(script, &files, size - 1).unwrap_err().message.contains("policy.limits.codeBytes"));
}

#[test]
fn a_stack_is_rewritten_to_the_source_as_sent() {
    let source = "import { f } from './a.ts'; const é: string = one();\nenum E { A }; two(f);\nthree()";
    let compiled =
        compile_with(source, &[("/out/a.ts", "import 'fs'; export const f = () => four()")], 1000).unwrap();
    let position = |code: &str, name: &str| {
        let (line, text) = code.lines().enumerate().find(|(_, text)| text.contains(name)).unwrap();
        format!("{}:{}", line + 1, text.find(name).unwrap() + 1)
    };
    let [one, two, three] = ["one", "two", "three"].map(|name| position(&compiled.program.main, name));
    assert_eq!(three, "3:1");
    let four = position(&compiled.program.modules["/out/a.ts"], "four");
    let located = compiled.locate(&format!(
        "    at call (host.js:9:9)\n    at f (/out/a.ts:{four})\n    at map (native)\n    \
         at <anonymous> (script.js:{one})\n    at script.js:{two}\n    at g (script.js:{three})\n"
    ));
    assert_eq!(
        located.stack,
        "    at f (/out/a.ts:1:37)\n    at script.js:1:47\n    at script.js:2:15\n    at g (script.js:3:1)"
    );
    assert_eq!(located.location.unwrap().text, "import 'fs'; export const f = () => four()");
}
