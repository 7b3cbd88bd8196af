//! Host mounts, and each known way to escape from one.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicBool, Ordering};

use onemcp_protocol::policy::Origin;
use serde_json::json;

use crate::fixture::*;

/// `host/` is mounted at `/mnt/data`, and `outside/secret` lies beside it.
fn create_mount_fixture(readonly: bool) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.write_host_file("host/sub/a.txt", "needle");
    fixture.write_host_file("outside/secret", "needle outside");
    let mount = json!({ "source": fixture.path("host"), "target": "/mnt/data", "readonly": readonly });
    fixture.set_rules(json!({ "filesystem": { "mounts": [mount] } }));
    fixture
}

fn narrow_policy(fixture: &mut Fixture, filesystem: serde_json::Value) {
    let set_rules = serde_json::from_value(json!({ "filesystem": filesystem })).unwrap();
    fixture.policy = fixture.policy.clone().narrowed(Origin::Run, set_rules);
}

#[tokio::test]
async fn a_mount_shows_in_listings_and_searches_from_above() {
    let fixture = create_mount_fixture(true);
    assert_eq!(fixture.list_names("/mnt", true).await, ["data", "data/sub", "data/sub/a.txt"]);
    fixture.expect_ok(write("/mnt/own", "needle")).await;
    assert_eq!(fixture.list_names("/", false).await, ["mnt", "tools"]);
    assert_eq!(fixture.search_paths(grep("needle", "/")).await, ["/mnt/own", "/mnt/data/sub/a.txt"]);
    assert_eq!(fixture.search_paths(glob("data/*/*.txt", "/mnt")).await, ["/mnt/data/sub/a.txt"]);
    fixture.expect_error(remove("/mnt", true), "EBUSY").await;
    fixture.expect_error(write("/mnt/data/b", ""), "EROFS").await;
}

#[tokio::test]
async fn a_writable_mount_changes_the_host_and_keeps_permissions() {
    let mut fixture = create_mount_fixture(false);
    fs::set_permissions(fixture.path("host/sub/a.txt"), fs::Permissions::from_mode(0o750)).unwrap();
    fixture.expect_ok(edit("/mnt/data/sub/a.txt", &[("need", "hand")])).await;
    fixture.expect_ok(rename("/mnt/data/sub", "/mnt/data/new/sub")).await;
    fixture.expect_ok(append("/mnt/data/new/sub/a.txt", "s")).await;
    assert_eq!(fixture.read_host_file("host/new/sub/a.txt"), "handles");
    assert_eq!(fs::metadata(fixture.path("host/new/sub/a.txt")).unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(fixture.list_names("/mnt/data", true).await, ["new", "new/sub", "new/sub/a.txt"]);
    fixture.expect_error(remove("/mnt/data", true), "EBUSY").await;
    narrow_policy(&mut fixture, json!({ "mounts": [{ "source": "", "target": "/mnt/data" }] }));
    fixture.expect_error(remove("/mnt/data/new", true), "EROFS").await;
}

#[tokio::test]
async fn a_link_inside_the_mount_cannot_get_around_the_policy() {
    let mut fixture = create_mount_fixture(false);
    fixture.write_host_file("host/open/b.txt", "plain");
    symlink("../sub", fixture.path("host/open/dir")).unwrap();
    symlink("b.txt", fixture.path("host/open/same")).unwrap();
    symlink(".", fixture.path("host/open/cycle")).unwrap();
    fixture.expect_ok(write("/mnt/data/open/same", "through")).await;
    assert_eq!(fixture.read_host_file("host/open/b.txt"), "through");
    assert_eq!(fixture.expect_ok(read("/mnt/data/open/dir/a.txt")).await, "needle");
    narrow_policy(&mut fixture, json!({ "readonly": [], "writable": ["/mnt/data/open"] }));
    let hidden = "/mnt/data/open/dir/a.txt";
    for request in
        [read(hidden), write(hidden, ""), remove(hidden, false), rename(hidden, "/mnt/data/open/c")]
    {
        fixture.expect_error(request, "EACCES").await;
    }
    assert_eq!(fixture.list_names("/mnt/data/open", true).await, ["b.txt", "cycle", "same"]);
}

#[tokio::test]
async fn links_that_form_a_cycle_end_in_an_error() {
    let fixture = create_mount_fixture(true);
    symlink("b", fixture.path("host/a")).unwrap();
    symlink("a", fixture.path("host/b")).unwrap();
    fixture.expect_error(read("/mnt/data/a"), "ELOOP").await;
}

#[test]
fn a_directory_replaced_by_a_link_after_the_check_is_not_followed() {
    let (fixture, done) = (create_mount_fixture(false), AtomicBool::new(false));
    fixture.write_host_file("host/sub/secret", "inside");
    symlink("../outside", fixture.path("host/link")).unwrap();
    let answers = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                for name in ["host/sub", "host/link"] {
                    // A write may have made the directory in the meantime.
                    drop(fs::remove_dir_all(fixture.path("host/door")));
                    if fs::rename(fixture.path(name), fixture.path("host/door")).is_ok() {
                        std::thread::yield_now();
                        fs::rename(fixture.path("host/door"), fixture.path(name)).unwrap();
                    }
                }
            }
        });
        let mut answers = Vec::new();
        block_on(async {
            for _ in 0..500 {
                answers.push(fixture.vfs().apply(read("/mnt/data/door/secret")).await);
                answers.push(fixture.vfs().apply(append("/mnt/data/door/secret", "!")).await);
            }
        });
        done.store(true, Ordering::Relaxed);
        answers
    });
    assert!(!format!("{answers:?}").contains("needle outside"));
    assert_eq!(fixture.read_host_file("outside/secret"), "needle outside");
}

#[tokio::test]
async fn a_socket_is_neither_opened_nor_listed() {
    let fixture = create_mount_fixture(false);
    let _socket = std::os::unix::net::UnixListener::bind(fixture.path("host/socket")).unwrap();
    fixture.expect_error(read("/mnt/data/socket"), "EINVAL").await;
    fixture.expect_error(write("/mnt/data/socket", ""), "EINVAL").await;
    assert_eq!(fixture.list_names("/mnt/data", false).await, ["sub"]);
}

#[tokio::test]
async fn a_missing_source_is_named_by_its_key_and_not_its_path() {
    let fixture = create_mount_fixture(true);
    fs::remove_dir_all(fixture.path("host")).unwrap();
    assert!(fixture.expect_error(list("/mnt/data", false), "ENOENT").await.contains("`source`"));
}
