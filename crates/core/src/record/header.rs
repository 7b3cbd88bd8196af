//! The part of a run's record that is listed and searched.

use anyhow::ensure;
use onemcp_protocol::Digest;
use onemcp_protocol::console::{Decision, RunStatus, RunSummary};
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunHeader {
    version: u32,
    pub summary: RunSummary,
    /// Whose next reply reports the run if its own reply is lost: a session's ID, or the empty string for
    /// clients without a session.
    pub scope: String,
    /// The process or the lease that executes the run, or did last.
    pub owner: String,
    /// Unix milliseconds.
    pub updated_at: u64,
    /// The hash of the request, by which the same request is recognized when it is sent again.
    pub request_key: Digest,
    pub delivery: Delivery,
    pub is_background: bool,
    /// The number of tool calls and fetches with side effects that were sent.
    pub side_effect_count: usize,
    pub file_change_count: usize,
    /// Whether the user was asked to approve any call.
    pub has_requested_approval: bool,
    pub approvals: Vec<ApprovalSlot>,
}

/// How much the client knows of a run. It only advances, until the run is resumed.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Delivery {
    /// The client waits for the reply.
    Pending,
    /// The client cancelled or disconnected before it had the reply.
    Lost,
    /// A later reply has said that this one was lost.
    Reported,
    Delivered,
}

/// One call that needs approval. Its arguments are in an event, because they can be large.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalSlot {
    pub id: String,
    /// The hash of the server's entry, the tool and the arguments.
    pub call_digest: Digest,
    pub decision: Option<Decision>,
}

impl RunHeader {
    pub(crate) fn new(summary: RunSummary, scope: String, request_key: Digest) -> Self {
        Self {
            version: FORMAT_VERSION,
            updated_at: summary.started_at,
            summary,
            scope,
            owner: String::new(),
            request_key,
            delivery: Delivery::Pending,
            is_background: false,
            side_effect_count: 0,
            file_change_count: 0,
            has_requested_approval: false,
            approvals: Vec::new(),
        }
    }

    /// Takes over what the run's earlier attempts have done and been allowed.
    pub(crate) fn inherit_progress(&mut self, previous: Self) {
        (self.side_effect_count, self.file_change_count) =
            (previous.side_effect_count, previous.file_change_count);
        (self.has_requested_approval, self.approvals) = (previous.has_requested_approval, previous.approvals);
    }

    pub fn parse(json: &[u8]) -> anyhow::Result<Self> {
        let header: Self = serde_json::from_slice(json)?;
        ensure!(
            header.version == FORMAT_VERSION,
            "this release cannot read a run of version {}",
            header.version
        );
        Ok(header)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a header has only string keys")
    }

    pub fn id(&self) -> &str {
        &self.summary.id
    }

    /// The status as stored. It stays `Running` if the owner was killed.
    pub fn status(&self) -> RunStatus {
        self.summary.ending.as_ref().map_or(RunStatus::Running, |ending| ending.status)
    }

    /// Returns true if running the same request from its start would repeat a side effect or a prompt.
    pub fn has_progress(&self) -> bool {
        self.side_effect_count + self.file_change_count > 0 || self.has_requested_approval
    }

    /// Returns true if a later request may need the run's session or its whole reply.
    pub fn may_be_continued(&self) -> bool {
        self.is_background || self.has_progress()
    }

    /// Returns true if the client or the user still has to hear of the run.
    pub fn is_open(&self) -> bool {
        !self.approvals.is_empty() || (self.delivery != Delivery::Delivered && self.has_progress())
    }
}
