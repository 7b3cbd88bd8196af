//! Whatever a tab sends, it reads and writes only what the policy allows, and a commit is whole or absent.
#![no_main]

use std::sync::{Arc, LazyLock};

use onemcp_protocol::files::{FileRequest, WriteMode};
use onemcp_protocol::policy::Policy;
use onemcp_vfs::{Lease, SessionFiles, Vfs};
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
const HIDDEN: &str = "kept from the tab";
const RULES: &str = r#"{
    "filesystem": { "readonly": ["/r"], "writable": ["/w"] },
    "limits": { "sessionBytes": 200, "sessionFiles": 12 }
}"#;

async fn check_message(bytes: &[u8]) {
    let temp_dir = tempfile::tempdir().unwrap();
    let (files, open) = (SessionFiles::new(temp_dir.path().join("session")), Policy::default());
    let vfs = Vfs {
        files: &files,
        policy: &open,
        cwd: "/",
        tools: Arc::new(()),
        versions: Default::default(),
        routines: None,
    };
    for (path, text) in [("/h", HIDDEN), ("/r", "read only"), ("/w/a", "open")] {
        let data = text.to_owned().into();
        vfs.apply(FileRequest::Write { path: path.into(), data, mode: WriteMode::Create }).await.unwrap();
    }
    let before = files.list().await.unwrap();
    let lease = Lease::new(files.clone(), Policy::new(serde_json::from_str(RULES).unwrap()));

    let contains_hidden = |bytes| memchr::memmem::find(bytes, HIDDEN.as_bytes()).is_some();
    let reply = lease.exchange(bytes).await;
    assert!(!contains_hidden(&reply) || contains_hidden(bytes), "the tab read a hidden file");

    let committed = lease.commit(bytes.to_vec().into()).await;
    let after = files.list().await.unwrap();
    assert!(committed.is_ok() || after == before, "a refused commit changed {after:?}");
    let guarded = |all: &[(String, u64)]| {
        all.iter().filter(|(path, _)| path.split('/').nth(1) != Some("w")).cloned().collect::<Vec<_>>()
    };
    assert_eq!(guarded(&after), guarded(&before));
    assert!(after.len() <= 12 && after.iter().map(|(_, size)| size).sum::<u64>() <= 200, "{after:?}");
    assert_eq!(std::fs::read_dir(temp_dir.path()).unwrap().count(), 1);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| RUNTIME.block_on(check_message(bytes)));
