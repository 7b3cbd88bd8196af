use onemcp_protocol::step::Outcome;

use crate::harness::{Run, check_scripts};

#[tokio::test]
async fn a_value_keeps_its_content() {
    check_scripts(&[
        ("return 'a \"b\"'", "a \"b\""),
        ("return 'a😀'.slice(0, 2)", "a\u{FFFD}"),
        ("return async () => 1", "1"),
        ("return [1, 2].map(async (n) => ({ n: Promise.resolve(n) }))", r#"[{"n":1},{"n":2}]"#),
        ("return { a: new Promise((done) => setTimeout(done, 1100, 1)) }", r#"{"a":1}"#),
        ("return [2n ** 70n, new Set([1]), new Map([['a', 1]])]", r#"[1180591620717411303424,[1],{"a":1}]"#),
        ("return new Map([[1, 'a'], ['1', 'b']])", r#"[[1,"a"],["1","b"]]"#),
        ("return [new Map([[1, 2]]).keys(), (async () => 3)(), /a/g]", r#"[[1],3,"/a/g"]"#),
        (
            "return Object.assign(new TypeError('x'), { code: 1 })",
            r#"{"name":"TypeError","message":"x","code":1}"#,
        ),
        ("const a = { b: [] }; a.b.push(a); return [a, a.b.length]", r#"[{"b":["[Circular]"]},1]"#),
        ("const m = new Map(); m.set('m', m); return m", r#"{"m":"[Circular]"}"#),
        (
            "return [new Date(0), new Uint8Array(2), { type: 'image' }]",
            r#"["1970-01-01T00:00:00.000Z",[0,0],{"type":"image"}]"#,
        ),
        ("return [(async function* () { yield 1 })()]", "[[1]]"),
        ("return [new Blob(['ab'])]", r#"["Blob { size: 2…"#),
        ("return null", "null"),
    ])
    .await;
}

#[tokio::test]
async fn a_run_ends_when_its_work_does() {
    check_scripts(&[
        ("(async () => console.log((await s.echo({ a: 1 })).a))()", "1\n"),
        (
            "const out = []; [1, 2].forEach(async (n) => out.push((await s.echo({ n })).n)); return out",
            "[1,2]",
        ),
        ("(async () => { await s.fail() })(); return 1", "! ToolError: it failed"),
        ("const a = s.fail(), b = s.echo(); await b; return a.catch(() => 'caught')", "caught"),
        ("Promise.reject(new Error('lost')); await new Promise(() => {})", "! Error: lost"),
        (
            "await new Promise(() => {})",
            "! Error: the script is waiting for a promise that nothing can settle…",
        ),
        ("return setTimeout(() => console.log('late'), 1100)", "late\n"),
        ("setTimeout(() => console.log('late'), 5); return 1", "late\n1"),
        ("return Promise.race([s.echo(), new Promise((_, no) => setTimeout(no, 1e7))])", "{}"),
        ("setInterval(() => {}, 1); setTimeout(() => {}, 1e7).unref()", ""),
        ("let n = 0; await new Promise((done) => setInterval(() => ++n === 3 && done(), 1)); return n", "3"),
        ("setTimeout(() => { throw new RangeError('in a timer') })", "! RangeError: in a timer"),
        ("queueMicrotask(() => { throw { a: 1 } })", r#"! Uncaught {"a":1}"#),
        ("throw new Error('a', { cause: new TypeError('b') })", "! Error: a\nCaused by: TypeError: b"),
        ("try { await 0; process.exit(3) } catch { console.log('caught') } finally { for (;;); }", "exit 3"),
        ("process.exitCode = 2", "exit 2"),
        ("await 0; return Array.from({ length: 200000 }, (_, i) => ({ i })).length", "200000"),
    ])
    .await;
}

#[tokio::test]
async fn a_stack_starts_with_the_message_and_hides_the_engine() {
    let shown = |error: &str| format!("{error}; return e.stack.replace(/:\\d+:\\d+/g, '')");
    let stack = "TypeError: m\n    at <anonymous> (script.js)";
    check_scripts(&[
        (&shown("const e = new TypeError('m')"), stack),
        (&shown("const e = new TypeError('m'); Error.captureStackTrace(e)"), stack),
    ])
    .await;
}

#[tokio::test]
async fn timers_keep_their_order() {
    check_scripts(&[
        (
            "const log = (text) => () => process.stdout.write(text);
             setTimeout(log('f'), 30); setTimeout(() => setTimeout(log('e'), 10), 10);
             setTimeout(log('c'), 2); setTimeout(log('d'), 2); clearTimeout(+setTimeout(log('x'), 1));
             process.nextTick(log('b')); queueMicrotask(log('a'));
             for (const end = Date.now() + 40; Date.now() < end;);",
            "abcdef",
        ),
        (
            "const fired = [];
             for (let i = 0; i < 500; i++) { const ms = 1 + (i * 7) % 13; setTimeout(() => fired.push(ms * 1000 + i), ms) }
             await require('timers/promises').setTimeout(14);
             return fired.length + ' ' + fired.every((n, i) => !i || fired[i - 1] < n)",
            "500 true",
        ),
    ])
    .await;
}

#[tokio::test]
async fn randomness_follows_the_seed() {
    let draw = async |seed| {
        let mut run = Run::new("return [Math.random(), crypto.randomUUID()]");
        run.manifest.seed = [seed; 32];
        run.text().await
    };
    assert!(draw(1).await.starts_with("[0."));
    assert_eq!(draw(1).await, draw(1).await);
    assert_ne!(draw(1).await, draw(2).await);
}

#[tokio::test]
async fn the_invocation_reaches_the_script() {
    let mut run = Run::new("return [process.argv.slice(2), process.env, stdin, process.cwd()]");
    let invocation = &mut run.manifest.invocation;
    (invocation.args, invocation.stdin, invocation.cwd) = (vec!["a".into()], "in".into(), "/w".into());
    invocation.env.insert("K".into(), "v".into());
    assert_eq!(run.text().await, r#"[["a"],{"K":"v"},"in","/w"]"#);
}

#[tokio::test]
async fn modules_load_from_the_program_and_the_built_ins() {
    let mut run =
        Run::new("return [(await import('/lib/a.ts')).a, (await import('node:' + 'path')).basename('/x/y')]");
    let modules = [("/lib/a.ts", "export { b as a } from '../b.js'"), ("/b.js", "export const b = await 1")];
    run.manifest.program.modules = modules.map(|(path, source)| (path.into(), source.into())).into();
    assert_eq!(run.text().await, r#"[1,"y"]"#);
    check_scripts(&[
        ("require('node:net')", "! Error: Cannot find module 'node:net'. The built-in modules are: assert…"),
        ("await import('onemcp:engine')", "! Error: Cannot find module 'onemcp:engine'"),
    ])
    .await;
    let needs_library = |name: &&&str| ["stream", "stream/promises", "stream/web"].contains(name);
    let without_library: Vec<_> =
        onemcp_protocol::modules::BUILT_IN_MODULES.iter().filter(|name| !needs_library(name)).collect();
    let all = format!("return {:?}.every((name) => require(name))", without_library);
    check_scripts(&[(&all, "true")]).await;
}

#[tokio::test]
async fn media_in_the_value_becomes_blocks() {
    let image = r#"{"type":"image","data":"AA==","mimeType":"image/png"}"#;
    let outcome = async |value: String| Run::new(&format!("return {value}")).outcome().await.unwrap();
    let blocks = vec![image.to_owned()];
    assert_eq!(outcome(format!("[{image}]")).await, Outcome::Returned { text: None, blocks: blocks.clone() });
    let text = Some(r#"{"shot":"[image block 1: image/png]"}"#.into());
    assert_eq!(outcome(format!("{{ shot: {image} }}")).await, Outcome::Returned { text, blocks });
}
