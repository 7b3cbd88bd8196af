//! A browser sees the same files as the backend, transfers only what it needs, and is not trusted.

use onemcp_protocol::files::{FileRequest, WriteMode};
use onemcp_protocol::policy::Policy;
use onemcp_vfs::Lease;
use proptest::prelude::*;
use serde_json::json;

use crate::browser::{MemoryStore, Tab};
use crate::fixture::*;

fn request() -> impl Strategy<Value = FileRequest> {
    let path = || "(/[ab]){1,2}|/c|/c/a/b";
    let size = prop::sample::select(vec![0, 1, 1, 7, 7, 7, 65_535, 65_536, 140_000]);
    let mode = prop::sample::select(vec![
        WriteMode::Overwrite,
        WriteMode::Append,
        WriteMode::Append,
        WriteMode::Create,
    ]);
    prop_oneof![
        4 => (path(), "[a-z]", size, mode).prop_map(|(path, letter, size, mode)| put(&path, &letter.repeat(size), mode)),
        3 => path().prop_map(|path| read(&path)),
        1 => (path(), 65_530..65_540_u64).prop_map(|(path, at)| read_range(&path, at, 9)),
        1 => path().prop_map(|path| mkdir(&path)),
        1 => (path(), any::<bool>()).prop_map(|(path, recursive)| remove(&path, recursive)),
        3 => (path(), path()).prop_map(|(from, to)| rename(&from, &to)),
        1 => Just(list("/", true)),
    ]
}

proptest! {
    #![proptest_config(seeded_config(120))]

    /// Runs go to the backend or to one of two tabs that share storage. Some results are lost, some tabs
    /// reload, and the storage is corrupted. A backend-only session is the reference.
    #[test]
    fn every_host_gives_the_same_answers(
        runs in prop::collection::vec((0..8_usize, prop::collection::vec(request(), 0..8)), 1..14),
        narrow in any::<bool>(),
    ) {
        let (mut fixture, mut model, store) = (Fixture::new(), Fixture::new(), MemoryStore::default());
        if narrow {
            let filesystem = json!({ "readonly": ["/a/b"], "writable": ["/a", "/b", "/c/a"] });
            let set_rules = json!({ "filesystem": filesystem, "limits": { "sessionBytes": 200_000, "sessionFiles": 6 } });
            fixture.set_rules(set_rules.clone());
            model.set_rules(set_rules);
        }
        let mut tabs = [Tab::new(&store), Tab::new(&store)];
        let everything = ["/a", "/b", "/c", "/a/a", "/a/b", "/b/a", "/b/b", "/c/a/b"].map(read).to_vec();
        block_on(async {
            for (host, requests) in runs.into_iter().chain([(0, everything.clone()), (7, everything)]) {
                match host {
                    4 => tabs[0] = Tab::new(&store),
                    5 => store.0.borrow_mut().values_mut().for_each(|file| file.insert(file.len() / 2, b'!')),
                    _ => {}
                }
                let run = tabs[host % 2].begin(&fixture).await;
                for request in requests {
                    let answer = match host {
                        7 => fixture.vfs().apply(request.clone()).await,
                        _ => run.apply(request.clone()).await,
                    };
                    if host != 6 {
                        let expected = model.vfs().apply(request.clone()).await;
                        assert!(answer == expected, "{:.200}, not {:.200}", format!("{answer:?}"), format!("{expected:?}"));
                    }
                }
                if host == 6 { run.finish_without_commit().await } else { run.commit().await.unwrap() }
            }
            assert_eq!(fixture.files.list().await, model.files.list().await);
        });
    }

    #[test]
    fn a_malformed_message_changes_nothing(bytes in prop::collection::vec(0..6_u8, 0..40)) {
        let fixture = Fixture::new();
        let lease = Lease::new(fixture.files.clone(), Policy::new(serde_json::from_value(json!({ "filesystem": { "writable": [] } })).unwrap()));
        block_on(async {
            lease.exchange(&bytes).await;
            drop(lease.commit(bytes.into()).await);
        });
        prop_assert!(fixture.files.is_empty());
    }
}

