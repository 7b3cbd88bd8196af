//! The effects of the step in progress, and the functions through which `js/` adds to them.

use std::cell::{Cell, RefCell};

use onemcp_protocol::Blob;
use onemcp_protocol::files::{FileRequest, Search, SearchKind, WriteMode};
use onemcp_protocol::step::{Call, Effect, FetchRequest, Outcome, Redirect, Request, decode};
use rquickjs::convert::List;
use rquickjs::{Ctx, Error, Function, Object, Result, TypedArray, Value};

use crate::text::Text;

thread_local! {
    static EFFECTS: RefCell<Vec<Effect>> = const { RefCell::new(Vec::new()) };
    static LAST_ID: Cell<u32> = const { Cell::new(0) };
    static FINISHED: Cell<bool> = const { Cell::new(false) };
}

pub fn take_effects() -> Vec<Effect> {
    EFFECTS.take()
}

pub fn is_finished() -> bool {
    FINISHED.get()
}

/// Ends the run, unless it has already ended.
pub fn finish(outcome: Outcome) {
    emit(Effect::Finish(outcome));
    FINISHED.set(true);
}

fn emit(effect: Effect) {
    if !is_finished() {
        EFFECTS.with_borrow_mut(|effects| effects.push(effect));
    }
}

fn emit_request(request: Request) -> u32 {
    let id = LAST_ID.get() + 1;
    LAST_ID.set(id);
    emit(Effect::Request { id, request });
    id
}

pub fn install<'js>(ctx: &Ctx<'js>, natives: &Object<'js>) -> Result<()> {
    macro_rules! define {
        ($name:literal, $function:expr) => {
            natives.set($name, Function::new(ctx.clone(), $function)?)?
        };
    }
    define!("timer", |ms| emit_request(Request::Timer { ms }));
    define!("tool", |Text(server), Text(tool), Text(arguments), raw| {
        emit_request(Request::Call(Call::Tool { server, tool, arguments, raw }))
    });
    define!("searchTools", |Text(query), max_results| emit_request(Request::Call(Call::SearchTools {
        query,
        max_results
    })));
    define!("fetch", |fields: Object| parse_fetch_request(&fields)
        .map(|request| emit_request(Request::Call(Call::Fetch(request)))));
    define!("file", |fields: Object| parse_file_request(&fields)
        .map(|request| emit_request(Request::File(request))));
    define!("encodedFile", |bytes| convert_to_blob(bytes).and_then(|bytes| {
        let request = decode(&bytes).map_err(|_| Error::new_from_js("bytes", "file request"))?;
        Ok(emit_request(Request::File(request)))
    }));
    define!("exportFile", |Text(name), data| convert_to_blob(data)
        .map(|data| emit_request(Request::Call(Call::Export { name, data }))));
    define!("cancel", |id| emit(Effect::Cancel { id }));
    define!("returned", |text: Option<Text>, blocks| {
        finish(Outcome::Returned { text: text.map(|text| text.0), blocks });
    });
    define!("threw", |Text(message), Text(stack)| finish(Outcome::Threw { message, stack }));
    Ok(())
}

fn get_text_field(fields: &Object<'_>, key: &str) -> Result<String> {
    fields.get(key).map(|Text(text)| text)
}

/// A string as UTF-8, or a `Uint8Array`.
#[expect(unsafe_code, reason = "rquickjs lends a buffer's bytes only unsafely")]
fn convert_to_blob(value: Value<'_>) -> Result<Blob> {
    if value.is_string() {
        return value.get().map(|Text(text)| text.into());
    }
    let array = TypedArray::<u8>::from_value(value)?;
    // SAFETY: the bytes are copied before any JavaScript can run.
    Ok(unsafe { array.as_bytes() }.unwrap_or_default().to_vec().into())
}

fn parse_fetch_request(fields: &Object<'_>) -> Result<FetchRequest> {
    let headers: Vec<List<(Text, Text)>> = fields.get("headers")?;
    Ok(FetchRequest {
        method: get_text_field(fields, "method")?,
        url: get_text_field(fields, "url")?,
        headers: headers.into_iter().map(|List((Text(name), Text(value)))| (name, value)).collect(),
        body: fields.get::<_, Option<Value>>("body")?.map(convert_to_blob).transpose()?,
        redirect: match get_text_field(fields, "redirect")?.as_str() {
            "manual" => Redirect::Manual,
            "error" => Redirect::Error,
            _ => Redirect::Follow,
        },
    })
}

fn parse_file_request(fields: &Object<'_>) -> Result<FileRequest> {
    let path = get_text_field(fields, "path")?;
    let write = |path, mode| {
        Ok::<_, Error>(FileRequest::Write { path, data: convert_to_blob(fields.get("data")?)?, mode })
    };
    let search = |path, kind| {
        Ok::<_, Error>(FileRequest::Search(Search {
            kind,
            pattern: get_text_field(fields, "pattern")?,
            path,
            file_pattern: fields.get::<_, Option<Text>>("filePattern")?.map(|pattern| pattern.0),
            case_sensitive: fields.get("caseSensitive")?,
            max_results: fields.get("maxResults")?,
        }))
    };
    Ok(match get_text_field(fields, "op")?.as_str() {
        "read" => FileRequest::Read {
            path,
            offset: fields.get("position")?,
            length: fields.get("length")?,
            text: fields.get("text")?,
        },
        "overwrite" => write(path, WriteMode::Overwrite)?,
        "append" => write(path, WriteMode::Append)?,
        "create" => write(path, WriteMode::Create)?,
        "readdir" => FileRequest::ReadDir { path, recursive: fields.get("recursive")? },
        "mkdir" => FileRequest::MakeDir { path },
        "stat" => FileRequest::Stat { path },
        "remove" => FileRequest::Remove { path, recursive: fields.get("recursive")? },
        "rename" => FileRequest::Rename { from: path, to: get_text_field(fields, "to")? },
        "files" => search(path, SearchKind::Files)?,
        "content" => search(path, SearchKind::Content)?,
        _ => return Err(Error::new_from_js("string", "file operation")),
    })
}
