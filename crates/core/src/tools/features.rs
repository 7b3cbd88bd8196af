//! What resources and prompts have in common. The policy treats each as a tool of its server, named by its method.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use onemcp_catalog::globals_among;
use onemcp_protocol::policy::ApprovalRequirement;
use onemcp_protocol::step::{ErrorName, ScriptError};
use onemcp_upstream::{CallMethod, Caller, Features, Target, ToolCall};
use serde_json::Value;

use super::view::ToolView;

/// How long a listing waits for one server before it uses what that server listed earlier.
const LISTING_TIMEOUT: Duration = Duration::from_secs(5);

/// How current a listing of resources or prompts is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Freshness {
    /// Only a server that has never listed them is asked.
    Cached,
    /// Running servers are asked too.
    Running,
    /// Stopped servers are started.
    All,
}

impl ToolView {
    pub(crate) fn create_target<'a>(&'a self, server: &'a str) -> Target<'a> {
        let session = self.context().session();
        Target {
            server,
            app_session: session.is_app().then(|| session.id()),
            session_headers: session.find_headers(server),
            is_operator: session.is_operators(),
        }
    }

    /// Returns true if the server `name` says that its tools may change while it runs.
    pub(crate) fn announces_changes(&self, name: &str) -> bool {
        self.registry.upstreams().announces_changes(name)
    }

    pub(super) fn check_method(
        &self,
        server: &str,
        method: &str,
    ) -> Result<Option<ApprovalRequirement>, ScriptError> {
        let (policy, names): (_, Vec<_>) =
            (self.context().policy(), self.context().config().server_names().collect());
        policy.check_server(server)?;
        let objects = [server.to_owned()].into_iter().chain(globals_among(server, &names));
        let spellings: Vec<_> = objects.map(|object| format!("{object}.{method}")).collect();
        policy.check_tool(&spellings.iter().map(String::as_str).collect::<Vec<_>>(), false)
    }

    /// Returns the resources and prompts of each available server for which the policy allows `method`.
    pub(super) async fn list_features(
        &self,
        method: &str,
        freshness: Freshness,
    ) -> Vec<(&str, Arc<Features>)> {
        self.wait_for_servers("", || true).await;
        let upstreams = self.registry.upstreams();
        let names = self.context().config().server_names();
        let names = names.filter(|name| self.is_listed(name) && self.check_method(name, method).is_ok());
        let listings = names.map(|name| async move {
            let target = self.create_target(name);
            let cached = upstreams.get_cached_features(name).filter(|_| target.app_session.is_none());
            if freshness == Freshness::Cached && cached.is_some() {
                return Some((name, cached?));
            }
            let live = tokio::time::timeout(
                LISTING_TIMEOUT,
                upstreams.list_features(target, freshness == Freshness::All),
            );
            Some((name, live.await.ok().and_then(Result::ok).or(cached)?))
        });
        join_all(listings).await.into_iter().flatten().collect()
    }

    /// Returns the cached resources and prompts that the request may see, to detect changes.
    pub fn list_cached_features(&self, method: &str) -> Vec<Arc<Features>> {
        let names =
            self.context().config().server_names().filter(|name| self.check_method(name, method).is_ok());
        names.filter_map(|name| self.registry.upstreams().get_cached_features(name)).collect()
    }

    /// Sends a request without side effects to `server`, and returns its result. `name` is what it concerns.
    pub(super) async fn send_request(
        &self,
        server: &str,
        method: CallMethod,
        name: &str,
        params: &Value,
        caller: Option<Arc<dyn Caller>>,
    ) -> Result<Value, ScriptError> {
        let (params, limits) = (params.to_string(), self.context().policy().limits());
        let call =
            ToolCall::for_reading(self.create_target(server), method, name, &params, limits.result_bytes);
        // A user may be prompted meanwhile.
        let timeout_ms = limits.timeout_ms.saturating_add(self.context().config().relay.approval_timeout_ms);
        let reply = self.registry.upstreams().call(ToolCall { caller, ..call }, async { Ok(()) });
        let create_error =
            |problem| ScriptError::new(ErrorName::UpstreamError, format!("The server {server:?} {problem}."));
        let reply = tokio::time::timeout(Duration::from_millis(timeout_ms), Box::pin(reply))
            .await
            .map_err(|_| create_error(format!("did not answer within {timeout_ms} ms")))?
            .map_err(|(_, error)| ScriptError { message: self.context().redact(&error.message), ..error })?;
        serde_json::from_str(&reply.into_raw())
            .map_err(|error| create_error(format!("sent an invalid result: {error}")))
    }

    /// Sends `completion/complete`. Returns `None` if `server` offers no completion.
    pub(super) async fn complete_argument(
        &self,
        server: &str,
        features: &Features,
        params: &Value,
    ) -> Result<Option<Value>, ScriptError> {
        if !features.capabilities.completions {
            return Ok(None);
        }
        self.send_request(server, CallMethod::Complete, "completion", params, None).await.map(Some)
    }
}
