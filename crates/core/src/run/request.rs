//! What a client asks to run.

use std::collections::BTreeMap;

use onemcp_protocol::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::caller::Caller;
use crate::executor::Runtime;
use crate::run_log::OutputSink;

/// The input of `run_js`. Its serialized form has only what determines the script's behavior.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRequest {
    pub code: Option<String>,
    pub args: Vec<Value>,
    pub env: BTreeMap<String, Value>,
    pub stdin: String,
    pub cwd: Option<String>,
    pub npm: NpmRequest,
    pub policy: Option<Value>,
    /// See `Invocation::returns_data`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub returns_data: bool,
    #[serde(skip_serializing)]
    pub runtime: Runtime,
    #[serde(skip_serializing)]
    pub background: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NpmRequest {
    pub dependencies: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Job {
    Script(RunRequest),
    /// One call of a direct tool. `arguments` is JSON text.
    Call {
        server: String,
        tool: String,
        arguments: String,
    },
}

/// Who waits for a run.
#[derive(Default)]
pub struct RunClient {
    pub caller: Caller,
    /// Receives the output as it is printed.
    pub sink: Option<OutputSink>,
    /// See [`RunHeader::scope`](crate::record::RunHeader::scope). `None` if the reply cannot be lost unnoticed.
    pub scope: Option<String>,
    /// Why it is unknown whether the request repeats a lost run. Its calls with side effects then fail.
    pub store_error: Option<String>,
}

impl Job {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a job has only string keys")
    }

    pub fn compute_key(&self) -> Digest {
        Digest::of(self.to_json())
    }

    pub fn is_background(&self) -> bool {
        matches!(self, Self::Script(request) if request.background)
    }

    /// Returns the text that stands for the job in the console.
    pub fn format_code(&self) -> std::borrow::Cow<'_, str> {
        match self {
            Self::Script(request) => request.code.as_deref().unwrap_or_default().into(),
            Self::Call { server, tool, arguments } => format!("{server}.{tool}({arguments})").into(),
        }
    }

    /// Replaces each input of a recorded job that `correction` gives.
    pub(super) fn correct(self, correction: RunRequest) -> Self {
        let Self::Script(recorded) = self else { return self };
        let RunRequest { code, args, env, stdin, cwd, npm, policy, runtime, background, returns_data } =
            correction;
        Self::Script(RunRequest {
            code: code.filter(|code| !code.is_empty()).or(recorded.code),
            args: if args.is_empty() { recorded.args } else { args },
            env: if env.is_empty() { recorded.env } else { env },
            stdin: if stdin.is_empty() { recorded.stdin } else { stdin },
            cwd: cwd.or(recorded.cwd),
            npm: if npm.dependencies.is_empty() { recorded.npm } else { npm },
            policy: policy.or(recorded.policy),
            returns_data,
            runtime,
            background,
        })
    }
}
