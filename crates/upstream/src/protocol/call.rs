//! Performs a call, including its round trips for input and the wait for its task.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::channel::Request;
use super::dispatcher::ReplyOptions;
use super::tasks::wait_for_task;
use super::{HeaderMappings, RpcChannel, input};
use crate::error::{RpcError, UpstreamError, backoff};
use crate::{CallMethod, ToolCall, ToolReply};

const MAX_ROUNDS: u32 = 100;
/// Accepting a URL only opens it, so the user is asked again if the server still rejects the call.
const MAX_URL_PROMPTS: u32 = 5;
const URL_ELICITATION_REQUIRED: i32 = -32042;

/// A call in progress. It outlives a connection, so a retry does not prompt the user again.
pub(crate) struct PendingCall<'a> {
    call: &'a ToolCall<'a>,
    params: String,
    /// The length of `params` without the last round's answers.
    first_length: usize,
    round_count: u32,
    url_prompt_count: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InputRequired {
    input_requests: Option<Map<String, Value>>,
    request_state: Option<Box<RawValue>>,
}

impl<'a> PendingCall<'a> {
    /// Returns `None` unless the arguments are exactly one JSON object. Trailing text could override the tool
    /// name.
    pub fn new(call: &'a ToolCall<'a>) -> Option<Self> {
        let arguments = serde_json::from_str::<&RawValue>(call.arguments).ok()?.get();
        let name = serde_json::to_string(call.tool).ok()?;
        let members = arguments.strip_prefix('{')?.strip_suffix('}')?;
        let params = to_single_line(match call.method {
            CallMethod::CallTool => [r#""name":"#, &name, r#","arguments":"#, arguments].concat(),
            CallMethod::CallToolAsTask => {
                [r#""task":{},"name":"#, &name, r#","arguments":"#, arguments].concat()
            }
            _ => members.into(),
        });
        Some(Self { call, first_length: params.len(), params, round_count: 0, url_prompt_count: 0 })
    }

    /// Sends the call. `header_mappings` is set if the transport repeats arguments in headers.
    pub async fn run(
        &mut self,
        channel: &Arc<RpcChannel>,
        header_mappings: Option<&HeaderMappings>,
    ) -> Result<ToolReply, UpstreamError> {
        let call = self.call;
        loop {
            let headers = match (header_mappings, call.method) {
                (None, _) | (_, CallMethod::Complete) => HeaderMap::new(),
                (Some(mappings), CallMethod::CallTool) => mappings.headers(call.tool, call.arguments),
                (Some(_), _) => HeaderMappings::default().headers(call.tool, ""),
            };
            let reply_options =
                ReplyOptions { max_bytes: call.max_bytes, is_call: true, caller: call.caller.clone() };
            let request = Request {
                method: match call.method {
                    CallMethod::CallTool | CallMethod::CallToolAsTask => "tools/call",
                    CallMethod::ReadResource => "resources/read",
                    CallMethod::GetPrompt => "prompts/get",
                    CallMethod::Complete => "completion/complete",
                },
                params: &self.params,
                meta: call.meta,
                headers,
                reply_options,
            };
            match channel.request(request).await {
                Err(UpstreamError::Rpc(error)) if error.code == URL_ELICITATION_REQUIRED => {
                    Box::pin(self.prompt_for_urls(error)).await?;
                }
                Ok(reply) if reply.result_type() == Some("input_required") => {
                    Box::pin(self.gather_input(channel, reply)).await?;
                }
                Ok(reply)
                    if reply.result_type() == Some("task") || call.method == CallMethod::CallToolAsTask =>
                {
                    return Box::pin(wait_for_task(channel, call, reply)).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Asks the user to open each URL that `error` names.
    async fn prompt_for_urls(&mut self, error: Box<RpcError>) -> Result<(), UpstreamError> {
        let requests = error.data.as_ref().and_then(|data| data["elicitations"].as_array());
        let Some(requests) = requests.filter(|requests| requests.first().is_some_and(Value::is_object))
        else {
            return Err(UpstreamError::Rpc(error));
        };
        self.url_prompt_count += 1;
        for request in requests {
            let caller = self.call.caller.as_deref().filter(|_| self.url_prompt_count <= MAX_URL_PROMPTS);
            if input::elicit(None, request.clone(), caller).await["action"] != "accept" {
                let get_text = |key: &str| request[key].as_str().unwrap_or_default().to_owned();
                return Err(UpstreamError::NeedsUrlVisit {
                    url: get_text("url"),
                    message: get_text("message"),
                });
            }
        }
        Ok(())
    }

    async fn gather_input(&mut self, channel: &RpcChannel, reply: ToolReply) -> Result<(), UpstreamError> {
        self.round_count += 1;
        if self.round_count > MAX_ROUNDS {
            return Err(UpstreamError::Fatal(format!(
                "asked for input {MAX_ROUNDS} times and gave no result"
            )));
        }
        let required: InputRequired = serde_json::from_str(&reply.into_raw())
            .map_err(|error| UpstreamError::malformed("a request for input", &error))?;
        let requests = required.input_requests.unwrap_or_default();
        let answers = input::answer_requests(channel, requests, self.call.caller.as_deref()).await?;
        self.params.truncate(self.first_length);
        if answers.is_empty() {
            // The server requested no input, only a retry.
            tokio::time::sleep(backoff(Duration::from_millis(10), self.round_count, Duration::from_secs(1)))
                .await;
        } else {
            self.params.extend([r#","inputResponses":"#, &Value::Object(answers).to_string()]);
        }
        if let Some(state) = required.request_state {
            self.params.extend([r#","requestState":"#, &to_single_line(state.get().into())]);
        }
        Ok(())
    }
}

/// Replaces line breaks, which in valid JSON can only be whitespace.
fn to_single_line(json: String) -> String {
    if memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some() {
        json.replace(['\n', '\r'], " ")
    } else {
        json
    }
}
