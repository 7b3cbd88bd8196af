//! What each request means, and the policy and quotas around it.

use std::cell::RefCell;

use onemcp_protocol::files::{FileRequest, WriteMode};
use onemcp_protocol::step::Halt;
use onemcp_vfs::{Continuation, needs_browser};
use serde_json::json;

use crate::fixture::*;

#[tokio::test]
async fn a_session_has_no_directory_until_it_is_written_to() {
    let fixture = Fixture::new();
    assert_eq!(fixture.list_names("/", false).await, ["tools"]);
    fixture.expect_error(read("/a"), "ENOENT").await;
    assert!(fixture.files.is_empty() && !fixture.path("session").exists());
    fixture.expect_ok(write("out/../out/a.txt", "one")).await;
    assert_eq!(fixture.read_host_file("session/files/out/a.txt"), "one");
    assert!(!fixture.files.is_empty());
    assert_eq!(fixture.files.list().await.unwrap(), [("/out/a.txt".into(), 3)]);
}

#[tokio::test]
async fn failures_carry_nodes_codes() {
    let fixture = Fixture::new();
    fixture.write_files(&[("/d/a", "1"), ("/e/b", "2")]).await;
    let cases = [
        (read("/d"), "EISDIR"),
        (write("/d", ""), "EISDIR"),
        (write("/", ""), "EISDIR"),
        (write("/d/a/x/y", ""), "ENOTDIR"),
        (put("/d/a", "", WriteMode::Create), "EEXIST"),
        (mkdir("/d/a"), "EEXIST"),
        (list("/d/a", false), "ENOTDIR"),
        (remove("/d", false), "ENOTEMPTY"),
        (remove("/x", true), "ENOENT"),
        (remove("/", true), "EBUSY"),
        (rename("/d", "/e"), "ENOTEMPTY"),
        (rename("/d", "/d/in"), "EINVAL"),
        (rename("/d/a", "/e"), "EISDIR"),
        (rename("/d", "/e/b"), "ENOTDIR"),
        (rename("/d/a", "/tools/a"), "EXDEV"),
        (write("/tools/a", ""), "EROFS"),
        (read("a\\b"), "EINVAL"),
    ];
    for (request, code) in cases {
        fixture.expect_error(request, code).await;
    }
    assert_eq!(fixture.list_names("/", true).await, ["d", "d/a", "e", "e/b", "tools", "tools/sandbox.d.ts"]);
    assert!(needs_browser(&fixture.vfs().apply(read("/local/a.csv")).await.unwrap_err()));
}

#[tokio::test]
async fn edits_apply_all_or_none() {
    let fixture = Fixture::new();
    fixture.expect_ok(write("/a", "one\ntwo\ntwo\n")).await;
    assert!(
        fixture
            .expect_error(edit("/a", &[("one", "1"), ("two", "2")]), "EINVAL")
            .await
            .contains("lines 2 and 3")
    );
    assert!(
        fixture
            .expect_error(edit("/a", &[("one", "1"), ("six", "6")]), "EINVAL")
            .await
            .contains("Edit 2 of 2")
    );
    fixture.expect_ok(edit("/a", &[("one", "$1"), ("1\ntwo", "2")])).await;
    assert_eq!(fixture.expect_ok(read("/a")).await, "$2\ntwo\n");
}

#[tokio::test]
async fn pieces_of_text_add_up_whatever_their_size() {
    let (fixture, text) = (Fixture::new(), "aé€😀😀b");
    fixture.expect_ok(write("/a", text)).await;
    for size in 1..6 {
        let mut joined = String::new();
        for offset in (0..20).step_by(size) {
            joined += fixture.expect_ok(read_range("/a", offset, size as u64)).await.as_str().unwrap();
        }
        assert_eq!(joined, text);
    }
}

#[tokio::test]
async fn lines_are_read_in_pages() {
    let fixture = Fixture::new();
    let text: String = (0..100_000).map(|n| format!("line {n}\n")).collect();
    fixture.write_files(&[("/a", &text), ("/b", "ééé\nz")]).await;
    let page = fixture.vfs().read_lines("/a", 50_000, Some(2), 1000).await.unwrap();
    assert_eq!((&*page.text, page.count, page.size), ("line 50000\nline 50001\n", 2, text.len() as u64));
    assert_eq!(
        page.more,
        Some(Continuation { line: 50_002, byte: text.find("line 50002").unwrap() as u64, mid_line: false })
    );
    let (mut joined, mut next) = (String::new(), Some(0));
    while let Some(offset) = next {
        let page = fixture.vfs().read_lines("/a", offset, None, 300_000).await.unwrap();
        joined += &page.text;
        next = page.more.map(|more| more.line);
    }
    assert_eq!(joined, text);
    let cut = fixture.vfs().read_lines("/b", 0, None, 3).await.unwrap();
    assert_eq!((&*cut.text, cut.more), ("é", Some(Continuation { line: 1, byte: 2, mid_line: true })));
    let past = fixture.vfs().read_lines("/b", 9, None, 3).await.unwrap();
    assert_eq!((past.count, past.more), (0, None));
}

