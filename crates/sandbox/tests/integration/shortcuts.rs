//! Compares the engine's optimized built-ins with QuickJS's.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::{Run, check_scripts};

fn pattern() -> impl Strategy<Value = String> {
    let atom = r"[abAks1 é😀.]|\\[dwsWS]|\[\^?[ab1K]-[kzé]\]";
    let repeat = r"|||[*+?]\??|\+|\{2\}|\{0,2\}";
    let leaf =
        prop_oneof![5 => (atom, repeat).prop_map(|(atom, repeat)| atom + &repeat), 1 => r"\^|\$|\\[bB1]"];
    leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            (prop::collection::vec(inner.clone(), 2..4), r"||\|")
                .prop_map(|(parts, between)| parts.join(&between)),
            (r"|\?:|\?[=!]|\?<[=!]", inner, repeat)
                .prop_map(|(kind, inner, repeat)| format!("({kind}{inner}){repeat}")),
        ]
    })
}

/// A sticky pattern bypasses the optimization, so matching one at each position gives the reference result.
#[tokio::test]
async fn a_search_finds_the_first_position_that_matches() {
    let case = (pattern(), "i?m?u?", "[abAB1kKs \n\u{212A}ſé😀]{5,12}|[abAB1kKs \né]{5,12}");
    let mut runner = TestRunner::deterministic();
    let cases: Vec<_> = (0..6000).map(|_| case.new_tree(&mut runner).unwrap().current()).collect();
    let mut run = Run::new(
        "const wrong = [], seen = { hit: 0, miss: 0 }, show = (match) => JSON.stringify(match && [match.index, ...match]);
         for (const [source, flags, text] of JSON.parse(stdin)) {
           let sticky, expected = null;
           try { sticky = new RegExp(source, flags + 'y') } catch { continue }
           for (let at = 0; !expected && at <= text.length; at++) { sticky.lastIndex = at; expected = sticky.exec(text) }
           seen[expected ? 'hit' : 'miss']++;
           const searching = new RegExp(source, flags);
           if (show(searching.exec(text)) !== show(expected) || searching.test(text) !== !!expected) wrong.push([source, flags, text]);
         }
         return [seen.hit > 1000, seen.miss > 500, wrong.slice(0, 3)]",
    );
    run.manifest.invocation.stdin = serde_json::to_string(&cases).unwrap();
    assert_eq!(run.text().await, "[true,true,[]]");
}

#[tokio::test]
async fn strings_and_remainders_are_unchanged() {
    check_scripts(&[
        (r"return ['a,,é,\ud83d,😀,'.split(','), ''.split(','), 'a,b'.split(',', 1), 'aéb'.split('é'), 'ab'.split('')]", r#"[["a","","é","\ud83d","😀",""],[""],["a"],["a","b"],["a","b"]]"#),
        ("return ['aZ@[`{'.toUpperCase(), 'aZ@[`{'.toLowerCase(), 'aß'.toUpperCase(), String.prototype.toUpperCase.call(true)]", r#"["AZ@[`{","az@[`{","ASS","TRUE"]"#),
        ("String.prototype.split.call(null, ',')", "! TypeError…"),
        ("return 'id 12, id 345 and 6'.replace(/\\d+/g, '<$&>')", "id <12>, id <345> and <6>"),
        ("return [2 ** 53 % 10, 2 ** 63 % 10, 1e10 % 0.75, -1e10 % 7, Object.is(-1e10 % 5, -0), String(1e10 % 0)]", r#"[2,8,0.25,-4,true,"NaN"]"#),
    ])
    .await;
}
