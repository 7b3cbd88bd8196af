//! Membership and leases.
//!
//! A replica owns sessions under a lease, which it renews by compare-and-swap. It acts only within
//! [`LEASE_VALIDITY`] of the start of a successful renewal. Another replica revokes the lease by the same swap,
//! after observing no renewal for longer than that. Clocks of different replicas are never compared.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures::StreamExt;
use onemcp_system::random::random_id;
use onemcp_system::time::now_ms;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::error::{ClusterError, FAILOVER_TIMEOUT, is_store_full};
use crate::identity::Identity;
use crate::jetstream::JetStream;
use crate::storage_reserve::release_reserve;
use crate::streams::StreamKind;

const LOG_TARGET: &str = "onemcp::cluster::members";
const RENEWAL_INTERVAL: Duration = Duration::from_millis(500);
const LEASE_VALIDITY: Duration = Duration::from_millis(2500);
const LEASE_EXPIRY: Duration = Duration::from_secs(3);
const REPLY_TIMEOUT: Duration = Duration::from_millis(500);
const DISCOVERY_SUBJECT: &str = "onemcp.members";
const REVOKED_MARKER: Bytes = Bytes::from_static(b"ended");

/// A replica's reply to a discovery request or a ping.
#[derive(Serialize, Deserialize)]
struct MemberInfo {
    address: String,
    identity: Identity,
    /// `None` while the replica starts, and after it resigns.
    #[serde(rename = "tenure")]
    lease_id: Option<String>,
}

pub(crate) struct Lease {
    /// `ADDRESS-NONCE`.
    id: String,
    ended: CancellationToken,
    valid_until: watch::Sender<Instant>,
}

pub(crate) struct Members {
    address: String,
    identity: Identity,
    jetstream: JetStream,
    lease: Mutex<Arc<Lease>>,
    resigned: CancellationToken,
    /// The addresses of the other replicas that held a lease at the last discovery.
    peers: watch::Sender<Vec<String>>,
    /// For each unresponsive replica's lease, its sequence number and when that was first observed.
    stalled_leases: Mutex<HashMap<String, (u64, Instant)>>,
    /// Unix milliseconds.
    last_outage_at: AtomicU64,
}

