//! Signs a script and runs it against a request handler that records its calls.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use onemcp_protocol::files::{FileRequest, WriteMode};
use onemcp_protocol::policy::Policy;
use onemcp_protocol::step::{Answer, Call, ErrorCode, ErrorName, Halt, Outcome, Payload, ScriptError};
use onemcp_protocol::{
    Blob, Digest, Grant, Invocation, MANIFEST_VERSION, Manifest, Program, Signer, VerificationContext,
    VerifiedCapsule,
};
use onemcp_runner::{Clock, RequestHandler, drive};
use onemcp_sandbox::{Sandbox, engine_digest};
use serde_json::{Value, json};

pub static SANDBOX: LazyLock<Sandbox> =
    LazyLock::new(|| Sandbox::new(1100, &onemcp_system::memory::PROCESS_BUDGET).unwrap());

pub struct Run {
    pub manifest: Manifest,
    pub layers: Vec<(Digest, Blob)>,
    pub printed: Arc<Mutex<String>>,
    pub calls: Mutex<Vec<Call>>,
    pub files: Mutex<BTreeMap<String, Vec<u8>>>,
    /// The tool `wait` answers once this many calls are waiting on it.
    pub barrier: Arc<tokio::sync::Barrier>,
}

impl Run {
    /// `body` is the body of an async function.
    pub fn new(body: &str) -> Self {
        let grant =
            Grant { server: "my-server".into(), globals: vec!["s".into()], tools: vec!["echo".into()] };
        let manifest = Manifest {
            version: MANIFEST_VERSION,
            run: "run".into(),
            session: "session".into(),
            expires_at: 1,
            engine: engine_digest(),
            program: Program { main: format!("(async () => {{{body}\n}})"), modules: BTreeMap::new() },
            layers: Vec::new(),
            policy: Policy::default(),
            grants: vec![grant],
            invocation: Invocation { cwd: "/".into(), ..Invocation::default() },
            seed: [1; 32],
        };
        let barrier = Arc::new(tokio::sync::Barrier::new(1));
        Self {
            manifest,
            layers: Vec::new(),
            printed: Arc::default(),
            calls: Mutex::default(),
            files: Mutex::default(),
            barrier,
        }
    }

    pub fn layer(mut self, source: &str) -> Self {
        self.manifest.layers.push(Digest::of(source));
        self.layers.push((Digest::of(source), source.to_owned().into()));
        self
    }

    pub fn memory(mut self, mebibytes: u64) -> Self {
        let policy = json!({ "base": { "limits": { "memMb": mebibytes } } });
        self.manifest.policy = serde_json::from_value(policy).unwrap();
        self
    }

    pub fn capsule(&self) -> VerifiedCapsule {
        let signer = Signer::new(ed25519_dalek::SigningKey::from_bytes(&[7; 32]));
        let expected = VerificationContext {
            keys: &[signer.public_key()],
            session: &self.manifest.session,
            engine: engine_digest(),
            now: 0,
        };
        signer.sign(&self.manifest).verify(expected).unwrap()
    }

    pub async fn run_in(&self, sandbox: &Sandbox) -> Result<Outcome, Halt> {
        let (capsule, printed) = (self.capsule(), self.printed.clone());
        let print = Box::new(move |_, text: &str| {
            let mut printed = printed.lock().unwrap();
            printed.push_str(text);
            if printed.len() > 1 << 20 { Err(Halt::Output) } else { Ok(()) }
        });
        let mut instance = sandbox.create_instance(&capsule, &self.layers, Clock::default(), print).await?;
        drive(&capsule, &mut instance, self, Vec::new()).await
    }

    pub async fn outcome(&self) -> Result<Outcome, Halt> {
        self.run_in(&SANDBOX).await
    }

    /// Returns the output, followed by the value, error, exit code or halt reason.
    pub async fn text(&self) -> String {
        let end = match self.outcome().await {
            Err(halt) => format!("halt {halt:?}"),
            Ok(Outcome::Returned { text, .. }) => text.unwrap_or_default(),
            Ok(Outcome::Threw { message, .. }) => format!("! {message}"),
            Ok(Outcome::Exited { code }) => format!("exit {code}"),
        };
        self.printed.lock().unwrap().clone() + &end
    }
}

/// Checks [`Run::text`] for each script. An expectation that ends with `…` is a prefix.
pub async fn check_scripts(cases: &[(&str, &str)]) {
    let mut failures = Vec::new();
    for &(script, expected) in cases {
        let actual = Run::new(script).text().await;
        if !expected.strip_suffix('…').map_or(actual == expected, |start| actual.starts_with(start)) {
            failures.push(format!("{script}\n  expected: {expected}\n    actual: {actual}"));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

impl RequestHandler for Run {
    async fn call(&self, _: u32, call: Call) -> Result<Answer, Halt> {
        self.calls.lock().unwrap().push(call.clone());
        let Call::Tool { server, tool, arguments, .. } = call else {
            return Ok(Ok(Payload::Json("[]".into())));
        };
        Ok(match tool.as_str() {
            "fail" => {
                let details = json!({ "server": server, "tool": tool, "content": [] }).to_string();
                Err(ScriptError {
                    details: Some(details),
                    ..ScriptError::new(ErrorName::ToolError, "it failed")
                })
            }
            "hang" => std::future::pending().await,
            "wait" => {
                self.barrier.wait().await;
                Ok(Payload::None)
            }
            "json" => Ok(Payload::Json(
                serde_json::from_str::<Value>(&arguments).unwrap()["text"].as_str().unwrap().into(),
            )),
            _ => Ok(Payload::Json(arguments)),
        })
    }

    async fn file(&self, _: u32, request: FileRequest) -> Result<Answer, Halt> {
        let mut files = self.files.lock().unwrap();
        let missing = || ScriptError::new(ErrorName::Error, "no such file").with_code(ErrorCode::ENOENT);
        Ok(match request {
            FileRequest::Write { path, data, mode } => {
                let file = files.entry(path).or_default();
                if mode != WriteMode::Append {
                    file.clear();
                }
                file.extend(&*data);
                Ok(Payload::None)
            }
            FileRequest::Read { path, offset, length, text } => {
                files.get(&path).ok_or_else(missing).map(|file| {
                    let rest = &file[file.len().min(offset as usize)..];
                    let bytes =
                        rest[..length.map_or(rest.len(), |length| rest.len().min(length as usize))].to_vec();
                    if text {
                        Payload::Text(String::from_utf8(bytes).unwrap())
                    } else {
                        Payload::Bytes(bytes.into())
                    }
                })
            }
            FileRequest::Stat { path } => files.get(&path).ok_or_else(missing).map(|file| {
                Payload::Json(json!({ "type": "file", "size": file.len(), "mtimeMs": 0 }).to_string())
            }),
            FileRequest::Search(search) => {
                Ok(Payload::Json(json!({ "matches": [search], "truncated": true }).to_string()))
            }
            other => panic!("no test makes {other:?}"),
        })
    }

    async fn sleep(&self, ms: u32) {
        tokio::time::sleep(Duration::from_millis(ms.into())).await;
    }
}