#[tokio::test]
async fn a_readable_path_below_a_denied_directory_stays_reachable() {
    let mut fixture = Fixture::new();
    fixture.write_files(&[("/a/b/open/x", "needle"), ("/a/b/closed", "needle"), ("/c", "needle")]).await;
    fixture.set_rules(json!({ "filesystem": { "readonly": ["/a/b/open"] } }));
    assert_eq!(fixture.list_names("/", false).await, ["a", "tools"]);
    assert_eq!(fixture.list_names("/a", true).await, ["b", "b/open", "b/open/x"]);
    assert_eq!(fixture.search_paths(grep("needle", "/")).await, ["/a/b/open/x"]);
    for request in [read("/c"), stat("/a/b/closed"), stat("/absent"), list("/c", false)] {
        assert!(fixture.expect_error(request, "EACCES").await.contains("/a/b/open, /tools"));
    }
}

#[tokio::test]
async fn remove_and_rename_check_all_that_they_touch() {
    let mut fixture = Fixture::new();
    fixture.write_files(&[("/w/keep/a", "1"), ("/v/later/a", "2"), ("/u/a", "3")]).await;
    fixture.set_rules(json!({ "filesystem": { "readonly": ["/w/keep", "/x/later"], "writable": ["/"] } }));
    for request in [remove("/w", true), rename("/w", "/z"), rename("/v", "/x"), rename("/u/a", "/w/keep/a")] {
        fixture.expect_error(request, "EACCES").await;
    }
    fixture.expect_ok(mkdir("/w/keep")).await;
    fixture.expect_ok(rename("/u", "/x")).await;
    fixture.expect_ok(remove("/x", true)).await;
}

#[tokio::test]
async fn quotas_count_what_is_held_and_let_a_full_session_shrink() {
    let mut fixture = Fixture::new();
    fixture.set_rules(json!({ "limits": { "sessionBytes": 10, "sessionFiles": 3 } }));
    fixture.write_files(&[("/d/a", "12345678"), ("/d/a", "123456789")]).await;
    assert!(
        fixture.expect_error(append("/d/a", "01"), "ENOSPC").await.contains("policy.limits.sessionBytes")
    );
    assert!(fixture.expect_error(mkdir("/e/f"), "ENOSPC").await.contains("policy.limits.sessionFiles"));
    fixture.expect_error(rename("/d/a", "/e/f/a"), "ENOSPC").await;
    fixture.expect_ok(remove("/d", true)).await;
    fixture.write_files(&[("/a", "12345"), ("/b", "12345"), ("/c", "")]).await;
    fixture.expect_ok(rename("/a", "/b")).await;
    fixture.expect_ok(write("/a", "12345")).await;
    fixture.set_rules(json!({ "limits": { "sessionBytes": 1 } }));
    fixture.expect_ok(write("/a", "1")).await;
    fixture.expect_error(append("/a", "1"), "ENOSPC").await;
}

#[tokio::test]
async fn a_read_that_cannot_fit_the_run_is_refused() {
    let mut fixture = Fixture::new();
    fixture.expect_ok(write("/big", &"x".repeat(600_000))).await;
    fixture.set_rules(json!({ "limits": { "memMb": 1 } }));
    assert!(fixture.expect_error(read("/big"), "EFBIG").await.contains("in pieces"));
    assert_eq!(fixture.expect_ok(read_range("/big", 599_998, u64::MAX)).await, "xx");
}

#[tokio::test]
async fn the_host_sees_each_foreign_request_and_answers_no_other() {
    let fixture = Fixture::new();
    fixture.expect_ok(write("/a", "1")).await;
    let seen = RefCell::new(Vec::new());
    let halt = |owner, request: FileRequest| {
        let (seen, vfs) = (&seen, fixture.vfs());
        async move {
            if owner == onemcp_vfs::StorageOwner::Session {
                return Ok(vfs.apply_to(owner, request).await);
            }
            seen.borrow_mut().push(request);
            Err(Halt::Diverged)
        }
    };
    assert!(fixture.vfs().apply_with(read("a"), halt).await.is_ok());
    assert_eq!(fixture.vfs().apply_with(list("/", true), halt).await, Err(Halt::Diverged));
    assert_eq!(seen.take(), [list("/tools", true)]);
    for request in [read("/a"), read("/tools/../a"), list("/", true), rename("/tools/sandbox.d.ts", "/b")] {
        assert!(fixture.vfs().apply_foreign(request).await.is_err());
    }
}
