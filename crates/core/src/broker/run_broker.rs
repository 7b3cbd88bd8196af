//! Answers each request of a run from its journal, or else executes it and records the answer.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use onemcp_catalog::Tool;
use onemcp_protocol::Grant;
use onemcp_protocol::files::FileRequest;
use onemcp_protocol::journal::{EntryState, JournalEntry};
use onemcp_protocol::step::ScriptError;
use onemcp_protocol::step::{Answer, Call, Halt};
use onemcp_vfs::StorageOwner;
use tokio::time::sleep;

use super::client_channel::{BlockingApproval, ClientChannel};
use super::dispatch::{BrokerServices, Dispatcher};
use super::file_requests::FileRequestHandler;
use super::page_call::PageCall;
use crate::caller::Caller;
use crate::journal::{Journal, Lookup};
use crate::record::ApprovalSlot;
use crate::run_log::{RunClock, RunLog};
use crate::session::TabPresence;
use crate::tools::ToolView;

/// How long the side effects that were sent may take to finish after the script has failed.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);
/// The same, after the run was cancelled or has reached its time limit.
const STOPPED_SETTLE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Broker {
    dispatcher: Arc<Dispatcher>,
    files: FileRequestHandler,
    journal: Arc<Journal>,
    client: Arc<ClientChannel>,
    log: Arc<RunLog>,
}

/// A side effect in progress. If the script ends first, the journal lets it finish.
struct DetachOnDrop<'a> {
    journal: &'a Journal,
    index: usize,
    execution: Option<BoxFuture<'static, Answer>>,
}

impl Broker {
    /// Starts the run's clock.
    pub fn new(
        services: Arc<BrokerServices>,
        tools: Arc<ToolView>,
        grants: Vec<Grant>,
        caller: Caller,
        log: Arc<RunLog>,
        journal: Arc<Journal>,
    ) -> Self {
        let client = Arc::new(ClientChannel::new(caller, tools.context()));
        let files = FileRequestHandler::new(tools.clone(), journal.clone());
        let dispatcher =
            Dispatcher::new(services, tools, grants, client.clone(), log.clone(), journal.clone());
        Self { dispatcher: Arc::new(dispatcher), files, journal, client, log }
    }

    pub fn clock(&self) -> &RunClock {
        self.client.clock()
    }

