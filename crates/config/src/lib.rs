//! Config files, their scopes, and the user's consent to project files.

mod checks;
mod config;
mod consent;
mod credentials;
mod document;
pub mod edit;
mod entry;
mod env_file;
mod error;
mod file;
mod hidden_paths;
mod home;
pub mod import;
mod loader;
mod merge;
mod npmrc;
mod resolve;
mod restrictions;
mod schema;
mod secrets;
mod self_reference;
mod server;
mod settings;
mod sources;

#[cfg(test)]
mod testing;
mod variables;
mod widening;

pub use checks::parse_rules;
pub use config::{Config, PendingConsent, ShadowedServer, SkipReason, SkippedServer};
pub use entry::ServerEntry;
pub use error::ConfigError;
pub use home::find_home_dir;
pub use loader::{Loader, Options, Overrides};
pub use schema::{generate_schema, init, write_schema};
pub use secrets::{MASK, Secrets};
pub use server::{DocumentLocation, Endpoint, OAuth, OpenApi, Program, Scope, Server, TransportConfig};
pub use settings::{Browser, Npm, RelaySettings, SearchSettings};
pub use sources::{CONFIG_FILE, MANAGED_FILE};
