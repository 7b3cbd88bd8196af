//! Validates and executes one run's tool calls, fetches and file requests.
//!
//! Invariant: every tool call and fetch, from either host, passes through a [`Broker`], which enforces the run's
//! grants, policy and limits. Credentials never leave the relay.

mod approval_store;
mod approver;
mod authorizer;
mod call_identity;
mod client_channel;
mod console_approvals;
mod dispatch;
mod downloads;
mod export;
mod file_requests;
mod page_call;
mod result_notes;
mod run_broker;
mod run_grants;
mod session_paths;
mod tool_error;

pub use approval_store::ApprovalStore;
pub use client_channel::create_upstream_caller;
pub use console_approvals::{ApprovalSubscription, ConsoleApprovals};
pub use dispatch::{BrokerServices, TraceInjector};
pub use downloads::{Download, DownloadStore, read_download};
pub(crate) use page_call::PageCall;
pub(crate) use run_broker::Broker;
