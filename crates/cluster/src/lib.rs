//! Runs several relays as one, on NATS.
//!
//! Invariant: a session has one owner at a time, and a run never leaves the replica that started it. Any replica
//! accepts a request and forwards it to the owner, which handles it as a standalone relay would. State that must
//! outlive the owner is in JetStream before it is acknowledged.

mod cluster;
mod engines;
mod error;
mod file_log;
mod identity;
mod jetstream;
mod members;
mod ownership;
mod router;
mod run_store;
mod session_store;
mod shared_state;
mod storage_reserve;
mod streams;
mod tunnel;

pub use cluster::{Cluster, find_local_cluster};
pub use engines::EngineHost;
pub use identity::Identity;
pub use router::{RequestRouter, RoutedRequest, is_forwarded};
pub use run_store::JetStreamRunStore;
pub use shared_state::connect_state;
