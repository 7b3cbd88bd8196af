//! The MCP resources: a session's files and stubs, at `onemcp:///PATH`, and those of the upstream servers.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use onemcp_core::session::SessionRegistry;
use onemcp_core::tools::{ToolRegistry, ToolView};
use onemcp_protocol::files::TOOLS_DIR;
use onemcp_vfs::Generated;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rmcp::ErrorData;
use rmcp::model::{
    ListResourceTemplatesResult, ListResourcesResult, ReadResourceResult, Resource, ResourceContents,
    ResourceTemplate,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::transport::SessionBinding;

const URI_PREFIX: &str = "onemcp://";
const ESCAPED_CHARACTERS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const PAGE_SIZE: usize = 1000;

pub(super) struct ResourceHandler {
    sessions: Arc<SessionRegistry>,
    tool_registry: Arc<ToolRegistry>,
}

impl ResourceHandler {
    pub fn new(sessions: Arc<SessionRegistry>, tool_registry: Arc<ToolRegistry>) -> Self {
        Self { sessions, tool_registry }
    }

    pub async fn list_templates(
        &self,
        binding: &SessionBinding,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let view = self.create_view(binding)?;
        let mut templates = vec![ResourceTemplate::new(format!("{URI_PREFIX}/{{+path}}"), "Session file")];
        templates.extend(convert_entries(&view, view.list_resource_templates().await));
        Ok(ListResourceTemplatesResult::with_all_items(templates))
    }

    pub async fn list_resources(
        &self,
        binding: &SessionBinding,
        cursor: Option<String>,
    ) -> Result<ListResourcesResult, ErrorData> {
        let start_index = cursor
            .map_or(Ok(0), |cursor| cursor.parse())
            .map_err(|_| ErrorData::invalid_params("Unknown cursor.", None))?;
        let view = self.create_view(binding)?;
        view.wait_for_servers("", || true).await;
        let files = view.context().list_readable_files().await.map_err(to_internal_error)?;
        let stubs = view.names().into_iter().map(|name| (format!("{TOOLS_DIR}/{name}"), None));

        let to_resource = |(path, size): (String, Option<u64>)| {
            let mut resource = Resource::new(
                format!("{URI_PREFIX}{}", utf8_percent_encode(&path, ESCAPED_CHARACTERS)),
                path,
            );
            resource.description =
                Some(if size.is_some() { "Session file" } else { "TypeScript stub" }.into());
            resource.size = size;
            resource
        };
        let upstream_resources = convert_entries(&view, view.list_resources().await);
        let files = files.into_iter().map(|(path, size)| (path, Some(size))).map(to_resource);
        let mut entries = files.chain(upstream_resources).chain(stubs.map(to_resource)).skip(start_index);
        let mut page = ListResourcesResult::with_all_items(entries.by_ref().take(PAGE_SIZE).collect());
        page.next_cursor = entries.next().map(|_| (start_index + PAGE_SIZE).to_string());
        Ok(page)
    }

    /// Reads the file that `uri` names. [`is_file_uri`] must be true for it.
    pub async fn read_file(
        &self,
        binding: &SessionBinding,
        uri: String,
    ) -> Result<ReadResourceResult, ErrorData> {
        let not_found = |message: String| ErrorData::resource_not_found(message, Some(json!({ "uri": uri })));
        let path = percent_decode_str(&uri[URI_PREFIX.len()..]).decode_utf8_lossy().into();
        let view = self.create_view(binding)?;
        let max_bytes = view.context().policy().limits().result_bytes;
        let bytes = view
            .read_bytes(path, Some(max_bytes.saturating_add(1)))
            .await
            .map_err(|error| not_found(error.message))?;
        if bytes.len() as u64 > max_bytes {
            return Err(to_internal_error(format!(
                "The file is over {max_bytes} bytes, the limit (policy.limits.resultBytes)."
            )));
        }
        let contents = match str::from_utf8(&bytes) {
            Ok(text) => ResourceContents::text(view.context().mask_credentials(text.into()), uri),
            Err(_) => ResourceContents::blob(BASE64_STANDARD.encode(&*bytes), uri)
                .with_mime_type("application/octet-stream"),
        };
        Ok(ReadResourceResult::new(vec![contents]))
    }

    /// A request without a session gets an empty one, which has only the stubs and the mounts.
    pub fn create_view(&self, binding: &SessionBinding) -> Result<Arc<ToolView>, ErrorData> {
        let create_empty_session = || {
            self.sessions
                .create_temporary_for(&binding.origin)
                .inspect(|session| self.sessions.unload(session))
        };
        let session =
            binding.session().cloned().map_or_else(create_empty_session, Ok).map_err(to_internal_error)?;
        Ok(ToolView::for_request(&self.tool_registry, session, binding.origin.clone()))
    }
}

pub(super) fn is_file_uri(uri: &str) -> bool {
    uri.strip_prefix(URI_PREFIX).is_some_and(|path| path.starts_with('/'))
}

/// Masks the credentials in what a server has sent, and parses it.
pub(super) fn convert_result<T: DeserializeOwned>(view: &ToolView, value: &Value) -> Result<T, ErrorData> {
    serde_json::from_str(&view.context().mask_credentials(value.to_string()))
        .map_err(|error| to_internal_error(format!("The server's result is invalid: {error}")))
}

/// An invalid entry is skipped without affecting the others.
pub(super) fn convert_entries<T: DeserializeOwned>(view: &ToolView, entries: Vec<Value>) -> Vec<T> {
    entries.iter().filter_map(|entry| convert_result(view, entry).ok()).collect()
}

fn to_internal_error(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}
