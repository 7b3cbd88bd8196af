//! Detects that a script passed the path of a session file to a server, which cannot open it.

use std::sync::Arc;

use onemcp_protocol::files::FileRequest;
use onemcp_vfs::{StorageOwner, Vfs};
use serde_json::Value;

use crate::tools::ToolView;

const MAX_SEARCHED_ARGUMENT_BYTES: usize = 8192;

/// Returns a top-level argument that is the path of a file in the sandbox, which a server cannot open.
pub(super) async fn find_session_path(tools: &Arc<ToolView>, arguments: &str) -> Option<String> {
    let arguments: Value =
        serde_json::from_str(Some(arguments).filter(|json| json.len() <= MAX_SEARCHED_ARGUMENT_BYTES)?)
            .ok()?;
    // The run itself has not looked at the file, so this must not count as its read.
    let vfs = Vfs { versions: Default::default(), ..tools.open_vfs("/") };
    for path in arguments.as_object()?.values().filter_map(Value::as_str).filter(|text| text.starts_with('/'))
    {
        let request = FileRequest::Read { path: path.into(), offset: 0, length: Some(0), text: false };
        if vfs.apply_to(StorageOwner::Session, request).await.is_ok() {
            return Some(path.into());
        }
    }
    None
}
