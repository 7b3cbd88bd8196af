//! A project config loads or fails with a printable error, and without consent it starts no server and widens
//! no policy.
#![no_main]

use std::sync::LazyLock;

use onemcp_config::{Loader, Options};
use onemcp_protocol::policy::Policy;
use tempfile::TempDir;

static TEMP_DIR: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let cwd = TEMP_DIR.path();
    for name in ["1mcp.config.json", "mcps.yml"] {
        std::fs::write(cwd.join(name), bytes).unwrap();
        let loaded =
            Loader::new(Options { home: cwd.join("home"), cwd: cwd.into(), ..Options::default() }).load();
        std::fs::remove_file(cwd.join(name)).unwrap();
        match loaded {
            Ok(config) => {
                let (limits, defaults) = (config.policy.limits(), Policy::default().limits());
                assert!(config.servers.is_empty() && config.policy.mounts().is_empty());
                assert!(config.policy.check_host("a.test").is_err());
                assert!(!matches!(config.policy.check_tool(&["a.b"], true), Ok(None)));
                assert!(limits.timeout_ms <= defaults.timeout_ms && limits.mem_mb <= defaults.mem_mb);
                assert!(config.pending.iter().all(|pending| !pending.detail.contains(char::is_control)));
            }
            Err(error) => {
                let text = error.to_string();
                assert!(text.contains(name) && !text.contains(char::is_control), "{text:?}");
            }
        }
    }
});
