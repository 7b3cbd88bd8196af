//! Capsules, policy, the guest ABI, and the tab and console messages. Shared by both hosts; does no I/O.

mod blob;
pub mod console;
mod digest;
mod error;
pub mod files;
pub mod journal;
mod manifest;
pub mod modules;
pub mod path;
pub mod policy;
mod signing;
pub mod step;
pub mod tab;
pub mod tables;

pub use blob::Blob;
pub use digest::Digest;
pub use manifest::{Grant, Invocation, MANIFEST_VERSION, Manifest, Program};
pub use signing::{Capsule, PublicKey, Signer, VerificationContext, VerificationError, VerifiedCapsule};

/// The server name under which an app's or a page's own tools appear, so scripts call `tools.KEY(args)`.
pub const APP_SERVER: &str = "tools";
/// The server of the call with which a script reads any server's resource. No entry can have this name.
pub const RESOURCE_SERVER: &str = "";
