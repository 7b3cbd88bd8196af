//! Changes are atomic across crashes, processes and observers.

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all, pending};
use onemcp_protocol::policy::Policy;
use onemcp_vfs::{Change, FsError, Observer, Result, SessionFiles, VPath, Vfs};
use serde_json::json;
use tokio::sync::Notify;

use crate::fixture::*;

const STATE_V1: &str = include_str!("../../../../tests/fixtures/formats/files.v1.state");

/// Creates the directory of a process that was killed after the steps in `STATE_V1`.
fn create_interrupted_session(state: &str) -> Fixture {
    let fixture = Fixture::new();
    let files = [
        ("files.state", state),
        ("files/log.txt", "onetw"),
        ("files/a.txt", "new"),
        ("tmp/0", "whole"),
        ("files/out/b", ""),
    ];
    for (name, content) in files {
        fixture.write_host_file(&format!("session/{name}"), content);
    }
    fixture
}

#[tokio::test]
async fn a_change_that_never_committed_is_undone() {
    let mut fixture = create_interrupted_session(&format!("{STATE_V1}[1700000000000000,{{\"mo"));
    assert_eq!(fixture.files.list().await.unwrap(), [("/a.txt".into(), 5), ("/log.txt".into(), 3)]);
    assert_eq!(fixture.expect_ok(stat("/log.txt")).await["mtimeMs"], 1_699_999_999_000_u64);
    fixture.set_rules(json!({ "limits": { "sessionBytes": 9 } }));
    fixture.expect_ok(append("/a.txt", "!")).await;
    fixture.expect_error(append("/a.txt", "!"), "ENOSPC").await;
}

#[tokio::test]
async fn a_committed_change_is_kept() {
    let fixture = create_interrupted_session(&STATE_V1.replacen("1700000000000000", "1700000000000009", 1));
    assert_eq!(fixture.expect_ok(read("/a.txt")).await, "new");
    assert!(!fixture.path("session/tmp/0").exists());
}

#[tokio::test]
async fn a_later_format_is_left_alone() {
    let fixture = create_interrupted_session(&STATE_V1.replacen("\"version\":1", "\"version\":2", 1));
    fixture.expect_error(write("/a.txt", ""), "EIO").await;
    assert_eq!(fixture.read_host_file("session/files/a.txt"), "new");
}

#[tokio::test(flavor = "multi_thread")]
async fn users_that_share_only_the_directory_share_its_lock_and_its_quota() {
    let fixture = Fixture::new();
    let users = (0..4).map(|_| {
        let files = SessionFiles::new(fixture.path("session"));
        let policy =
            Policy::new(serde_json::from_value(json!({ "limits": { "sessionBytes": 150 } })).unwrap());
        tokio::spawn(async move {
            let (vfs, mut written) = (
                Vfs {
                    files: &files,
                    policy: &policy,
                    cwd: "/",
                    tools: Arc::new(()),
                    versions: Default::default(),
                    routines: None,
                },
                0,
            );
            for _ in 0..50 {
                written += usize::from(vfs.apply(append("/log", "x")).await.is_ok());
            }
            written
        })
    });
    assert_eq!(join_all(users).await.into_iter().map(|written| written.unwrap()).sum::<usize>(), 150);
    assert_eq!(fixture.read_host_file("session/files/log").len(), 150);
}

/// Rejects a change to `/refused`, and never completes one to `/stuck`.
#[derive(Default)]
struct Recorder {
    seen: Mutex<Vec<Change>>,
    stuck: Notify,
}

impl Observer for Recorder {
    fn changed(&self, changes: Vec<Change>) -> BoxFuture<'_, Result<()>> {
        async move {
            match &changes[0] {
                Change::Renamed { to, .. } if to.as_str() == "/refused" => {
                    return Err(FsError::Again.error_at(to, ""));
                }
                Change::Renamed { to, .. } if to.as_str() == "/stuck" => {
                    self.stuck.notify_one();
                    pending().await
                }
                _ => self.seen.lock().unwrap().extend(changes),
            }
            Ok(())
        }
        .boxed()
    }
}

#[tokio::test]
async fn only_what_the_observer_accepted_is_kept() {
    let (mut fixture, recorder) = (Fixture::new(), Arc::new(Recorder::default()));
    fixture.files = SessionFiles::observed(fixture.path("session"), recorder.clone());
    for request in [
        write("/a", "1"),
        append("/a", "2"),
        mkdir("/d"),
        mkdir("/d"),
        rename("/a", "/b"),
        remove("/d", false),
    ] {
        fixture.expect_ok(request).await;
    }
    let path = |path| VPath::resolve("/", path).unwrap();
    let expected = [
        Change::Written { path: path("/a"), content: "1".into() },
        Change::Written { path: path("/a"), content: "12".into() },
        Change::Directory { path: path("/d") },
        Change::Renamed { from: path("/a"), to: path("/b") },
        Change::Removed { path: path("/d") },
    ];
    assert_eq!(*recorder.seen.lock().unwrap(), expected);
    fixture.expect_error(rename("/b", "/refused"), "EAGAIN").await;
    tokio::select! {
        _ = fixture.expect_ok(rename("/b", "/stuck")) => unreachable!(),
        () = recorder.stuck.notified() => {}
    }
    assert_eq!(fixture.files.list().await.unwrap(), [("/b".into(), 2)]);
}
