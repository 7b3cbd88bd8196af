//! Turns a run's approvals and its servers' questions into requests to the client.

use onemcp_core::caller::{CallerCapabilities, CallerMessage};
use onemcp_protocol::Digest;
use onemcp_protocol::console::{ApprovalRequest, Decision};
use rmcp::model::{
    CancelledNotificationParam, ClientCapabilities, ElicitRequest, ElicitResult, InputRequest, ServerRequest,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleServer};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

const APPROVAL_CHOICES: [(&str, Decision); 4] = [
    ("allow once", Decision::Once),
    ("always allow this tool", Decision::Tool),
    ("always allow this server", Decision::Server),
    ("decline", Decision::Decline),
];

/// A question for the user. Dropping it means that there was no answer.
pub(super) struct Prompt {
    /// The name that an upstream server gave its question.
    pub key: Option<String>,
    pub request: InputRequest,
    reply: PromptReply,
}

enum PromptReply {
    Approval(oneshot::Sender<Decision>),
    Input(oneshot::Sender<Value>),
}

pub(super) fn read_capabilities(client: &ClientCapabilities) -> CallerCapabilities {
    let modes = client.elicitation.as_ref();
    let supports_forms = modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
    CallerCapabilities {
        progress: false,
        approval: supports_forms,
        elicitation: supports_forms,
        url_elicitation: modes.is_some_and(|modes| modes.url.is_some()),
        roots: client.roots.is_some(),
    }
}

impl Prompt {
    /// Returns `None` for progress, and for a question that is not a valid elicitation.
    pub fn from_message(message: CallerMessage) -> Option<Self> {
        let (key, params, reply) = match message {
            CallerMessage::Progress { .. } => return None,
            CallerMessage::Approve { request, reply } => {
                (None, build_approval_form(&request), PromptReply::Approval(reply))
            }
            CallerMessage::Elicit { key, mut params, reply } => {
                // Only revisions before 2026-07-28 have this ID, and they require it.
                if params["mode"] == "url" && params.get("elicitationId").is_none() {
                    params["elicitationId"] = Digest::of(params.to_string()).to_string().into();
                }
                (key, params, PromptReply::Input(reply))
            }
            CallerMessage::ListRoots { reply } => {
                let request = serde_json::from_value(json!({"method": "roots/list", "params": {}})).ok()?;
                return Some(Self { key: Some("roots".into()), request, reply: PromptReply::Input(reply) });
            }
        };
        let request = InputRequest::Elicitation(ElicitRequest::new(serde_json::from_value(params).ok()?));
        Some(Self { key, request, reply })
    }

    /// Returns true if `result` has the form of an answer to this prompt.
    pub fn accepts(&self, result: &Value) -> bool {
        match self.request {
            InputRequest::Elicitation(_) => ElicitResult::deserialize(result).is_ok(),
            _ => result["roots"].is_array(),
        }
    }

    /// Returns the hash of what the user is shown.
    pub fn compute_digest(&self) -> String {
        Digest::of(json!(self.request)["params"].to_string()).to_string()
    }

    /// Takes the client's `ElicitResult`. A dismissed approval is neither allowed nor declined.
    pub fn answer(self, result: Value) {
        match self.reply {
            PromptReply::Approval(_) if result["action"] == "cancel" => {}
            PromptReply::Approval(reply) => _ = reply.send(parse_decision(&result)),
            PromptReply::Input(reply) => _ = reply.send(result),
        }
    }

    /// Returns true if the run no longer waits for the answer.
    pub fn is_withdrawn(&self) -> bool {
        match &self.reply {
            PromptReply::Approval(reply) => reply.is_closed(),
            PromptReply::Input(reply) => reply.is_closed(),
        }
    }

    async fn wait_until_withdrawn(&mut self) {
        match &mut self.reply {
            PromptReply::Approval(reply) => reply.closed().await,
            PromptReply::Input(reply) => reply.closed().await,
        }
    }

    /// Sends the prompt as a request, and cancels that if the run stops waiting for it.
    pub async fn send(mut self, peer: Peer<RoleServer>) {
        let request = match self.request.clone() {
            InputRequest::Elicitation(request) => ServerRequest::ElicitRequest(request),
            InputRequest::ListRoots(request) => ServerRequest::ListRootsRequest(request),
            _ => return,
        };
        let Ok(handle) = peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await
        else {
            return;
        };
        let request_id = handle.id.clone();
        let mut response = std::pin::pin!(handle.await_response());
        let result = tokio::select! {
        result = &mut response => Some(result),
        () = self.wait_until_withdrawn() => None,
        };
        match result {
            Some(Ok(result)) => self.answer(json!(result)),
            Some(Err(_)) => {}
            None => {
                let reason = Some("The run no longer waits for an answer.".into());
                let _ =
                    peer.notify_cancelled(CancelledNotificationParam::new(Some(request_id), reason)).await;
            }
        }
    }
}

fn build_approval_form(request: &ApprovalRequest) -> Value {
    let offered = APPROVAL_CHOICES
        .iter()
        .filter(|(_, decision)| request.can_save || matches!(decision, Decision::Once | Decision::Decline));
    let labels: Vec<_> = offered.map(|(label, _)| label).collect();
    let field =
        json!({"type": "string", "title": "Decision", "enum": labels, "default": APPROVAL_CHOICES[0].0});
    let schema = json!({"type": "object", "properties": {"decision": field}});
    json!({"mode": "form", "message": request.describe(), "requestedSchema": schema})
}

fn parse_decision(result: &Value) -> Decision {
    let chosen_label = result["content"]["decision"].as_str().unwrap_or(APPROVAL_CHOICES[0].0);
    let choice =
        APPROVAL_CHOICES.iter().find(|(label, _)| *label == chosen_label && result["action"] == "accept");
    choice.map_or(Decision::Decline, |(_, decision)| *decision)
}
