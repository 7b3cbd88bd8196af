//! The approvals that stopped runs wait for.

use std::collections::BTreeSet;

use onemcp_protocol::Digest;
use onemcp_protocol::console::{ApprovalRequest, Decision};
use serde::{Deserialize, Serialize};

use super::events::RunRecord;
use super::header::RunHeader;
use super::store::{RunStore, update_header};

/// An entry of `approvals.json`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SavedApproval {
    pub server: String,
    /// `None` for all of the server's tools.
    pub tool: Option<String>,
    /// The hash of the server's entry, so that another program with the same name is not covered.
    #[serde(rename = "entry")]
    pub fingerprint: Digest,
    /// The `ask` globs when it was saved. It does not satisfy a rule that was added later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ask: Option<BTreeSet<String>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalDetails {
    pub request: ApprovalRequest,
    /// What to save if the user allows the tool from now on. `None` if that is not offered.
    pub saved_approval: Option<SavedApproval>,
}

#[derive(Clone)]
pub struct PendingApproval {
    pub id: String,
    pub details: ApprovalDetails,
}

impl SavedApproval {
    /// Returns the ID under which it is listed and revoked.
    pub fn compute_id(&self) -> String {
        let identity = serde_json::json!([self.server, self.tool, self.fingerprint]);
        Digest::of(identity.to_string()).to_string()[..12].into()
    }
}

/// Lists the undecided approvals of the runs in `headers`.
pub async fn list_pending_approvals(
    store: &dyn RunStore,
    headers: &[RunHeader],
) -> anyhow::Result<Vec<PendingApproval>> {
    let mut pending = Vec::new();
    for header in headers.iter().filter(|header| header.approvals.iter().any(|slot| slot.decision.is_none()))
    {
        let Some(stored) = store.read(header.id(), true).await? else { continue };
        for (id, details) in RunRecord::parse(&stored)?.approval_details {
            if stored.header.approvals.iter().any(|slot| slot.id == id && slot.decision.is_none()) {
                pending.push(PendingApproval { id, details: serde_json::from_str(&details)? });
            }
        }
    }
    Ok(pending)
}

/// Stores the user's decision for the run's next attempt. Returns false if the approval is no longer pending.
pub async fn store_decision(
    store: &dyn RunStore,
    approval: &PendingApproval,
    decision: Decision,
) -> anyhow::Result<bool> {
    let decide = |header: &mut RunHeader| {
        let slot = header.approvals.iter_mut().find(|slot| slot.id == approval.id && slot.decision.is_none());
        slot.map(|slot| slot.decision = Some(decision)).is_some()
    };
    update_header(store, &approval.details.request.run, decide).await
}
