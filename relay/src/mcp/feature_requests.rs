//! Forwards `resources/read`, `prompts/get` and `completion/complete` to the upstream server that they concern.

use std::sync::Arc;

use onemcp_core::broker::create_upstream_caller;
use onemcp_core::config::LiveConfig;
use onemcp_core::run::RunService;
use onemcp_core::tools::ToolView;
use onemcp_protocol::step::{ErrorCode, ErrorName, ScriptError};
use rmcp::ErrorData;
use rmcp::model::{CompleteRequestParams, CompleteResult, InputRequiredResult};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::interactive_call::{CallProgress, CallRequest, InteractiveCall, SuspendedCalls};
use super::resources::{convert_result, is_file_uri};

type FeatureResult = Result<Value, ErrorData>;

pub(super) enum FeatureRequest {
    ReadResource { uri: String },
    GetPrompt { name: String, arguments: Value },
}

pub(super) struct FeatureRequestHandler {
    runs: Arc<RunService>,
    suspended_calls: Arc<SuspendedCalls<FeatureResult>>,
}

impl FeatureRequestHandler {
    pub fn new(config: Arc<LiveConfig>, runs: Arc<RunService>) -> Self {
        let create_failure = |message| Err(ErrorData::internal_error(message, None));
        Self { runs, suspended_calls: Arc::new(SuspendedCalls::new(config, create_failure)) }
    }

    /// Returns the server's result, or the request for input that the client must answer first.
    pub async fn forward<T: DeserializeOwned, R: From<T> + From<InputRequiredResult>>(
        &self,
        view: Arc<ToolView>,
        request: FeatureRequest,
        request_state: Option<String>,
        mut waiting: CallRequest<'_>,
    ) -> Result<R, ErrorData> {
        let origin = view.context().binding();
        let mut call = match request_state.and_then(|state| self.suspended_calls.take(origin, &state)) {
            Some(call) => call,
            None => {
                let view = view.clone();
                InteractiveCall::start(
                    waiting.context,
                    self.runs.create_receipt(),
                    None,
                    async move |caller, _| {
                        let caller = create_upstream_caller(caller, view.context());
                        match request {
                            FeatureRequest::ReadResource { uri } => view
                                .read_resource(&uri, Some(caller))
                                .await
                                .map_err(|error| convert_resource_error(error, &uri)),
                            FeatureRequest::GetPrompt { name, arguments } => {
                                view.get_prompt(&name, arguments, caller).await.map_err(convert_error)
                            }
                        }
                    },
                )
            }
        };
        match call.drive(&mut waiting, None).await? {
            CallProgress::Completed(result) => {
                let mut result = result?;
                // These describe the upstream connection. A session's result must not be cached for another.
                for key in ["resultType", "ttlMs", "cacheScope"] {
                    result.as_object_mut().map(|members| members.remove(key));
                }
                convert_result::<T>(&view, &result).map(R::from)
            }
            CallProgress::NeedsInput(prompt) => {
                Ok(self.suspended_calls.suspend(origin, call, *prompt).into())
            }
            CallProgress::Running => unreachable!("there is no deadline"),
        }
    }
}

pub(super) async fn complete_argument(
    view: &ToolView,
    request: CompleteRequestParams,
) -> Result<CompleteResult, ErrorData> {
    let mut params = json!(request);
    params.as_object_mut().map(|members| members.remove("_meta"));
    let reference = params["ref"].clone();
    let result = match (reference["name"].as_str(), reference["uri"].as_str()) {
        (_, Some(uri)) if is_file_uri(uri) => Ok(None),
        (_, Some(uri)) => view.complete_resource(uri, params).await,
        (name, None) => view.complete_prompt(name.unwrap_or_default(), params).await,
    };
    let completion = result.map_err(convert_error)?.map(|result| json!({"completion": result["completion"]}));
    completion.map_or_else(|| Ok(CompleteResult::default()), |result| convert_result(view, &result))
}

/// The server's own error code is kept.
fn convert_error(error: ScriptError) -> ErrorData {
    let details: Value = serde_json::from_str(error.details.as_deref().unwrap_or("null")).unwrap_or_default();
    match details["rpcCode"].as_i64() {
        Some(code) => ErrorData::new(rmcp::model::ErrorCode(code as i32), error.message, None),
        None if error.name == ErrorName::UpstreamError => ErrorData::internal_error(error.message, None),
        None => ErrorData::invalid_params(error.message, None),
    }
}

pub(super) fn convert_resource_error(error: ScriptError, uri: &str) -> ErrorData {
    let data = Some(json!({"uri": uri}));
    match error.code {
        Some(ErrorCode::ENOENT) => ErrorData::resource_not_found(error.message, data),
        _ => ErrorData { data, ..convert_error(error) },
    }
}
