//! A session in a temporary directory, and request constructors.

use std::path::PathBuf;
use std::sync::Arc;

use onemcp_protocol::files::{Edit, FileRequest, Search, SearchKind, WriteMode};
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::{Answer, Payload};
use onemcp_vfs::{Generated, SessionFiles, Vfs};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

struct Stubs;

impl Generated for Stubs {
    fn names(&self) -> Vec<String> {
        vec!["sandbox.d.ts".into()]
    }

    fn text(&self, name: &str) -> Option<String> {
        (name == "sandbox.d.ts").then(|| "declare const needle: string;\n".into())
    }
}

pub struct Fixture {
    pub temp_dir: tempfile::TempDir,
    pub files: SessionFiles,
    pub policy: Policy,
}

impl Fixture {
    pub fn new() -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        Self {
            files: SessionFiles::new(temp_dir.path().join("session")),
            temp_dir,
            policy: Policy::default(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.temp_dir.path().join(name)
    }

    /// Writes a file directly on the host, relative to the temporary directory.
    pub fn write_host_file(&self, name: &str, content: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read_host_file(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn set_rules(&mut self, set_rules: Value) {
        self.policy = Policy::new(serde_json::from_value(set_rules).unwrap());
    }

    pub fn vfs(&self) -> Vfs<'_> {
        Vfs {
            files: &self.files,
            policy: &self.policy,
            cwd: "/",
            tools: Arc::new(Stubs),
            versions: Default::default(),
            routines: None,
        }
    }

    pub async fn expect_ok(&self, request: FileRequest) -> Value {
        value(self.vfs().apply(request).await)
    }

    /// Asserts that `request` fails with `code`, and returns the message.
    pub async fn expect_error(&self, request: FileRequest, code: &str) -> String {
        let error = self.vfs().apply(request.clone()).await.expect_err(&format!("{request:?}"));
        assert_eq!(error.code.map(|code| code.to_string()).as_deref(), Some(code), "{error}");
        assert!(!error.message.contains(self.temp_dir.path().to_str().unwrap()), "{error}");
        error.message
    }

    pub async fn write_files(&self, files: &[(&str, &str)]) {
        for (path, text) in files {
            self.expect_ok(write(path, text)).await;
        }
    }

    pub async fn list_names(&self, path: &str, recursive: bool) -> Vec<String> {
        column(&self.expect_ok(list(path, recursive)).await, "name")
    }

    /// The paths that a search finds.
    pub async fn search_paths(&self, search: Search) -> Vec<String> {
        column(&self.expect_ok(FileRequest::Search(search)).await["matches"], "path")
    }
}

fn column(rows: &Value, checked_path: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| row[checked_path].as_str().unwrap().into()).collect()
}

pub fn value(answer: Answer) -> Value {
    match answer.unwrap() {
        Payload::Json(text) => serde_json::from_str(&text).unwrap(),
        Payload::Text(text) => json!(text),
        Payload::Bytes(bytes) => json!(&bytes[..]),
        _ => Value::Null,
    }
}

pub fn seeded_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

pub fn read(path: &str) -> FileRequest {
    FileRequest::Read { path: path.into(), offset: 0, length: None, text: true }
}

pub fn read_range(path: &str, offset: u64, length: u64) -> FileRequest {
    FileRequest::Read { path: path.into(), offset, length: Some(length), text: true }
}

pub fn put(path: &str, text: &str, mode: WriteMode) -> FileRequest {
    FileRequest::Write { path: path.into(), data: text.to_owned().into(), mode }
}

pub fn write(path: &str, text: &str) -> FileRequest {
    put(path, text, WriteMode::Overwrite)
}

pub fn append(path: &str, text: &str) -> FileRequest {
    put(path, text, WriteMode::Append)
}

pub fn edit(path: &str, edits: &[(&str, &str)]) -> FileRequest {
    let edits = edits.iter().map(|&(old, new)| Edit { old: old.into(), new: new.into() }).collect();
    FileRequest::Edit { path: path.into(), edits }
}

pub fn list(path: &str, recursive: bool) -> FileRequest {
    FileRequest::ReadDir { path: path.into(), recursive }
}

pub fn mkdir(path: &str) -> FileRequest {
    FileRequest::MakeDir { path: path.into() }
}

pub fn stat(path: &str) -> FileRequest {
    FileRequest::Stat { path: path.into() }
}

pub fn remove(path: &str, recursive: bool) -> FileRequest {
    FileRequest::Remove { path: path.into(), recursive }
}

pub fn rename(from: &str, to: &str) -> FileRequest {
    FileRequest::Rename { from: from.into(), to: to.into() }
}

pub fn grep(pattern: &str, path: &str) -> Search {
    let (pattern, path) = (pattern.into(), path.into());
    Search {
        kind: SearchKind::Content,
        pattern,
        path,
        file_pattern: None,
        case_sensitive: true,
        max_results: 1000,
    }
}

pub fn glob(pattern: &str, path: &str) -> Search {
    Search { kind: SearchKind::Files, ..grep(pattern, path) }
}