impl Lease {
    fn new(address: &str) -> Arc<Self> {
        Arc::new(Self {
            id: format!("{address}-{}", random_id()),
            ended: CancellationToken::new(),
            valid_until: watch::Sender::new(Instant::now()),
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Cancelled when the lease is revoked or given up.
    pub fn ended(&self) -> &CancellationToken {
        &self.ended
    }

    pub fn is_valid(&self) -> bool {
        !self.ended.is_cancelled() && *self.valid_until.borrow() > Instant::now()
    }

    /// Revokes this replica's own lease. Its next renewal then fails, as after a takeover.
    pub async fn revoke(&self, jetstream: &JetStream) -> anyhow::Result<()> {
        jetstream.publish(StreamKind::State, &format_lease_key(&self.id), REVOKED_MARKER).await?;
        self.ended.cancel();
        Ok(())
    }

    /// Waits until the lease is valid, which guarantees that no other replica has taken over.
    pub async fn wait_until_valid(&self, jetstream: &JetStream) -> anyhow::Result<()> {
        let started = Instant::now();
        while !self.is_valid() {
            ensure!(!self.ended.is_cancelled(), ClusterError::SessionMoved);
            ensure!(
                jetstream.is_connected() && started.elapsed() < FAILOVER_TIMEOUT,
                ClusterError::NatsUnreachable
            );
            let _ = timeout(RENEWAL_INTERVAL, self.valid_until.subscribe().changed()).await;
        }
        Ok(())
    }
}

pub(crate) fn get_lease_address(lease_id: &str) -> &str {
    lease_id.split('-').next().unwrap_or_default()
}

/// Pings the holder of `lease_id`. Returns true if it replies that it still holds that lease.
pub(crate) async fn is_lease_held(jetstream: &JetStream, lease_id: &str) -> bool {
    let subject = format!("{DISCOVERY_SUBJECT}.{}", get_lease_address(lease_id));
    let Ok(Ok(reply)) = timeout(REPLY_TIMEOUT, jetstream.client().request(subject, Bytes::new())).await
    else {
        return false;
    };
    serde_json::from_slice(&reply.payload)
        .is_ok_and(|member: MemberInfo| member.lease_id.as_deref() == Some(lease_id))
}

fn format_lease_key(lease_id: &str) -> String {
    format!("lease.{lease_id}")
}

impl Members {
    pub async fn join(jetstream: JetStream, identity: Identity) -> anyhow::Result<Arc<Self>> {
        let address = random_id();
        let members = Arc::new(Self {
            lease: Mutex::new(Lease::new(&address)),
            resigned: CancellationToken::new(),
            peers: watch::Sender::default(),
            stalled_leases: Mutex::default(),
            last_outage_at: AtomicU64::new(0),
            address,
            identity,
            jetstream,
        });
        // Subscribing before discovery ensures that of two replicas that start together, at least one sees the other.
        let client = members.jetstream.client().clone();
        let pings = client.subscribe(format!("{DISCOVERY_SUBJECT}.{}", members.address)).await?;
        let mut requests = futures::stream::select(client.subscribe(DISCOVERY_SUBJECT).await?, pings);
        let responder = members.clone();
        tokio::spawn(async move {
            while let Some(request) = requests.next().await {
                let Some(reply_subject) = request.reply else { continue };
                let _ = client
                    .publish(
                        reply_subject,
                        serde_json::to_vec(&responder.describe_self()).unwrap_or_default().into(),
                    )
                    .await;
            }
        });
        for member in members.discover_members().await? {
            members.identity.check_compatible(&member.identity).context("cannot join the cluster")?;
        }
        Ok(members)
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn current_lease(&self) -> Arc<Lease> {
        self.lease.lock().clone()
    }

    /// Returns the last time at which this replica had no valid lease, in Unix milliseconds.
    pub fn get_last_outage(&self) -> u64 {
        if self.current_lease().is_valid() { self.last_outage_at.load(Relaxed) } else { now_ms() }
    }

    pub fn list_peers(&self) -> Vec<String> {
        self.peers.borrow().clone()
    }

    pub fn watch_peers(&self) -> watch::Receiver<Vec<String>> {
        self.peers.subscribe()
    }

    /// Waits for this replica's first lease, then keeps the list of peers current in the background.
    pub async fn start_peer_discovery(self: &Arc<Self>) {
        let _ = self.current_lease().wait_until_valid(&self.jetstream).await;
        let members = self.clone();
        tokio::spawn(async move {
            loop {
                let discovered = members.discover_members().await.unwrap_or_default().into_iter();
                let mut peers: Vec<_> = discovered
                    .filter(|member| member.lease_id.is_some())
                    .map(|member| member.address)
                    .collect();
                peers.sort();
                members.peers.send_if_modified(|known| std::mem::replace(known, peers) != *known);
                sleep(RENEWAL_INTERVAL).await;
            }
        });
    }

    pub async fn is_lease_held(&self, lease_id: &str) -> bool {
        is_lease_held(&self.jetstream, lease_id).await
    }

    /// Renews the lease until this replica resigns. If another replica revokes it, calls `on_lease_lost` and
    /// acquires a new one.
    pub async fn renew_lease(&self, on_lease_lost: impl Fn() + Send) {
        let renewal_loop = async move {
            let (mut sequence, mut full_since) = (0, None);
            // The nonce stays the same until it is acknowledged, so a renewal whose reply was lost is recognized.
            let (mut nonce, mut started) = (Bytes::from(random_id()), Instant::now());
            loop {
                let lease = self.current_lease();
                let key = format_lease_key(&lease.id);
                let renewal =
                    self.jetstream.compare_and_swap(StreamKind::State, &key, sequence, nonce.clone()).await;
                let is_full = renewal.as_ref().is_err_and(is_store_full);
                full_since = is_full.then(|| full_since.unwrap_or_else(Instant::now));
                if let Some(since) = full_since {
                    release_reserve(&self.jetstream, since).await;
                }
                if !lease.is_valid() {
                    self.last_outage_at.store(now_ms(), Relaxed);
                }
                match renewal {
                    Err(error) => {
                        tracing::debug!(target: LOG_TARGET, "cannot renew the lease: {error:#}");
                        sleep(RENEWAL_INTERVAL).await;
                        continue;
                    }
                    // In a store that was emptied, a revocation can have the sequence number of the last renewal.
                    Ok(Some(next_sequence)) if !lease.ended.is_cancelled() => {
                        sequence = next_sequence;
                        lease.valid_until.send_replace(started + LEASE_VALIDITY);
                        tokio::time::sleep_until(started + RENEWAL_INTERVAL).await;
                    }
                    Ok(_) => {
                        tracing::warn!(target: LOG_TARGET, "the lease is lost: another replica has taken over this one's sessions, or NATS has lost its data");
                        lease.ended.cancel();
                        on_lease_lost();
                        (*self.lease.lock(), sequence) = (Lease::new(&self.address), 0);
                    }
                }
                (nonce, started) = (random_id().into(), Instant::now());
            }
        };
        self.resigned.run_until_cancelled(renewal_loop).await;
    }

    pub async fn resign(&self) {
        let lease = self.current_lease();
        self.resigned.cancel();
        lease.ended.cancel();
        // If this fails, the lease expires instead.
        let _ = self.jetstream.purge(StreamKind::State, &format_lease_key(&lease.id), None).await;
    }

    pub fn has_resigned(&self) -> bool {
        self.resigned.is_cancelled()
    }

    /// Revokes an unresponsive replica's lease if it has expired. Returns true if the lease is over.
    pub async fn try_revoke_lease(&self, lease_id: &str) -> anyhow::Result<bool> {
        let key = format_lease_key(lease_id);
        let renewal = match self.jetstream.read_last(StreamKind::State, &key).await? {
            Some(message) if message.data.0 == REVOKED_MARKER => return Ok(true),
            Some(renewal) => renewal,
            // A read can miss a message that is being replaced, so only a write proves that there is none.
            None => return self.swap_in_revocation(&key, 0).await,
        };
        let stalled_since = {
            let mut stalled_leases = self.stalled_leases.lock();
            let (sequence, since) =
                stalled_leases.entry(lease_id.into()).or_insert((renewal.sequence, Instant::now()));
            if *sequence != renewal.sequence {
                (*sequence, *since) = (renewal.sequence, Instant::now());
            }
            *since
        };
        if stalled_since.elapsed() < LEASE_EXPIRY || !self.swap_in_revocation(&key, renewal.sequence).await? {
            return Ok(false);
        }
        self.stalled_leases.lock().remove(lease_id);
        Ok(true)
    }

    /// Ends the lease at `key` if its last message has the sequence number `expected`.
    async fn swap_in_revocation(&self, key: &str, expected: u64) -> anyhow::Result<bool> {
        match self.jetstream.compare_and_swap(StreamKind::State, key, expected, REVOKED_MARKER).await? {
            Some(_) => self.jetstream.purge(StreamKind::State, key, None).await.map(|()| true),
            None => Ok(false),
        }
    }

    fn describe_self(&self) -> MemberInfo {
        let lease = self.current_lease();
        MemberInfo {
            address: self.address.clone(),
            identity: self.identity.clone(),
            lease_id: lease.is_valid().then(|| lease.id.clone()),
        }
    }

    /// Returns the other replicas that reply within [`REPLY_TIMEOUT`].
    async fn discover_members(&self) -> anyhow::Result<Vec<MemberInfo>> {
        let client = self.jetstream.client();
        let reply_subject = client.new_inbox();
        let replies = client.subscribe(reply_subject.clone()).await?;
        client.publish_with_reply(DISCOVERY_SUBJECT, reply_subject, Bytes::new()).await?;
        let replies: Vec<_> = replies.take_until(sleep(REPLY_TIMEOUT)).collect().await;
        let members =
            replies.iter().filter_map(|reply| serde_json::from_slice::<MemberInfo>(&reply.payload).ok());
        Ok(members.filter(|member| member.address != self.address).collect())
    }
}
