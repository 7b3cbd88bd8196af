//! Indexes the documented exports of the modules in `/routines`, so that tool search ranks them with the tools.

use std::sync::Arc;

use onemcp_catalog::{Routine, Server};
use onemcp_compiler::list_documented_exports;
use onemcp_protocol::Digest;
use onemcp_protocol::files::{FileRequest, ROUTINES_DIR};
use onemcp_protocol::step::Payload;
use onemcp_vfs::Vfs;
use parking_lot::Mutex;
use serde::Deserialize;

const MODULE_EXTENSIONS: [&str; 4] = [".ts", ".js", ".mts", ".mjs"];
/// Further modules, and longer ones, can be imported but are not searched.
const MAX_MODULES: usize = 500;
const MAX_MODULE_BYTES: u64 = 256 << 10;

#[derive(Deserialize)]
struct DirectoryEntry {
    name: String,
    size: u64,
}

/// The last index, and the hash of the modules that it was built from.
#[derive(Default)]
pub(super) struct RoutineIndex(Mutex<Option<(Digest, Arc<Server>)>>);

impl RoutineIndex {
    /// Returns `None` if `vfs` has no readable module in `/routines`.
    pub async fn load(&self, vfs: &Vfs<'_>) -> Option<Arc<Server>> {
        let modules = read_modules(vfs).await.filter(|modules| !modules.is_empty())?;
        let digest = Digest::of(onemcp_protocol::step::encode(&modules));
        if let Some((_, server)) = self.0.lock().as_ref().filter(|(cached, _)| *cached == digest) {
            return Some(server.clone());
        }
        let mut routines = Vec::new();
        for (path, source) in modules {
            routines.extend(list_documented_exports(source).await.into_iter().map(|export| Routine {
                path: path.clone(),
                name: export.name,
                signature: export.signature,
                description: export.comment,
            }));
        }
        let server = Server::from_routines(&routines);
        *self.0.lock() = Some((digest, server.clone()));
        Some(server)
    }
}

/// Returns each module's path and source.
async fn read_modules(vfs: &Vfs<'_>) -> Option<Vec<(String, String)>> {
    let listing = vfs.apply(FileRequest::ReadDir { path: ROUTINES_DIR.into(), recursive: true }).await;
    let Ok(Payload::Json(listing)) = listing else { return None };
    let is_module = |entry: &DirectoryEntry| {
        entry.size <= MAX_MODULE_BYTES
            && MODULE_EXTENSIONS.iter().any(|extension| entry.name.ends_with(extension))
    };
    let mut modules = Vec::new();
    for entry in
        serde_json::from_str::<Vec<_>>(&listing).ok()?.into_iter().filter(is_module).take(MAX_MODULES)
    {
        let path = format!("{ROUTINES_DIR}/{}", entry.name);
        let request = FileRequest::Read { path: path.clone(), offset: 0, length: None, text: true };
        if let Ok(Payload::Text(source)) = vfs.apply(request).await {
            modules.push((path, source));
        }
    }
    Some(modules)
}
