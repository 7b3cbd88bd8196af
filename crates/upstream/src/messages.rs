//! Formats upstream errors for the model and the operator. All text from a server is redacted here.

use onemcp_protocol::step::{ErrorName, ScriptError};
use serde_json::json;

use crate::Target;
use crate::context::UpstreamContext;
use crate::error::UpstreamError;
use crate::instance::Instance;
use crate::retry::CallFailure;

const MAX_SENTENCE_CHARS: usize = 2000;
const MAX_LINE_CHARS: usize = 300;

pub(crate) fn describe_error(server: &str, error: &UpstreamError, context: &UpstreamContext) -> String {
    let cause = sanitize(&context.secrets.read().redact(&error.to_string()), MAX_SENTENCE_CHARS);
    let hint = match error {
        UpstreamError::NeedsLogin { .. } => format!(" Ask the user to run `1mcp mcp login {server}`."),
        UpstreamError::Busy { retry_after: Some(wait), .. } => {
            format!(" It asks for a wait of {} s.", wait.as_secs())
        }
        UpstreamError::TooLarge(_) => " Ask the tool for less, with a filter or a page size.".into(),
        _ => String::new(),
    };
    format!("The server {server:?} {}.{hint}", cause.trim_end_matches('.'))
}

/// Returns the last stderr lines of an instance's server.
pub(crate) fn format_stderr(instance: &Instance) -> String {
    let text = instance.output.text();
    let redacted = instance.upstream.context.secrets.read().redact(&text).into_owned();
    redacted.lines().map(|line| sanitize(line, MAX_LINE_CHARS)).collect::<Vec<_>>().join("\n")
}

/// Returns the error for a server that could not be reached or listed.
pub(crate) fn unavailable_error(server: &str, error: &UpstreamError, instance: &Instance) -> ScriptError {
    let message = describe_error(server, error, &instance.upstream.context);
    ScriptError {
        details: Some(json!({"server": server}).to_string()),
        ..ScriptError::new(
            ErrorName::UpstreamError,
            append_stderr(message, error, instance, Target::for_operator(server)),
        )
    }
}

pub(crate) fn call_error(call: &crate::ToolCall, failure: &CallFailure, instance: &Instance) -> ScriptError {
    let (server, tool, error) = (call.target.server, call.tool, &failure.error);
    if let UpstreamError::Withheld(error) = error {
        return ScriptError::clone(error);
    }
    let context = &instance.upstream.context;
    let mut details = json!({"server": server, "tool": tool});
    let mut message = format!("{server}.{tool} failed. {}", describe_error(server, error, context));
    if failure.may_have_run && !call.retry_safe {
        message.push_str(
            " The call may have taken effect, so it was not sent again: check before repeating it.",
        );
    }
    let name = if let UpstreamError::Rpc(error) = error {
        details["content"] = json!([{"type": "text", "text": context.secrets.read().redact(&error.message)}]);
        details["rpcCode"] = error.code.into();
        if let Some(data) = error.data.as_ref().filter(|data| !data.is_null()) {
            let data = sanitize(&context.secrets.read().redact(&data.to_string()), MAX_SENTENCE_CHARS);
            message.extend([" Details: ", &data]);
        }
        ErrorName::ToolError
    } else {
        ErrorName::UpstreamError
    };
    let message = append_stderr(message, error, instance, call.target);
    ScriptError { name, message, code: None, details: Some(details.to_string()) }
}

fn append_stderr(message: String, error: &UpstreamError, instance: &Instance, target: Target<'_>) -> String {
    let relevant =
        matches!(error, UpstreamError::ReplyLost(_) | UpstreamError::NotSent(_) | UpstreamError::Fatal(_));
    match format_stderr(instance) {
        lines if relevant && instance.can_show_stderr(target) && !lines.is_empty() => {
            format!("{message}\nIts last output:\n{lines}")
        }
        _ => message,
    }
}

/// Truncates `text` and replaces control characters.
fn sanitize(text: &str, max_chars: usize) -> String {
    onemcp_text::truncate_with_ellipsis(&text.replace(char::is_control, " "), max_chars)
}
