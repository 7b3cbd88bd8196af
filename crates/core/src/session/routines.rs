//! The storage of `/routines`. It is kept as the files of a session that no client can name.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use onemcp_protocol::step::{ErrorCode, ErrorName, ScriptError};
use onemcp_vfs::{RoutineStore, SessionFiles};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::store::SessionStore;

/// A session's ID cannot start with a dot.
const STORAGE_ID: &str = ".routines";

pub(super) struct SharedRoutines {
    store: Arc<dyn SessionStore>,
    files: Mutex<Arc<OnceCell<SessionFiles>>>,
}

impl SharedRoutines {
    pub fn new(store: Arc<dyn SessionStore>) -> Self {
        Self { store, files: Mutex::default() }
    }

    /// Makes the next use load the files from the store again.
    pub fn unload(&self) {
        *self.files.lock() = Arc::default();
    }
}

impl RoutineStore for SharedRoutines {
    fn load_files(&self) -> BoxFuture<'_, Result<SessionFiles, ScriptError>> {
        let files = self.files.lock().clone();
        async move {
            files.get_or_try_init(|| self.store.load_files(STORAGE_ID)).await.cloned().map_err(|error| {
                ScriptError::new(ErrorName::Error, format!("The storage of /routines failed: {error:#}."))
                    .with_code(ErrorCode::EIO)
            })
        }
        .boxed()
    }
}
