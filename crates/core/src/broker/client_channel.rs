//! The channel to a run's client, with the timeout that applies to prompts.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::BoxFuture;
use onemcp_config::Secrets;
use serde_json::Value;
use tokio::sync::{OnceCell, watch};

use crate::caller::Caller;
use crate::context::RequestContext;

use crate::run_log::RunClock;
use crate::session::SessionHandle;

pub(super) struct ClientChannel {
    caller: Caller,
    secrets: Secrets,
    clock: RunClock,
    approval_timeout: Duration,
    approval_timed_out: AtomicBool,
    blocking_approvals: watch::Sender<Vec<BlockingApproval>>,
    session: SessionHandle,
    roots: OnceCell<Vec<Value>>,
}

/// Returns the channel through which a server reaches `caller` during a request that is not part of a run.
pub fn create_upstream_caller(caller: Caller, context: &RequestContext) -> Arc<dyn onemcp_upstream::Caller> {
    Arc::new(ClientChannel::new(caller, context))
}

/// An approval that nobody could be asked for.
#[derive(Clone)]
pub(crate) struct BlockingApproval {
    pub id: String,
    pub tool_name: String,
}

/// A run stops this long after its last call has found nobody to ask, so that parallel calls are approved together.
const APPROVAL_BATCH_DELAY: Duration = Duration::from_millis(50);

impl ClientChannel {
    /// Starts the run's clock.
    pub fn new(caller: Caller, context: &RequestContext) -> Self {
        Self {
            caller,
            secrets: context.secrets().clone(),
            clock: RunClock::start(context.policy().limits().timeout_ms),
            approval_timeout: Duration::from_millis(context.config().relay.approval_timeout_ms),
            approval_timed_out: AtomicBool::new(false),
            blocking_approvals: watch::Sender::default(),
            session: context.session().clone(),
            roots: OnceCell::new(),
        }
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn clock(&self) -> &RunClock {
        &self.clock
    }

    pub fn approval_timeout(&self) -> Duration {
        self.approval_timeout
    }

    pub fn list_blocking_approvals(&self) -> Vec<BlockingApproval> {
        self.blocking_approvals.borrow().clone()
    }

    /// Stops the run until the user has decided `approval`.
    pub fn block_on_approval(&self, approval: BlockingApproval) {
        self.blocking_approvals.send_modify(|approvals| approvals.push(approval));
    }

    pub async fn wait_until_blocked(&self) {
        let mut changes = self.blocking_approvals.subscribe();
        drop(changes.wait_for(|approvals| !approvals.is_empty()).await);
        while tokio::time::timeout(APPROVAL_BATCH_DELAY, changes.changed()).await.is_ok() {}
    }

    pub fn is_blocked_on(&self, approval_id: &str) -> bool {
        self.blocking_approvals.borrow().iter().any(|approval| approval.id == approval_id)
    }

    /// Pauses the run's clock while `reply` is pending, and returns `None` on timeout.
    ///
    /// After one timeout, later prompts fail immediately. The script keeps running while its clock is paused, so
    /// repeated timeouts would let it outlast any time limit.
    pub async fn wait_for_user<T>(&self, reply: impl Future<Output = T>) -> Option<T> {
        if self.approval_timed_out.load(Relaxed) {
            return None;
        }
        let _pause = self.clock.pause();
        let reply = tokio::time::timeout(self.approval_timeout, reply).await.ok();
        self.approval_timed_out.fetch_or(reply.is_none(), Relaxed);
        reply
    }
}

impl onemcp_upstream::Caller for ClientChannel {
    fn wants_progress(&self) -> bool {
        self.caller.capabilities().progress
    }

    fn progress(&self, progress: f64, total: Option<f64>, mut message: Option<String>) {
        message.iter_mut().for_each(|text| self.secrets.mask_credentials(text));
        self.caller.report_progress(progress, total, message);
    }

    fn list_roots(&self) -> BoxFuture<'_, Vec<Value>> {
        let request_roots = move || async move {
            match (self.session.is_operators(), self.caller.is_detached()) {
                (false, _) => Vec::new(),
                (true, true) => self.session.get_background_roots(),
                (true, false) => self.caller.request_roots().await,
            }
        };
        Box::pin(async move { self.roots.get_or_init(request_roots).await.clone() })
    }

    fn elicit(&self, key: Option<String>, mut params: Value) -> BoxFuture<'_, Option<Value>> {
        if let Some(Value::String(message)) = params.get_mut("message") {
            self.secrets.mask_credentials(message);
        }
        Box::pin(async move { self.wait_for_user(self.caller.request_input(key, params)).await? })
    }
}
