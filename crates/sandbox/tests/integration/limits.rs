use std::sync::Arc;
use std::time::Duration;

use onemcp_protocol::step::{Halt, Outcome};
use onemcp_sandbox::Sandbox;
use onemcp_system::memory::{MemoryBudget, PROCESS_BUDGET};
use tokio::sync::Barrier;
use tokio::task::JoinSet;

use crate::harness::{Run, check_scripts};

fn returned(text: &str) -> Result<Outcome, Halt> {
    Ok(Outcome::Returned { text: Some(text.into()), blocks: Vec::new() })
}

#[tokio::test]
async fn running_out_of_memory_cannot_be_caught() {
    for body in [
        "const a = []; for (;;) a.push({ a: [a.length] })",
        "new ArrayBuffer(2 ** 31 - 1)",
        "'x'.repeat(1e8)",
    ] {
        let run = Run::new(&format!("try {{ {body} }} catch {{ return 'caught' }}")).memory(16);
        assert_eq!(run.outcome().await, Err(Halt::Memory), "{body}");
    }
}

#[tokio::test]
async fn a_string_that_doubles_for_ever_runs_out_of_memory() {
    assert_eq!(Run::new("for (let s = 'x';;) s += s").outcome().await, Err(Halt::Memory));
}

#[tokio::test]
async fn garbage_cycles_do_not_use_up_the_limit() {
    let script = "const text = JSON.stringify(Array(5000).fill({ a: 1 }));
                  for (let i = 0; i < 100; i++) { const a = JSON.parse(text); a.push(a) } return 1";
    assert_eq!(Run::new(script).memory(16).outcome().await, returned("1"));
}

#[tokio::test]
async fn total_memory_is_limited_and_released() {
    static BUDGET: MemoryBudget = MemoryBudget::new(16);
    let sandbox = Sandbox::new(2, &BUDGET).unwrap();
    let large = Run::new("return new ArrayBuffer(2e7).byteLength");
    assert_eq!(large.run_in(&sandbox).await, Err(Halt::TotalMemory));
    assert_eq!(
        Run::new("return new ArrayBuffer(1e7).byteLength").run_in(&sandbox).await,
        returned("10000000")
    );
    assert_eq!(sandbox.memory_in_use(), 0);
}

#[tokio::test]
async fn deep_recursion_works_and_runaway_recursion_throws() {
    let caught = |body: &str| format!("try {{ {body} }} catch (error) {{ return error.name }}");
    check_scripts(&[
        ("const f = (n) => (n ? 1 + f(n - 1) : 0); return f(9000)", "9000"),
        ("const f = (n) => (n ? 1 + [n - 1].map(f)[0] : 0); return f(2500)", "2500"),
        (&caught("const f = () => f(); f()"), "RangeError"),
        (&caught("const f = async () => await f(); await f()"), "RangeError"),
        (&caught("const o = { get a() { return this.a } }; o.a"), "RangeError"),
        (&caught("const o = { toJSON: () => JSON.stringify([o]) }; JSON.stringify(o)"), "RangeError"),
        (&caught("let a = []; for (let i = 0; i < 1e5; i++) a = [a]; JSON.stringify(a)"), "RangeError"),
        (&caught("const a = []; a.push(a); a.flat(Infinity)"), "RangeError"),
    ])
    .await;
    // QuickJS's parsers can fill the host's stack before their own.
    for body in ["JSON.parse('['.repeat(1e6))", "eval('('.repeat(1e5))"] {
        let end = Run::new(&caught(body)).text().await;
        assert!(end == "RangeError" || end == "halt Stack", "{body}: {end}");
    }
}

#[tokio::test]
async fn the_host_can_halt_a_flood_of_output() {
    assert_eq!(
        Run::new("for (;;) try { console.log('x'.repeat(999)) } catch {}").outcome().await,
        Err(Halt::Output)
    );
}

/// The sandbox has one slot, so the last run starts only if the others were stopped.
#[tokio::test]
async fn dropping_a_run_stops_it() {
    let sandbox = Sandbox::new(1, &PROCESS_BUDGET).unwrap();
    for body in [
        "for (;;);",
        "/(a+)+$/.test('a'.repeat(50) + '!')",
        "for (;;) await 0",
        "for (;;) await new Promise(setImmediate)",
    ] {
        let run = Run::new(body);
        assert!(
            tokio::time::timeout(Duration::from_millis(50), run.run_in(&sandbox)).await.is_err(),
            "{body}"
        );
    }
    assert_eq!(Run::new("return 1").run_in(&sandbox).await, returned("1"));
}

#[tokio::test]
async fn a_long_run_finishes_beside_spinning_ones_on_one_thread() {
    let mut spinners = JoinSet::new();
    for _ in 0..8 {
        spinners.spawn(async { Run::new("for (;;);").outcome().await });
    }
    check_scripts(&[("let n = 0; while (n < 1e6) n++; return n", "1000000")]).await;
    assert!(spinners.try_join_next().is_none());
}

#[tokio::test]
async fn a_thousand_runs_wait_at_once() {
    let (barrier, mut runs) = (Arc::new(Barrier::new(1000)), JoinSet::new());
    for index in 0..1000 {
        let run = Run { barrier: barrier.clone(), ..Run::new(&format!("await s.wait(); return {index}")) };
        runs.spawn(async move { assert_eq!(run.outcome().await, returned(&index.to_string())) });
    }
    runs.join_all().await;
}

#[tokio::test]
async fn nothing_is_left_for_the_next_run_in_the_same_slot() {
    let sandbox = Sandbox::new(1, &PROCESS_BUDGET).unwrap();
    for work in ["0", "for (const end = Date.now() + 20; Date.now() < end;) new Uint8Array(1e6).fill(1)", "0"]
    {
        let run = Run::new(&format!("const seen = typeof Object.mark; Object.mark = 1; {work}; return seen"));
        assert_eq!(run.run_in(&sandbox).await, returned("undefined"));
    }
}
