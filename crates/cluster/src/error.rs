//! The temporary failures of a cluster.

use std::time::Duration;

/// How long a request waits for a leader election or a takeover.
pub(crate) const FAILOVER_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ClusterError {
    #[error("NATS is unreachable. Try again shortly")]
    NatsUnreachable,
    #[error("the session has moved to another replica. Try again")]
    SessionMoved,
    #[error("the session is moving between replicas. Try again shortly")]
    SessionMoving,
    #[error("the session's replica does not answer. Try again shortly")]
    OwnerUnresponsive,
    #[error("another replica has it. Address it as /session/{0}/mcp")]
    NotOwner(String),
    #[error("the relay is shutting down")]
    ShuttingDown,
    #[error("the cluster's JetStream storage is full. Remove files, or have the operator enlarge it")]
    StoreFull,
}

pub(crate) fn is_store_full(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(ClusterError::StoreFull))
}
