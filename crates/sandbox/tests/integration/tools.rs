use std::sync::Arc;

use onemcp_protocol::step::{Call, Outcome};
use tokio::sync::Barrier;

use crate::harness::{Run, check_scripts};

#[tokio::test]
async fn every_spelling_reaches_the_broker() {
    let run = Run::new(
        "await s.a(); await tools['my-server']['b-c'].raw({ n: 1 }); await tools.d(); await tools.other.e(); await s",
    );
    run.text().await;
    let call = |server: &str, tool: &str, arguments: &str, raw| Call::Tool {
        server: server.into(),
        tool: tool.into(),
        arguments: arguments.into(),
        raw,
    };
    let expected = [
        call("my-server", "a", "{}", false),
        call("my-server", "b-c", r#"{"n":1}"#, true),
        call("tools", "d", "{}", false),
        call("other", "e", "{}", false),
    ];
    assert_eq!(*run.calls.lock().unwrap(), expected);
}

#[tokio::test]
async fn calls_carry_values_and_errors() {
    check_scripts(&[
        ("return [Object.keys(s), Object.keys(tools), 'echo' in s]", r#"[["echo"],["my-server"],true]"#),
        (
            r#"const { id } = await s.json({ text: '{"id": 9007199254740993}' });
               return [typeof id, await s.echo({ id }), JSON.stringify([id]), JSON.stringify({ id }, ['id'])]"#,
            r#"["bigint",{"id":9007199254740993},"[9007199254740993]","{\"id\":9007199254740993}"]"#,
        ),
        ("return s.json({ text: '[not JSON' })", "[not JSON"),
        ("return s.echo({ ids: new Set([1]) })", r#"{"ids":[1]}"#),
        ("return s.echo({ user: s.echo() })", r#"! TypeError: "user" is a promise. Put await before it."#),
        (
            "try { await s.fail() } catch (e) { return [e instanceof ToolError, e.server, e.tool, e.content] }",
            r#"[true,"my-server","fail",[]]"#,
        ),
        ("return s.hang({}, { signal: AbortSignal.timeout(1) }).catch((e) => e.name)", "TimeoutError"),
    ])
    .await;
}

#[tokio::test]
async fn a_failed_call_points_at_the_line_that_made_it() {
    let Ok(Outcome::Threw { stack, .. }) = Run::new("\n\nawait s.fail()").outcome().await else {
        panic!("it ran")
    };
    assert!(stack.starts_with("    at <anonymous> (script.js:3:") && stack.lines().count() == 1, "{stack}");
}

#[tokio::test]
async fn calls_wait_side_by_side() {
    let mut run = Run::new("return (await Promise.all(Array.from({ length: 10 }, () => s.wait()))).length");
    run.barrier = Arc::new(Barrier::new(10));
    assert_eq!(run.text().await, "10");
}
