//! Decides which replica owns a session. The first replica to receive a request for it claims it, and owns it
//! until its lease ends.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use onemcp_core::session::is_app_session_id;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::error::{ClusterError, FAILOVER_TIMEOUT};
use crate::jetstream::JetStream;
use crate::members::{Lease, Members, get_lease_address};
use crate::streams::StreamKind;

/// The operator's sessions share servers, tabs and the console, so they are all owned under this key.
pub(crate) const OPERATOR_KEY: &str = "operator";
const MAX_CACHED_OWNERS: usize = 200_000;

pub(crate) struct Ownership {
    jetstream: JetStream,
    members: Arc<Members>,
    /// The ID of the lease that owned each key when it was last read. An owner changes only when its lease ends.
    cached_owners: Mutex<HashMap<String, String>>,
}

pub(crate) enum Owner {
    Local(Arc<Lease>),
    /// The address of another replica.
    Remote(String),
    /// No replica owns the key, and this one has resigned, so only another can claim it.
    Unclaimed,
}

/// Returns the key under which a session is owned.
pub(crate) fn get_ownership_key(session_id: &str) -> &str {
    if is_app_session_id(session_id) { session_id } else { OPERATOR_KEY }
}

pub(crate) fn format_owner_key(ownership_key: &str) -> String {
    format!("owner.{ownership_key}")
}

impl Ownership {
    pub fn new(jetstream: JetStream, members: Arc<Members>) -> Self {
        Self { jetstream, members, cached_owners: Mutex::default() }
    }

    /// Finds the owner of `key`, taking over from one whose lease has expired.
    pub async fn find_owner(&self, key: &str) -> anyhow::Result<Owner> {
        let deadline = Instant::now() + FAILOVER_TIMEOUT;
        loop {
            let cached_lease_id = self.cached_owners.lock().get(key).cloned();
            if let Some(lease_id) = cached_lease_id {
                let lease = self.members.current_lease();
                if lease_id == lease.id() && !lease.ended().is_cancelled() {
                    ensure!(
                        self.jetstream.is_connected() || self.wait_for_reconnect().await,
                        ClusterError::NatsUnreachable
                    );
                    return lease.wait_until_valid(&self.jetstream).await.map(|()| Owner::Local(lease));
                }
                if self.members.is_lease_held(&lease_id).await {
                    return Ok(Owner::Remote(get_lease_address(&lease_id).into()));
                }
                ensure!(Instant::now() < deadline, ClusterError::OwnerUnresponsive);
                sleep(Duration::from_millis(50)).await;
            }
            let Some(lease_id) = self.read_or_claim(key).await? else { return Ok(Owner::Unclaimed) };
            let mut cached_owners = self.cached_owners.lock();
            if cached_owners.len() >= MAX_CACHED_OWNERS {
                cached_owners.clear();
            }
            cached_owners.insert(key.into(), lease_id);
        }
    }

    pub fn is_cached(&self, key: &str) -> bool {
        self.cached_owners.lock().contains_key(key)
    }

    /// Fails unless this replica owns the session under a valid lease.
    pub async fn require_local(&self, session_id: &str) -> anyhow::Result<()> {
        match self.find_owner(get_ownership_key(session_id)).await? {
            Owner::Local(_) => Ok(()),
            Owner::Remote(_) | Owner::Unclaimed => bail!(ClusterError::NotOwner(session_id.into())),
        }
    }

    /// Gives the client time to switch to another NATS server. Returns true if it is then connected.
    async fn wait_for_reconnect(&self) -> bool {
        sleep(Duration::from_millis(500)).await;
        self.jetstream.is_connected()
    }

    /// Returns the ID of the lease that owns `key`, claiming it if there is none. Returns `None` if it is unowned
    /// and this replica has resigned.
    async fn read_or_claim(&self, key: &str) -> anyhow::Result<Option<String>> {
        let owner_key = format_owner_key(key);
        loop {
            let claim = self.jetstream.read_last(StreamKind::State, &owner_key).await?;
            if let Some(claim) = &claim {
                let lease_id = String::from_utf8(claim.data.to_vec())?;
                if self.members.is_lease_held(&lease_id).await
                    || !self.members.try_revoke_lease(&lease_id).await?
                {
                    return Ok(Some(lease_id));
                }
            }
            if self.members.has_resigned() {
                return Ok(None);
            }
            let lease = self.members.current_lease();
            lease.wait_until_valid(&self.jetstream).await?;
            let (lease_id, expected_sequence) =
                (lease.id().to_owned(), claim.map_or(0, |claim| claim.sequence));
            if self
                .jetstream
                .compare_and_swap(StreamKind::State, &owner_key, expected_sequence, lease_id.clone().into())
                .await?
                .is_some()
            {
                return Ok(Some(lease_id));
            }
        }
    }
}
