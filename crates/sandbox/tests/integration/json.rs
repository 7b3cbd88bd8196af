//! Compares the engine's JSON implementation with QuickJS's, which a reviver or a replacer selects.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::{Run, check_scripts};

/// Few keys, so that shapes repeat, branch and hold duplicates.
fn text() -> impl Strategy<Value = String> {
    let string = r#""([a-c é😀힣]|\\["\\/bfnrt]|\\u(00[0-9a-e]{2}|d83d|DE00)){0,20}""#;
    let number = r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,18})?([eE][+-]?[0-9]{1,3})?";
    let key = r#""(a|b|ab|0|1|é|Ã©|__proto__|\\u0061|)""#;
    prop_oneof![string, number, "true|false|null"].prop_recursive(4, 60, 8, move |inner| {
        let member = (key, inner.clone()).prop_map(|(key, value)| format!("{key} :{value}"));
        prop_oneof![
            prop::collection::vec(inner, 0..5)
                .prop_map(|items| format!("[{0},\n{0}]", items.join(", ")).replace("[,\n]", "[ ]")),
            prop::collection::vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

#[tokio::test]
async fn both_implementations_agree_on_valid_and_corrupted_text() {
    let mut runner = TestRunner::deterministic();
    let corruption = (text(), any::<prop::sample::Index>(), r#"[\]\[{}",:\\.e0\x01 -]?"#);
    let mut texts = Vec::new();
    for _ in 0..1500 {
        let (valid, index, insertion) = corruption.new_tree(&mut runner).unwrap().current();
        let mut corrupted = valid.clone();
        let index = corrupted.floor_char_boundary(index.index(corrupted.len()));
        corrupted.remove(index);
        corrupted.insert_str(index, &insertion);
        texts.extend([valid, corrupted]);
    }
    let mut run = Run::new(
        "const same = (_, value) => value;
         // QuickJS gives a reviver no source text for a duplicate key, so large integers are compared as doubles.
         const normalize = (_, value) => Object.is(value, -0) ? 'minus zero' : typeof value === 'bigint' ? Number(String(value)) : value;
         const attempt = (read) => { try { return JSON.stringify(read(), normalize) } catch (error) { return String(error) } };
         const all = JSON.parse(stdin), wrong = [];
         let parsed = 0;
         for (const text of all) {
           const result = attempt(() => JSON.parse(text));
           if (result !== attempt(() => JSON.parse(text, same))) wrong.push(text);
           if (result.startsWith('SyntaxError')) continue;
           const value = JSON.parse(text), gap = parsed++ % 3;
           if (JSON.stringify(value, null, gap) !== JSON.stringify(value, same, gap)) wrong.push(text);
         }
         return [parsed >= all.length / 2, parsed < all.length, wrong.slice(0, 3)]",
    );
    run.manifest.invocation.stdin = serde_json::to_string(&texts).unwrap();
    assert_eq!(run.text().await, "[true,true,[]]");
}

#[tokio::test]
async fn objects_that_share_a_shape_change_separately() {
    check_scripts(&[(
        r#"const [a, b, c] = JSON.parse('[{"x":1,"y":2,"z":3},{"x":4,"y":5,"z":6},{"x":7,"y":8,"z":9}]');
           delete a.x; for (const key of 'pqrs') b[key] = 0; Object.freeze(c); b.y++; return [a, b, c]"#,
        r#"[{"y":2,"z":3},{"x":4,"y":6,"z":6,"p":0,"q":0,"r":0,"s":0},{"x":7,"y":8,"z":9}]"#,
    )])
    .await;
}

#[tokio::test]
async fn stringify_follows_the_standard() {
    check_scripts(&[
        (
            "return JSON.stringify([undefined, () => 1, NaN, -0, new Number(1), new String('a'), Object(false), new Map(),
               { a: undefined, b: Symbol(), [Symbol()]: 1 }, { k: { toJSON: (key) => key } }, new Proxy([1], {}), JSON.rawJSON('1e1'),
               new (class { a = 1 })(), Object.create(null), [,]])",
            r#"[null,null,null,0,1,"a",false,{},{},{"k":"k"},[1],1e1,{"a":1},{},[null]]"#,
        ),
        ("return typeof JSON.stringify(undefined)", "undefined"),
        ("return JSON.stringify({ a: [], b: { c: undefined } }, null, '\\t')", "{\n\t\"a\": [],\n\t\"b\": {}\n}"),
        ("const a = []; a.push(a); JSON.stringify(a)", "! TypeError: Converting circular structure to JSON"),
        ("return JSON.stringify([1n, 2n], (_, v) => (v === 1n ? 'one' : v))", r#"["one",2]"#),
    ])
    .await;
}