    pub fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }

    /// Completes when the run is cancelled, reaches its time limit, or cannot go on without an approval.
    pub async fn wait_until_stopped(&self) -> Halt {
        tokio::select! {
            biased;
            halt = self.wait_until_interrupted() => halt,
            () = self.client.wait_until_blocked() => Halt::AwaitingApproval,
        }
    }

    async fn wait_until_interrupted(&self) -> Halt {
        tokio::select! {
            biased;
            () = self.log.wait_until_cancelled() => Halt::Cancelled,
            () = self.clock().wait_until_expired() => Halt::Time,
        }
    }

    /// Lets the side effects that were sent finish, and cancels all other calls. Call it when the script has ended.
    pub async fn settle(&self) {
        let deadline = async {
            tokio::select! {
                () = sleep(SETTLE_TIMEOUT) => {}
                () = self.wait_until_interrupted().then(|_| sleep(STOPPED_SETTLE_TIMEOUT)) => {}
            }
        };
        self.journal.settle(deadline).await;
        let is_needed = |slot: &ApprovalSlot| slot.decision.is_some() || self.client.is_blocked_on(&slot.id);
        self.journal.update_header(|header| header.approvals.retain(is_needed));
    }

    pub fn list_blocking_approvals(&self) -> Vec<BlockingApproval> {
        self.client.list_blocking_approvals()
    }

    /// Answers the engine's request `request_id`.
    pub async fn call(&self, request_id: u32, call: Call) -> Result<Answer, Halt> {
        if let Call::File(request) = call {
            return Box::pin(self.apply_file_request(request_id, StorageOwner::Relay, request)).await;
        }
        self.look_for_new_tool(&call).await;
        let entry = self.dispatcher.create_entry(request_id, &call);
        let has_side_effect = entry.has_side_effect();
        let index = match self.journal.look_up(entry).await? {
            Lookup::Answered(answer) => return Ok(answer),
            Lookup::Unknown { index, .. } => {
                return Ok(Err(self.journal.create_unknown_outcome_error(index)));
            }
            Lookup::Execute(index) => index,
            Lookup::Unrecorded => unreachable!("every call has an entry"),
        };
        let (dispatcher, journal) = (self.dispatcher.clone(), self.journal.clone());
        let execution = async move {
            let (state, answer) = dispatcher.dispatch(index, call).await;
            journal.complete(index, state, &answer);
            answer
        };
        if !has_side_effect {
            return Ok(execution.await);
        }
        self.journal.track_call(index);
        let mut call = DetachOnDrop { journal: &self.journal, index, execution: Some(execution.boxed()) };
        Ok(call.execution.as_mut().expect("only `drop` takes it").await)
    }

    /// Answers a part of the file request `request_id` that concerns one storage.
    pub async fn apply_file_request(
        &self,
        request_id: u32,
        owner: StorageOwner,
        request: FileRequest,
    ) -> Result<Answer, Halt> {
        self.files.handle(request_id, owner, request).await
    }

    /// Lists a server's tools again if `call` names none of them. It must precede the call's entry.
    pub async fn look_for_new_tool(&self, call: &Call) {
        self.dispatcher.look_for_new_tool(call).await;
    }

    /// Adds the entry of a tab's call, which is never a replay. Pass the index to [`Self::execute_tab_call`].
    pub fn add_tab_call(&self, request_id: u32, call: &Call) -> usize {
        self.journal.add_call(match call {
            Call::File(request) => JournalEntry::for_file(request_id, request),
            call => self.dispatcher.create_entry(request_id, call),
        })
    }

    /// Returns the tools that the tab of `presence` may call without sending their arguments and results here.
    pub fn list_page_tools(&self, presence: &TabPresence) -> Vec<Arc<Tool>> {
        self.dispatcher.list_page_tools(presence)
    }

    pub fn begin_page_call(&self, request_id: u32, tool: &Tool) -> Result<PageCall<'_>, ScriptError> {
        self.dispatcher.begin_page_call(request_id, tool)
    }

    /// Stores the entry at `index`. If this fails, the tab must not call `tool`.
    pub async fn mark_page_call_sent(&self, index: usize, tool: &Tool) -> Result<(), ScriptError> {
        self.dispatcher.mark_sent(index, tool.qualified_name(), tool.side_effect()).await
    }

    /// Executes a tab's call. The caller must complete its entry.
    pub async fn execute_tab_call(&self, index: usize, call: Call) -> (EntryState, Answer) {
        match call {
            Call::File(request) => self.files.execute(index, StorageOwner::Relay, request).await,
            call => self.dispatcher.dispatch(index, call).await,
        }
    }
}

impl Drop for DetachOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(execution) = self.execution.take() {
            self.journal.detach_call(self.index, execution);
        }
    }
}

#[cfg(test)]
mod tests {
    use onemcp_egress::Egress;
    use onemcp_protocol::APP_SERVER;
    use onemcp_protocol::step::Payload;
    use parking_lot::Mutex;
    use serde_json::{Value, json};

    use super::*;
    use crate::broker::ApprovalStore;
    use crate::testing::{TestEnvironment, spawn_echo_app};

    struct Fixture {
        broker: Broker,
        received_calls: Arc<Mutex<Vec<String>>>,
        environment: TestEnvironment,
    }

