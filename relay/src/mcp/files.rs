//! The `read`, `write` and `search` tools.

use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use onemcp_core::tools::ToolView;
use onemcp_protocol::files::{Edit, FileRequest, LOCAL_DIR, Search, SearchKind, TOOLS_DIR, WriteMode};
use onemcp_protocol::policy::policy_error;
use onemcp_protocol::step::{Answer, ErrorCode, ErrorName, Payload, ScriptError};
use onemcp_text::fold_name;
use onemcp_vfs::Generated;
use rmcp::model::ContentBlock;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::file_access::FileAccess;

const DEFAULT_READ_BYTES: u64 = 50_000;
/// In base64, this stays under the 5 MB that some model APIs accept.
const MAX_IMAGE_BYTES: u64 = 3_750_000;
const IMAGE_HEADER_BYTES: u64 = 12;
const DEFAULT_MAX_RESULTS: u32 = 100;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    #[default]
    #[serde(alias = "utf-8")]
    Utf8,
    Base64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ReadInput {
    path: String,
    #[serde(default)]
    offset: u64,
    limit: Option<u64>,
    #[serde(default)]
    encoding: Encoding,
    max_bytes: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct WriteInput {
    path: String,
    content: Option<String>,
    #[serde(default)]
    mode: WriteMode,
    #[serde(default)]
    encoding: Encoding,
    #[serde(default)]
    edits: Vec<Edit>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SearchInput {
    #[serde(alias = "query")]
    pattern: String,
    r#type: Option<SearchType>,
    path: Option<String>,
    file_pattern: Option<String>,
    #[serde(default)]
    case_sensitive: bool,
    max_results: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum SearchType {
    Tools,
    Files,
    Content,
}

pub(super) async fn handle_read(files: &FileAccess, input: ReadInput) -> Result<ContentBlock, ScriptError> {
    if is_resource_uri(&input.path) {
        return read_resource(&files.view, input).await;
    }

    let path = (input.encoding == Encoding::Utf8).then(|| input.path.clone());
    let text = read_text(files, input).await?;
    let Some(path) = path.filter(|_| text.contains(['\0', char::REPLACEMENT_CHARACTER])) else {
        return Ok(ContentBlock::text(text));
    };
    let image_type = find_image_type(&files.read_bytes(path.clone(), IMAGE_HEADER_BYTES).await?);
    let problem = match image_type {
        Some(mime_type)
            if let bytes = files.read_bytes(path.clone(), MAX_IMAGE_BYTES + 1).await?
                && bytes.len() as u64 <= MAX_IMAGE_BYTES =>
        {
            check_no_credential(&files.view, &bytes)?;
            return Ok(ContentBlock::image(BASE64_STANDARD.encode(&*bytes), mime_type));
        }
        Some(_) => format!("is an image of over {MAX_IMAGE_BYTES} bytes"),
        None if text.contains('\0') => "is not UTF-8 text".into(),
        None => {
            return Ok(ContentBlock::text(
                text + "\n[\u{fffd} marks bytes that are not UTF-8. In a script, pass `encoding` to read().]",
            ));
        }
    };
    Err(ScriptError::new(
        ErrorName::Error,
        format!("{path} {problem}. Read it in a script, with its `encoding` or as \"bytes\"."),
    ))
}

fn is_resource_uri(path: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+.-".contains(c))
    };
    path.starts_with("urn:") || path.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
}

async fn read_resource(view: &ToolView, input: ReadInput) -> Result<ContentBlock, ScriptError> {
    let text = match view.read_resource_content(&input.path, None).await? {
        Payload::Text(text) => text,
        Payload::Bytes(bytes) => match find_image_type(&bytes)
            .filter(|_| bytes.len() as u64 <= MAX_IMAGE_BYTES)
        {
            Some(mime_type) => {
                check_no_credential(view, &bytes)?;
                return Ok(ContentBlock::image(BASE64_STANDARD.encode(&*bytes), mime_type));
            }
            None => String::from_utf8(bytes.to_vec()).map_err(|_| {
                let message = format!("{} is not UTF-8 text. Read it in a script, as \"bytes\".", input.path);
                ScriptError::new(ErrorName::Error, message)
            })?,
        },
        _ => unreachable!("a resource is text or bytes"),
    };
    let text = view.context().mask_credentials(text);
    let lines = text.split_inclusive('\n').skip(input.offset as usize);
    let selected: String = lines.take(input.limit.map_or(usize::MAX, |limit| limit as usize)).collect();
    let end = selected.floor_char_boundary(input.max_bytes.unwrap_or(DEFAULT_READ_BYTES) as usize);
    let notice = (end < selected.len()).then(|| {
        format!("\n[Cut at byte {end} of {}. Raise maxBytes, or filter it in a script.]", selected.len())
    });
    Ok(ContentBlock::text(selected[..end].to_owned() + &notice.unwrap_or_default()))
}

/// Recognizes the formats that models accept.
fn find_image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        _ => (bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP")).then_some("image/webp"),
    }
}

/// Masking would corrupt binary data, and cannot be applied after encoding.
fn check_no_credential(view: &ToolView, bytes: &[u8]) -> Result<(), ScriptError> {
    match view.context().secrets().contains_credential(bytes) {
        true => Err(policy_error("The file contains a credential. Read it as text, or use it in a script.")),
        false => Ok(()),
    }
}

async fn read_text(files: &FileAccess, input: ReadInput) -> Result<String, ScriptError> {
    let (view, ReadInput { path, offset, limit, encoding, max_bytes }) = (&files.view, input);
    if path.starts_with(TOOLS_DIR) {
        view.wait_for_servers(&path, || true).await;
    }

    let byte_limit =
        max_bytes.unwrap_or(DEFAULT_READ_BYTES).min(view.context().policy().limits().result_bytes);
    if encoding == Encoding::Base64 {
        let byte_limit = max_bytes.map_or(1 << 20, |_| byte_limit);
        let bytes = files.read_bytes(path, byte_limit + 1).await?;
        check_no_credential(view, &bytes)?;
        let truncation_notice = (bytes.len() as u64 > byte_limit)
            .then(|| format!("\n[Cut at {byte_limit} bytes. Raise maxBytes for more.]"));
        return Ok(BASE64_STANDARD.encode(&bytes[..bytes.len().min(byte_limit as usize)])
            + &truncation_notice.unwrap_or_default());
    }
    match files.read_lines(&path, offset, limit, byte_limit).await {
        Ok(lines) => Ok(match lines.more {
            Some(more) if more.mid_line => format!(
                "{}\n[Cut at byte {} of {}. Raise maxBytes, or filter it in a script.]",
                lines.text, more.byte, lines.size
            ),
            // The caller asked for these lines alone.
            Some(_) if limit == Some(lines.count) => lines.text,
            Some(more) => format!(
                "{}[{} of {} bytes. Continue with offset: {}]",
                lines.text, more.byte, lines.size, more.line
            ),
            None if lines.text.is_empty() && offset > 0 => "[The file has no lines past that offset.]".into(),
            None => lines.text,
        }),
        Err(error) if error.code == Some(ErrorCode::EISDIR) => list_directory(files, path).await,
        Err(error) => find_stub_by_folded_name(view, &path).ok_or(error),
    }
}

/// Returns the only stub whose folded name matches `path`. Search shows tool names in camelCase, while a
/// stub's file name uses the server's spelling.
fn find_stub_by_folded_name(view: &ToolView, path: &str) -> Option<String> {
    let folded_name = fold_name(path.strip_prefix(TOOLS_DIR)?.strip_prefix('/')?);
    let names = view.names();
    let mut candidates = names.iter().filter(|name| fold_name(name) == folded_name);
    let (Some(name), None) = (candidates.next(), candidates.next()) else { return None };
    view.text(name)
}

async fn list_directory(files: &FileAccess, path: String) -> Result<String, ScriptError> {
    const MAX_ENTRIES: usize = 200;
    #[derive(Deserialize)]
    struct DirectoryEntry {
        name: String,
        r#type: String,
    }
    let mut text = format!("{path} is a directory:");
    let entries: Vec<DirectoryEntry> =
        parse_json_answer(files.apply(&path.clone(), FileRequest::ReadDir { path, recursive: false }).await)?;
    for entry in entries.iter().take(MAX_ENTRIES) {
        let _ = write!(text, "\n{}{}", entry.name, if entry.r#type == "directory" { "/" } else { "" });
    }
    if entries.len() > MAX_ENTRIES {
        let _ = write!(text, "\n[{} more. Use search with type \"files\".]", entries.len() - MAX_ENTRIES);
    }
    Ok(text)
}

pub(super) async fn handle_write(files: &FileAccess, input: WriteInput) -> Result<String, ScriptError> {
    let WriteInput { path, content, mode, encoding, edits } = input;
    content
        .iter()
        .chain(edits.iter().map(|edit| &edit.new))
        .try_for_each(|text| files.view.context().check_unmasked(text))?;
    let target = path.clone();
    let type_error = |message: String| ScriptError::new(ErrorName::TypeError, message);
    let (summary, request) =
        match (content.filter(|content| !content.is_empty() || edits.is_empty()), edits.len()) {
            (Some(content), 0) => {
                let data = match encoding {
                    Encoding::Utf8 => content.into_bytes(),
                    Encoding::Base64 => BASE64_STANDARD
                        .decode(content.split_ascii_whitespace().collect::<String>())
                        .map_err(|error| type_error(format!("`content` is not base64: {error}")))?,
                };
                let verb = if mode == WriteMode::Append { "Appended" } else { "Wrote" };
                (
                    format!("{verb} {} bytes to {path}.", data.len()),
                    FileRequest::Write { path, data: data.into(), mode },
                )
            }
            (None, count @ 1..) => {
                (format!("Applied {count} edit(s) to {path}."), FileRequest::Edit { path, edits })
            }
            _ => return Err(type_error("Give either `content` or `edits`.".into())),
        };
    files.apply(&target, request).await.map(|_| summary)
}

pub(super) async fn handle_search(files: &FileAccess, input: SearchInput) -> Result<String, ScriptError> {
    #[derive(Deserialize)]
    struct SearchResults {
        matches: Vec<Match>,
        truncated: bool,
    }
    #[derive(Deserialize)]
    struct Match {
        path: String,
        line: Option<u64>,
        text: Option<String>,
    }
    let SearchInput { pattern, r#type, path, file_pattern, case_sensitive, max_results } = input;
    let view = &files.view;
    let kind = match r#type {
        Some(SearchType::Files) => SearchKind::Files,
        Some(SearchType::Content) => SearchKind::Content,
        None if path.is_some() || file_pattern.is_some() => SearchKind::Content,
        None | Some(SearchType::Tools) => {
            return Ok(view.search(&pattern, max_results.map(|count| count as usize)).await);
        }
    };
    let (path, max_results) =
        (path.unwrap_or_else(|| "/".into()), max_results.unwrap_or(DEFAULT_MAX_RESULTS));
    if path.starts_with(TOOLS_DIR) {
        view.wait_for_servers(&pattern, || true).await;
    }
    let search = Search { kind, pattern, path, file_pattern, case_sensitive, max_results };
    let run_search = async |search: Search| {
        parse_json_answer::<SearchResults>(
            files.apply(&search.path.clone(), FileRequest::Search(search)).await,
        )
    };
    let mut found = run_search(search.clone()).await?;
    if search.path == "/"
        && !found.truncated
        && view.context().session().is_app()
        && files.is_in_tab(LOCAL_DIR)
    {
        let local = run_search(restrict_to_local(search, found.matches.len())).await?;
        found.matches.extend(local.matches);
        found.truncated = local.truncated;
    }
    let line = |found: Match| match (found.line, found.text) {
        (Some(line), Some(text)) => format!("{}:{line}: {text}", found.path),
        _ => found.path,
    };
    let mut lines: Vec<_> = found.matches.into_iter().map(line).collect();
    if found.truncated {
        lines.push("[There are more. Narrow the search, or raise maxResults.]".into());
    }
    Ok(if lines.is_empty() { "No matches.".into() } else { lines.join("\n") })
}

/// Returns the part of a search from `/` that covers `/local`, after `match_count` other matches.
fn restrict_to_local(mut search: Search, match_count: usize) -> Search {
    let pattern = (search.kind == SearchKind::Files).then_some(&mut search.pattern);
    for glob in pattern
        .into_iter()
        .chain(&mut search.file_pattern)
        .filter(|glob| glob.contains('/') && !glob.starts_with('/'))
    {
        glob.insert(0, '/');
    }
    Search {
        path: LOCAL_DIR.into(),
        max_results: search.max_results.saturating_sub(match_count as u32),
        ..search
    }
}

fn parse_json_answer<T: DeserializeOwned>(answer: Answer) -> Result<T, ScriptError> {
    let Payload::Json(text) = answer? else { unreachable!("listings and searches are answered with JSON") };
    Ok(serde_json::from_str(&text).expect("the filesystem writes this JSON"))
}
