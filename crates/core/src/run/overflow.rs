//! Limits the length of a reply. The full text of a longer one is saved to a session file.

use std::sync::Arc;

use onemcp_catalog::Shape;
use onemcp_protocol::files::{FileRequest, WriteMode};
use onemcp_protocol::path::is_within;
use onemcp_protocol::policy::{Access, LimitRules, Policy, Rules};
use onemcp_protocol::step::{ErrorName, Payload, ScriptError};
use onemcp_protocol::tab::MAX_REPLY_CHARS;
use onemcp_system::random::random_id;
use onemcp_system::time::now_ms;
use onemcp_text::truncate_with_ellipsis;
use onemcp_vfs::Vfs;
use serde::Deserialize;

use crate::tools::ToolView;

const MAX_SHAPE_BYTES: usize = 1500;
/// Older reply files are removed, so that they do not fill a session's quota.
const MAX_REPLY_FILES: usize = 50;

#[derive(Deserialize)]
struct ListedFile {
    name: String,
}

/// Returns the output followed by the value or the error. The error is never truncated.
pub(super) async fn format_reply(
    tools: &Arc<ToolView>,
    output: String,
    value: Option<&str>,
    error: Option<&str>,
) -> String {
    let mut text = output + value.unwrap_or_default();
    let error = error.unwrap_or_default();
    // The byte length is an upper bound, so short replies need no character count.
    let char_count = if text.len() + error.len() > MAX_REPLY_CHARS { text.chars().count() } else { 0 };
    if char_count > 0 && char_count + error.chars().count() > MAX_REPLY_CHARS {
        let json_value = value.filter(|value| {
            value.starts_with(['[', '{']) && serde_json::from_str::<serde::de::IgnoredAny>(value).is_ok()
        });
        let extension =
            if json_value.is_some_and(|value| value.len() == text.len()) { "json" } else { "txt" };
        let location = match Box::pin(save_reply(tools, text.clone() + error, extension)).await {
            Ok(path) => format!("All of it is in {path}: filter it in a script, or use read or search."),
            Err(error) => format!("It could not be saved: {error}"),
        };
        let shape = json_value
            .map(|value| truncate_with_ellipsis(&Shape::from_json(value).to_string(), MAX_SHAPE_BYTES));
        let shape = shape.map(|shape| format!(" The value's shape: {shape}")).unwrap_or_default();
        let notice =
            format!("\n[Cut: {char_count} characters, {} lines. {location}{shape}]\n", text.lines().count());
        let available_chars = MAX_REPLY_CHARS.saturating_sub(notice.chars().count() + error.chars().count());
        text.truncate(text.char_indices().nth(available_chars).map_or(text.len(), |(offset, _)| offset));
        text += &notice;
    } else if !error.is_empty() && !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text += error;
    if value.is_none() && text.ends_with('\n') {
        text.pop();
    }
    text
}

/// Saves `text` and returns its path. The relay writes the file, so the run's policy needs to allow only reading it.
pub(super) async fn save_reply(
    tools: &Arc<ToolView>,
    text: String,
    extension: &str,
) -> Result<String, ScriptError> {
    let policy = tools.context().policy();
    let (limits, mounts) = (policy.limits(), tools.context().config().policy.mounts());
    let mut candidates = ["/tmp"]
        .into_iter()
        .chain(policy.boundaries())
        .map(|base| format!("{}/replies", base.trim_end_matches('/')));
    let directory = candidates
        .find(|directory| {
            policy.access(directory) >= Access::Read
                && !mounts.iter().any(|mount| is_within(directory, &mount.target))
        })
        .ok_or_else(|| ScriptError::new(ErrorName::Error, "the policy leaves no readable directory."))?;
    let quota = LimitRules {
        session_bytes: Some(limits.session_bytes),
        session_files: Some(limits.session_files),
        ..LimitRules::default()
    };
    let relay_policy = Policy::new(Rules { limits: quota, ..Rules::default() });
    let vfs = Vfs { policy: &relay_policy, ..tools.open_vfs("/") };
    if let Ok(Payload::Json(listing)) =
        vfs.apply(FileRequest::ReadDir { path: directory.clone(), recursive: false }).await
    {
        let files: Vec<ListedFile> = serde_json::from_str(&listing).unwrap_or_default();
        for ListedFile { name } in
            files.into_iter().rev().filter(|file| file.name.starts_with("run-")).skip(MAX_REPLY_FILES - 1)
        {
            let _ = vfs
                .apply(FileRequest::Remove { path: format!("{directory}/{name}"), recursive: false })
                .await;
        }
    }
    let path = format!("{directory}/run-{:x}{}.{extension}", now_ms(), &random_id()[..4]);
    vfs.apply(FileRequest::Write { path: path.clone(), data: text.into(), mode: WriteMode::Create }).await?;
    Ok(path)
}
