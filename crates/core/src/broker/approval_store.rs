//! `approvals.json`: the approvals that the operator has saved.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use onemcp_config::Config;
use onemcp_protocol::Digest;
use onemcp_protocol::console::Decision;
use onemcp_system::cluster_state::ClusterState;

use crate::record::{PendingApproval, RunStore, SavedApproval, store_decision};
use crate::shared_list::{ListItem, SharedList};

pub struct ApprovalStore(SharedList<SavedApproval>);

impl ListItem for SavedApproval {
    const COLLECTION: &str = "approvals";
    const MEMBER: &str = "allowed";

    fn compute_key(&self) -> Digest {
        Digest::of(serde_json::json!(self).to_string())
    }
}

impl ApprovalStore {
    pub fn new(home: &Path, cluster: Option<Arc<dyn ClusterState>>) -> Self {
        Self(SharedList::new(home, cluster))
    }

    /// Adds the current `ask` rules to the approvals of `config`'s servers that release 0.1.0 saved without any.
    pub fn migrate(&self, config: &Config) -> anyhow::Result<()> {
        let needs_migration = |approval: &SavedApproval| {
            approval.ask.is_none()
                && config.servers.iter().any(|server| {
                    server.name == approval.server && server.fingerprint() == approval.fingerprint
                })
        };
        if !self.0.read_file()?.iter().any(needs_migration) {
            return Ok(());
        }
        self.0.update_file(|allowed| {
            for approval in allowed.iter_mut().filter(|approval| needs_migration(approval)) {
                approval.ask = Some(config.policy.list_ask_globs().cloned().collect());
            }
        })
    }

    /// Adds the approvals of this home directory to the cluster, if there is one.
    pub async fn publish_file(&self) -> anyhow::Result<()> {
        self.0.publish_file().await
    }

    /// Returns true if `approval`, or one for its whole server, is saved with at least its `ask` globs. An
    /// unreadable file approves nothing.
    pub(super) async fn covers(&self, approval: SavedApproval) -> bool {
        self.0.list().await.unwrap_or_default().iter().any(|saved| {
            (&saved.server, saved.fingerprint) == (&approval.server, approval.fingerprint)
                && (saved.tool.is_none() || saved.tool == approval.tool)
                && approval
                    .ask
                    .iter()
                    .flatten()
                    .all(|glob| saved.ask.as_ref().is_some_and(|ask| ask.contains(glob)))
        })
    }

    /// Fails if an approval could not be saved.
    pub async fn check_storage(&self) -> anyhow::Result<()> {
        self.0.remove(|_| false).await.map(drop)
    }

    pub(super) async fn save(&self, approval: SavedApproval) -> anyhow::Result<()> {
        self.0.insert(approval.clone(), move |saved| *saved == approval).await.map(drop)
    }

    /// Decides a stopped run's `approval`, and saves it if `decision` says so. Returns false if it is no longer pending.
    pub async fn decide(
        &self,
        runs: &dyn RunStore,
        approval: &PendingApproval,
        decision: Decision,
    ) -> anyhow::Result<bool> {
        if !store_decision(runs, approval, decision).await? {
            return Ok(false);
        }
        if let (Some(mut saved), Decision::Tool | Decision::Server) =
            (approval.details.saved_approval.clone(), decision)
        {
            saved.tool.take_if(|_| decision == Decision::Server);
            self.save(saved).await?;
        }
        Ok(true)
    }

    pub async fn list(&self) -> anyhow::Result<BTreeSet<SavedApproval>> {
        Ok(self.0.list().await?.into_iter().collect())
    }

    /// Removes the saved approval `id`, and returns it if there was one.
    pub async fn revoke(&self, id: &str) -> anyhow::Result<Option<SavedApproval>> {
        let id = id.to_owned();
        Ok(self.0.remove(move |saved| saved.compute_id() == id).await?.pop())
    }
}
