//! The input and the result of `run_js`.

use onemcp_core::run::{Job, RunReport, RunRequest};
use onemcp_protocol::step::{ErrorName, ScriptError};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, MetaObject};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The inputs of the four tools that are not strings. Models often send one as a string of JSON.
const NON_STRING_INPUTS: [&str; 12] = [
    "args",
    "background",
    "cancel",
    "caseSensitive",
    "edits",
    "env",
    "limit",
    "maxBytes",
    "maxResults",
    "npm",
    "offset",
    "policy",
];

/// What a call of `run_js` or of a direct tool asks for.
pub(super) enum RunAction {
    Start(Job),
    Resume { run_id: String, correction: RunRequest },
    Wait { run_id: String, cancels: bool },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContinuationInput {
    resume: String,
    wait: String,
    cancel: bool,
}

impl RunAction {
    pub fn parse(mut arguments: JsonObject) -> Result<Self, ScriptError> {
        let members = ["resume", "wait", "cancel"].into_iter().filter_map(|key| arguments.remove_entry(key));
        let ContinuationInput { resume, wait, cancel } = parse_arguments("run_js", members.collect())?;
        let request = RunRequest { returns_data: false, ..parse_arguments("run_js", arguments)? };
        let has_code = request.code.as_ref().is_some_and(|code| !code.is_empty());
        let problem = match (resume.trim(), wait.trim()) {
            (_, "") if cancel => "`cancel` needs `wait`, with the ID of the run to stop",
            ("", "") if request.code.is_none() => {
                "missing field `code`. Only `resume` and `wait` work without it"
            }
            ("", "") => return Ok(Self::Start(Job::Script(request))),
            (run_id, "") => return Ok(Self::Resume { run_id: run_id.into(), correction: request }),
            ("", _) if has_code => "`wait` runs no `code`. To correct a script, use `resume`",
            ("", run_id) => return Ok(Self::Wait { run_id: run_id.into(), cancels: cancel }),
            _ => "give either `resume` or `wait`",
        };
        Err(create_argument_error("run_js", problem))
    }

    /// The ID of the run that it continues.
    pub fn run_id(&self) -> Option<&str> {
        match self {
            Self::Start(_) => None,
            Self::Resume { run_id, .. } | Self::Wait { run_id, .. } => Some(run_id),
        }
    }
}

pub(super) fn convert_report(report: &RunReport) -> CallToolResult {
    let mut content: Vec<_> =
        report.blocks.iter().filter_map(|block| serde_json::from_str(block).ok()).collect();
    if !report.text.is_empty() || report.value.is_some() {
        content.insert(0, ContentBlock::text(report.text.clone()));
    } else if content.is_empty() {
        content.push(ContentBlock::text("(no output)"));
    }
    let result = if report.error.is_some() {
        CallToolResult::error(content)
    } else {
        CallToolResult::success(content)
    };
    result.with_meta(Some(MetaObject(JsonObject::from_iter([("onemcp/run".into(), json!(report.meta))]))))
}

/// Treats `null` as an omitted argument, because that is how models use it.
pub(super) fn parse_arguments<T: DeserializeOwned>(
    tool: &str,
    mut arguments: JsonObject,
) -> Result<T, ScriptError> {
    for (key, value) in &mut arguments {
        if NON_STRING_INPUTS.contains(&key.as_str())
            && let Some(Ok(parsed)) = value.as_str().map(serde_json::from_str)
        {
            *value = parsed;
        }
    }
    arguments.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::from(arguments))
        .map_err(|error| create_argument_error(tool, error))
}

fn create_argument_error(tool: &str, problem: impl std::fmt::Display) -> ScriptError {
    ScriptError::new(ErrorName::TypeError, format!("Invalid arguments for {tool}: {problem}"))
}