    impl Fixture {
        /// The app provides `read`, `write` and `ungranted`. The run is granted the first two.
        async fn new(policy: Value) -> Self {
            let environment = TestEnvironment::new(&json!({ "policy": policy }));
            let session = environment.create_session(true).await;
            let tools = json!([
                {"name": "read", "annotations": {"readOnlyHint": true}},
                {"name": "write", "inputSchema": {"properties": {"id": {"type": "integer"}}}},
                {"name": "ungranted"},
            ]);
            let received_calls = spawn_echo_app(&session, tools);
            let services = BrokerServices {
                upstreams: environment.upstreams.clone(),
                egress: Egress::new(),
                approval_store: Arc::new(ApprovalStore::new(environment.home.path(), None)),
                console_approvals: Arc::default(),
                downloads: Arc::new(crate::broker::DownloadStore::new(environment.sessions.clone())),
                inject_trace_context: |_| None,
            };
            let grant = Grant {
                server: APP_SERVER.into(),
                globals: Vec::new(),
                tools: vec!["read".into(), "write".into()],
            };
            let log = RunLog::start(session.id());
            let broker = Broker::new(
                Arc::new(services),
                environment.create_tool_view(&session),
                vec![grant],
                Caller::default(),
                log,
                environment.create_journal(),
            );
            Self { broker, received_calls, environment }
        }

        async fn call(&self, tool: &str, arguments: &str) -> Answer {
            self.broker
                .call(
                    1,
                    Call::Tool {
                        server: APP_SERVER.into(),
                        tool: tool.into(),
                        arguments: arguments.into(),
                        raw: false,
                    },
                )
                .await
                .unwrap()
        }

        async fn assert_rejected(&self, tool: &str, arguments: &str, expected: &str) {
            let received_count = self.received_calls.lock().len();
            let error = self.call(tool, arguments).await.unwrap_err();
            assert!(error.message.contains(expected), "{error}");
            assert_eq!(self.received_calls.lock().len(), received_count, "{tool} was called");
        }
    }

    #[tokio::test]
    async fn an_authorized_call_is_sent_and_journaled() {
        let fixture = Fixture::new(json!({})).await;
        assert_eq!(fixture.call("write", r#"{"id":1}"#).await, Ok(Payload::Json(r#"{"id":1}"#.into())));
        let logged =
            fixture.broker.journal.with_entries(|entries| (entries[0].name.clone(), entries[0].state));
        assert_eq!(logged, ("tools.write".into(), EntryState::Succeeded));
    }

    #[tokio::test]
    async fn a_call_that_fails_any_check_is_not_sent() {
        let fixture = Fixture::new(json!({"limits": {"jsonDepth": 2}})).await;
        fixture.assert_rejected("ungranted", "{}", "was not granted").await;
        fixture.assert_rejected("missing", "{}", "is not a tool").await;
        fixture.assert_rejected("write", r#"{"id":"one"}"#, "integer").await;
        fixture.assert_rejected("write", r#"{"rows":[[1]]}"#, "policy.limits.jsonDepth").await;
        let fixture = Fixture::new(json!({"tools": {"deny": ["tools.read"], "ask": ["tools.write"]}})).await;
        fixture.assert_rejected("read", "{}", "policy.tools.deny").await;
        fixture.assert_rejected("write", "{}", "requires user approval").await;
    }

    #[tokio::test]
    async fn the_call_limit_counts_rejected_calls_too() {
        let fixture = Fixture::new(json!({"limits": {"calls": 2}})).await;
        fixture.call("read", "{}").await.unwrap();
        fixture.assert_rejected("ungranted", "{}", "was not granted").await;
        fixture.assert_rejected("read", "{}", "policy.limits.calls").await;
    }

    #[tokio::test]
    async fn a_side_effect_is_not_sent_unless_it_was_recorded() {
        let fixture = Fixture::new(json!({})).await;
        std::fs::write(fixture.environment.home.path().join("runs.db"), "not a database".repeat(100))
            .unwrap();
        fixture.assert_rejected("write", "{}", "tools.write was not called: cannot write runs.db").await;
        fixture.call("read", "{}").await.unwrap();
    }
}
