//! Tests of the public API on real files in a temporary directory.

mod consent;
mod diagnostics;
mod edits;
mod properties;
mod shapes;

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use onemcp_config::{Config, Loader, Options, Program, Server};
use serde_json::{Value, json};

/// A temporary home directory, project directory and managed file.
struct Fixture {
    _temp_dir: tempfile::TempDir,
    root: PathBuf,
    options: Options,
    environment: HashMap<String, String>,
}

impl Fixture {
    fn new() -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        let root = temp_dir.path().canonicalize().unwrap();
        let options = Options { home: root.join("home"), cwd: root.join("project"), ..Options::default() };
        fs::create_dir(&options.cwd).unwrap();
        Self { _temp_dir: temp_dir, root, options, environment: HashMap::new() }
    }

    /// Creates a fixture with `text` as its `-c` file.
    fn with_file(name: &str, text: impl AsRef<[u8]>) -> Self {
        let mut fixture = Self::new();
        fixture.options.explicit = Some(fixture.write(name, text));
        fixture
    }

    fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.environment.insert(name.into(), value.into());
        self
    }

    /// Writes a file. `name` is relative to the project directory.
    fn write(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = name.strip_prefix("../").map_or(self.options.cwd.join(name), |name| self.root.join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn write_json(&self, name: &str, value: Value) -> PathBuf {
        self.write(name, value.to_string())
    }

    fn write_policy(&self, policy: Value) {
        self.write_json("1mcp.config.json", json!({ "policy": policy }));
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.options.cwd.join(name)).unwrap()
    }

    fn create_loader(&self) -> Loader {
        let environment = self.environment.clone();
        Loader::new(self.options.clone())
            .with_environment(move |name| environment.get(name).cloned())
            .with_managed_file(self.root.join("managed.json"))
    }

    fn load(&self) -> Config {
        self.create_loader().load().unwrap()
    }

    /// Returns the load error without the project path.
    fn load_error(&self) -> String {
        let directory = format!("{}{}", self.options.cwd.display(), std::path::MAIN_SEPARATOR);
        self.create_loader().load().unwrap_err().to_string().replace(&directory, "")
    }

    fn trust(&self) {
        let mut loader = self.create_loader().without_implicit_trust();
        let config = loader.load().unwrap();
        loader.grant_consent(&config).unwrap();
    }
}

fn server_names(config: &Config) -> Vec<&str> {
    config.servers.iter().map(|server| server.name.as_str()).collect()
}

fn pending_subjects(config: &Config) -> Vec<&str> {
    config.pending.iter().map(|pending| pending.subject.as_str()).collect()
}

fn get_program(server: &Server) -> &Program {
    server.transport.program().unwrap()
}
