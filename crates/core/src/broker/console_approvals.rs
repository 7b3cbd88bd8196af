//! The approval requests that are displayed in the console.

use std::collections::BTreeMap;

use onemcp_protocol::console::{ApprovalRequest, Decision};
use onemcp_system::random::random_id;
use tokio::sync::{mpsc, watch};

type PendingById = BTreeMap<String, PendingApproval>;

/// The console can be prompted only while an [`ApprovalSubscription`] exists.
#[derive(Default)]
pub struct ConsoleApprovals(watch::Sender<PendingById>);

/// One open console's view of the pending requests.
pub struct ApprovalSubscription(watch::Receiver<PendingById>);

struct PendingApproval {
    request: ApprovalRequest,
    reply: mpsc::Sender<Decision>,
}

/// Removes a request when its prompt completes or is cancelled.
struct RemoveOnDrop<'a> {
    approvals: &'a ConsoleApprovals,
    id: String,
}

impl ConsoleApprovals {
    pub fn subscribe(&self) -> ApprovalSubscription {
        ApprovalSubscription(self.0.subscribe())
    }

    pub fn pending_count(&self) -> usize {
        self.0.borrow().len()
    }

    /// Answers the request `id`. Returns false if it is no longer pending.
    pub fn submit_decision(&self, id: &str, decision: Decision) -> bool {
        self.0.borrow().get(id).is_some_and(|pending| pending.reply.try_send(decision).is_ok())
    }

    /// Returns `None` if no console is open.
    pub(super) async fn request_approval(&self, request: ApprovalRequest) -> Option<Decision> {
        if self.0.receiver_count() == 0 {
            return None;
        }
        let (reply, mut decisions) = mpsc::channel(1);
        let guard = RemoveOnDrop { approvals: self, id: random_id() };
        self.0.send_modify(|pending| {
            drop(pending.insert(guard.id.clone(), PendingApproval { request, reply }))
        });
        decisions.recv().await
    }
}

impl ApprovalSubscription {
    /// Returns the pending requests by ID.
    pub fn list_pending(&self) -> BTreeMap<String, ApprovalRequest> {
        self.0.borrow().iter().map(|(id, pending)| (id.clone(), pending.request.clone())).collect()
    }
}

impl Drop for RemoveOnDrop<'_> {
    fn drop(&mut self) {
        self.approvals.0.send_modify(|pending| drop(pending.remove(&self.id)));
    }
}
