//! Maps sessions to OPFS directories. One origin may use several relays, so a directory's name identifies
//! both the relay and the session.

use std::cell::RefCell;
use std::collections::HashMap;

use onemcp_protocol::Digest;
use onemcp_protocol::files::LOCAL_DIR;
use onemcp_protocol::step::ScriptError;
use serde::{Deserialize, Serialize};

use crate::files::{self, LocalStore, LockMode};
use crate::relay::RelayClient;

/// Bounds the cache: an operator's tab sees a new session with every stateless call.
const MAX_OPEN: usize = 256;

pub struct SessionDirectories {
    prefix: String,
    open: RefCell<HashMap<String, files::Session>>,
    /// The `/local` of every session, if the page has chosen one.
    chosen_store: RefCell<Option<LocalStore>>,
}

/// How a page names a `/local`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StoreId {
    Name(String),
    /// The one that this session of the relay had first.
    Session(String),
    /// See [`Leftover::id`].
    Leftover(String),
}

/// An unnamed `/local` that has files, and that no attached tab uses.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Leftover {
    id: String,
    file_count: usize,
    size: u64,
}

impl SessionDirectories {
    pub fn new(relay: &RelayClient) -> Self {
        let prefix = format!("{:.8}.", Digest::of(relay.url()).to_string());
        Self { prefix, open: RefCell::default(), chosen_store: RefCell::default() }
    }

    pub fn get_store(&self, id: &StoreId) -> LocalStore {
        match id {
            StoreId::Name(name) => LocalStore::named(name),
            StoreId::Session(session) => LocalStore::in_directory(&format!("{}{session}", self.prefix)),
            StoreId::Leftover(directory) => LocalStore::in_directory(directory),
        }
    }

    pub fn choose_store(&self, store: Option<LocalStore>) {
        self.open.borrow_mut().clear();
        self.chosen_store.replace(store);
    }

    pub fn get_or_open(&self, session: &str) -> files::Session {
        let mut open = self.open.borrow_mut();
        if open.len() >= MAX_OPEN && !open.contains_key(session) {
            open.clear();
        }
        let create = || {
            let directory = format!("{}{session}", self.prefix);
            let store =
                self.chosen_store.borrow().clone().unwrap_or_else(|| LocalStore::in_directory(&directory));
            files::Session::new(&directory, store)
        };
        open.entry(session.into()).or_insert_with(create).clone()
    }

    /// Removes the copied files of the sessions that `relay` reports as expired.
    pub async fn sweep(&self, relay: &RelayClient) -> Result<(), ScriptError> {
        for directory in files::list_sessions().await? {
            let Some(session) = directory.strip_prefix(&self.prefix) else { continue };
            if relay
                .get(&format!("/session/{session}/alive"), None)
                .await
                .is_ok_and(|alive| alive == b"false")
            {
                self.open.borrow_mut().remove(session);
                files::remove_session(&directory).await?;
            }
        }
        files::remove_abandoned_files().await
    }

    pub async fn list_leftovers(&self) -> Result<Vec<Leftover>, ScriptError> {
        let mut leftovers = Vec::new();
        for id in files::list_sessions().await? {
            let store = LocalStore::in_directory(&id);
            let files = store.list().await?;
            if !files.is_empty() && store.claim(LockMode::IfAvailable).await?.is_some() {
                leftovers.push(Leftover {
                    id,
                    file_count: files.len(),
                    size: files.iter().map(|file| file.size).sum(),
                });
            }
        }
        Ok(leftovers)
    }

    pub async fn remove_leftover(&self, id: &str) -> Result<(), ScriptError> {
        LocalStore::in_directory(id).remove(LOCAL_DIR).await
    }
}