#[tokio::test]
async fn only_changes_are_transferred() {
    let (fixture, store) = (Fixture::new(), MemoryStore::default());
    let (tab, big) = (Tab::new(&store), "0123456789".repeat(600_001));
    fixture.write_files(&[("/big", &big), ("/other", &big[..50_000])]).await;
    tab.run(&fixture, []).await;
    assert_eq!(tab.traffic.take(), (0, 0), "a run that touches no file");
    assert_eq!(tab.run(&fixture, [read_range("/big", 3_000_000, 3)]).await, "012");
    assert!(tab.traffic.take().1 < 70_000, "one block of a file");
    tab.run(&fixture, [read("/big")]).await;
    tab.traffic.take();

    tab.run(
        &fixture,
        [append("/big", "tab"), rename("/big", "/d/big"), write("/tmp", &big), remove("/tmp", false)],
    )
    .await;
    assert!(matches!(tab.traffic.take(), (0, ..200)), "an append, a rename and a scratch file");
    assert!(store.0.borrow()["d/big"] == format!("{big}tab").as_bytes());
    assert!(tab.run(&fixture, [read("/d/big")]).await == format!("{big}tab"));
    assert_eq!(tab.traffic.take(), (0, 0), "a file that the tab itself wrote");

    fixture.expect_ok(append("/d/big", "relay")).await;
    assert!(tab.run(&fixture, [read("/d/big")]).await == format!("{big}tabrelay"));
    assert!(tab.traffic.take().1 < 5000, "an append on the relay");
    let reloaded = Tab::new(&store);
    reloaded.run(&fixture, [read("/d/big")]).await;
    assert!(reloaded.traffic.take().1 < 5000, "after a reload");

    fixture.expect_ok(remove("/d", true)).await;
    tab.run(&fixture, [write("/copy", &big)]).await;
    assert!(fixture.read_host_file("session/files/copy") == big);
    assert_eq!(store.0.borrow().keys().collect::<Vec<_>>(), ["copy"]);
}

#[tokio::test]
async fn small_files_move_in_batches_once_several_are_read() {
    let (fixture, store) = (Fixture::new(), MemoryStore::default());
    let tab = Tab::new(&store);
    for n in 0..600 {
        fixture.write_host_file(&format!("session/files/{}/{n}", n % 30), "text");
    }
    tab.run(&fixture, [read("/0/0")]).await;
    assert_eq!((tab.traffic.take().0, store.0.borrow().len()), (2, 1));
    assert_eq!(
        tab.run(&fixture, [FileRequest::Search(grep("text", "/"))]).await["matches"]
            .as_array()
            .unwrap()
            .len(),
        600
    );
    assert!(tab.traffic.take().0 <= 6);
    fixture.expect_ok(write("/new", "1")).await;
    tab.run(&fixture, [read("/new")]).await;
    assert!(tab.traffic.take().1 < 200, "one change does not bring the whole listing");
}

#[tokio::test]
async fn concurrent_runs_keep_their_writes_private_and_lose_no_append() {
    let (fixture, tab) = (Fixture::new(), Tab::new(&MemoryStore::default()));
    fixture.write_files(&[("/log", "0"), ("/late", "old")]).await;
    let (first, second) = (tab.begin(&fixture).await, tab.begin(&fixture).await);
    first.apply(append("/log", "1")).await.unwrap();
    second.apply(append("/log", "2")).await.unwrap();
    assert_eq!(fixture.expect_ok(read("/log")).await, "0");
    first.commit().await.unwrap();
    fixture.expect_ok(write("/late", "new")).await;
    assert_eq!(value(second.apply(read("/late")).await), "new");
    assert_eq!(value(second.apply(read("/log")).await), "012");
    second.commit().await.unwrap();
    assert_eq!(fixture.expect_ok(read("/log")).await, "012");
    assert_eq!(tab.run(&fixture, [read("/log")]).await, "012");
}

#[tokio::test]
async fn a_tab_that_ignores_its_policy_changes_and_learns_nothing() {
    let mut fixture = Fixture::new();
    fixture.write_files(&[("/out/a", "1"), ("/out/d/b", "2"), ("/kept", "3"), ("/secret", "4")]).await;
    let before = fixture.files.list().await;
    let modified_tab = Tab::new(&MemoryStore::default());
    modified_tab.run(&fixture, [stat("/secret")]).await;
    let filesystem = json!({ "readonly": ["/kept"], "writable": ["/out"] });
    fixture.set_rules(json!({ "filesystem": filesystem, "limits": { "sessionBytes": 20 } }));
    let forbidden = [
        write("/kept", ""),
        remove("/kept", false),
        rename("/kept", "/out/k"),
        write("/out/big", &"x".repeat(19)),
    ];
    for request in forbidden {
        let run = modified_tab.begin_with_policy(&fixture, Policy::default()).await;
        for request in [append("/out/a", "x"), rename("/out/d", "/out/e"), write("/out/e/b", ""), request] {
            run.apply(request).await.unwrap();
        }
        assert!(run.apply(stat("/secret")).await.is_err());
        assert!(run.commit().await.is_err());
        assert_eq!(fixture.files.list().await, before);
    }
    // A request for the first block of "/secret" at timestamp 0, with no local copy.
    let reply = Lease::new(fixture.files.clone(), fixture.policy.clone())
        .exchange(b"\x01\x01\x07/secret\0\0\0")
        .await;
    assert!(String::from_utf8_lossy(&reply).contains("EACCES"));
}
