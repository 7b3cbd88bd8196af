use onemcp_protocol::step::Halt;

use crate::harness::Run;

#[tokio::test]
async fn a_layer_is_evaluated_once_and_keeps_nothing_from_a_run() {
    let layer = "__onemcp.define('p', { runs: [], big: new Uint8Array(3e6).fill(7), at: Date.now() }, false)";
    let script =
        "const p = __onemcp.import('p'); p.default.runs.push(1); return [p.runs, p.big[2e6]++, p.at]";
    let first = Run::new(script).layer(layer).text().await;
    assert!(first.starts_with("[[1],7,"), "{first}");
    // With no source to evaluate, only the image can serve.
    let mut again = Run::new(script).layer(layer);
    again.layers.clear();
    assert_eq!(again.text().await, first);
    assert_eq!(again.text().await, first);
    assert!(Run::new(script).text().await.starts_with("! Error: Cannot find module 'p'"));
    assert_eq!(Run::new(script).layer(layer).memory(1).outcome().await, Err(Halt::Memory));
}

#[tokio::test]
async fn a_layer_that_throws_fails_each_run_with_its_message() {
    for _ in 0..2 {
        assert_eq!(Run::new("return 1").layer("throw new TypeError('bad')").text().await, "! TypeError: bad");
    }
}

#[tokio::test]
async fn a_layer_must_match_its_digest() {
    let mut run = Run::new("return 1").layer("'signed'");
    run.layers[0].1 = String::from("'swapped'").into();
    assert!(matches!(run.outcome().await, Err(Halt::Fault(message)) if message.contains("does not match")));
}
