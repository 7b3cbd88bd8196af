//! The error that a script gets for a tool's failure.

use onemcp_catalog::Tool;
use onemcp_protocol::step::{ErrorName, ScriptError};
use onemcp_upstream::ToolFailure;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct HttpFailure {
    status: u16,
}

/// Returns the status of the failure of an OpenAPI operation.
pub(super) fn find_http_status(failure: &ToolFailure) -> Option<u16> {
    serde_json::from_str(failure.structured.as_ref()?).ok().map(|HttpFailure { status }| status)
}

/// With `is_http`, the error also has the response's `status`, `headers` and `body`.
pub(super) fn create_tool_error(tool: &Tool, failure: ToolFailure, is_http: bool) -> ScriptError {
    let ToolFailure { message, content, structured } = failure;
    let response = structured.as_deref().filter(|_| is_http).and_then(|json| json.strip_prefix('{'));
    let rest = response.map_or_else(|| "}".into(), |members| format!(",{members}"));
    let details = format!(
        r#"{{"server":{},"tool":{},"content":{content}{rest}"#,
        json!(tool.server()),
        json!(tool.name())
    );
    let message = format!("{} failed: {message}", tool.qualified_name());
    ScriptError { details: Some(details), ..ScriptError::new(ErrorName::ToolError, message) }
}
