//! `fs.export`: copies a script's file to a new file on the host, and to a download link.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use onemcp_protocol::Blob;
use onemcp_protocol::console::ExportRecord;
use onemcp_protocol::policy::policy_error;
use onemcp_protocol::step::{Answer, ErrorCode, ErrorName, Payload, ScriptError};
use onemcp_system::fs::create_private_dir;
use serde_json::json;
use tokio::sync::OnceCell;

use super::downloads::DownloadStore;
use crate::context::RequestContext;
use crate::run_log::RunLog;
use crate::session::SessionHandle;

/// Exports the files of one run.
pub(super) struct Exporter {
    context: Arc<RequestContext>,
    downloads: Arc<DownloadStore>,
    download_session: OnceCell<SessionHandle>,
    exported_bytes: AtomicU64,
}

impl Exporter {
    pub fn new(context: Arc<RequestContext>, downloads: Arc<DownloadStore>) -> Self {
        Self { context, downloads, download_session: OnceCell::new(), exported_bytes: AtomicU64::new(0) }
    }

    pub fn check_export(&self, name: &str, data: &[u8]) -> Result<(), ScriptError> {
        let total_bytes = self.exported_bytes.fetch_add(data.len() as u64, Relaxed) + data.len() as u64;
        let (max_bytes, is_link_only) =
            (self.context.policy().limits().session_bytes, !self.context.session().is_operators());
        let problem = if is_link_only && !self.downloads.is_enabled() {
            "an app session gets only a link, and this relay does not serve HTTP".into()
        } else if is_link_only && self.context.secrets().contains_credential(data) {
            "the file contains a credential".into()
        } else if name.is_empty()
            || name.starts_with('.')
            || name.contains(|c: char| c.is_control() || "/\\:".contains(c))
        {
            "the file's name starts with a dot, or contains a control character, a backslash or a colon"
                .into()
        } else if total_bytes > max_bytes {
            format!("this run has exported over {max_bytes} bytes, the limit (policy.limits.sessionBytes)")
        } else {
            return Ok(());
        };
        Err(policy_error(format!("fs.export created no file, because {problem}.")))
    }

    pub async fn export_file(&self, name: String, data: Blob, log: &RunLog) -> Answer {
        let create_error = |problem: String| {
            ScriptError::new(ErrorName::Error, format!("fs.export cannot {problem}."))
                .with_code(ErrorCode::EIO)
        };
        let url = self.downloads.add(&self.download_session, &name, data.clone()).await;
        let url = url.map_err(|error| create_error(format!("store the file for its link: {error:#}")))?;
        let (mut result, logged_name) = (json!({}), name.clone());
        if self.context.session().is_operators() {
            let directory = self.context.config().export_dir.clone();
            let written = tokio::task::spawn_blocking(move || write_new_file(&directory, &name, &data)).await;
            let path = written.map_err(io::Error::from).flatten();
            result["path"] = path
                .map_err(|error| create_error(format!("write to exportDir: {error}")))?
                .to_string_lossy()
                .into();
        }
        if let Some(url) = url {
            result["url"] = url.into();
        }
        log.add_export(ExportRecord { name: logged_name, path: result["path"].as_str().map(Into::into) });
        Ok(Payload::Json(result.to_string()))
    }
}

/// Writes `data` to `name` in `directory`, or to `NAME-2.EXT` and so on if that exists. The file appears whole.
fn write_new_file(directory: &Path, name: &str, data: &[u8]) -> io::Result<PathBuf> {
    if !directory.is_dir() {
        create_private_dir(directory)?;
    }
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(data)?;
    file.as_file().sync_all()?;
    let (stem, extension) = name.split_at(name.find('.').unwrap_or(name.len()));
    let (mut path, mut number) = (directory.join(name), 1);
    loop {
        match file.persist_noclobber(&path) {
            Ok(_) => return Ok(path),
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => file = failure.file,
            Err(failure) => return Err(failure.error),
        }
        number += 1;
        path = directory.join(format!("{stem}-{number}{extension}"));
    }
}
