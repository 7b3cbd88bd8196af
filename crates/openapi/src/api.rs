//! Reads a whole document: its base URL and its operations.

use std::collections::{BTreeMap, HashMap};

use http::{Method, Request};
use onemcp_system::address::{is_loopback_host, is_non_public};
use serde_json::Value;
use serde_json::value::RawValue;
use url::{Host, Url};

use crate::document::{Document, list_members};
use crate::operation::{Operation, OperationSource};

const METHODS: [&str; 8] = ["get", "head", "post", "put", "patch", "delete", "options", "trace"];

/// A document and the entry's settings.
pub struct Source<'a> {
    pub bytes: &'a [u8],
    /// `None` for a file.
    pub document_url: Option<&'a Url>,
    pub base_url: Option<&'a Url>,
    pub headers: &'a BTreeMap<String, String>,
}

/// What is needed to call the operations.
pub struct Api {
    base_url: Url,
    cookie: Option<String>,
    operations: HashMap<String, Operation>,
}

/// What is shown of the operations.
#[derive(Default)]
pub struct Description {
    /// Entries of `tools/list`.
    pub tools: Vec<Value>,
    /// The document's `info.description`.
    pub instructions: Option<String>,
    /// The reason for each operation that is not a tool.
    pub unsupported: BTreeMap<String, String>,
}

impl Api {
    /// An error completes a sentence about the document.
    pub fn load(source: &Source<'_>) -> Result<(Self, Description), String> {
        let document = Document::parse(source.bytes)?;
        let base_url = match source.base_url {
            Some(base_url) => base_url.clone(),
            None => read_base_url(&document.0["servers"], source.document_url)?,
        };
        let mut api =
            Self { base_url, cookie: source.headers.get("cookie").cloned(), operations: HashMap::new() };
        let instructions = document.0["info"]["description"].as_str().map(Into::into);
        let mut description = Description { instructions, ..Description::default() };
        for (path, path_item) in
            list_members(&document.0["paths"]).filter(|(path, _)| !path.starts_with("x-"))
        {
            match document.resolve(path_item) {
                Ok(path_item) => api.add_operations(&document, path, path_item, source, &mut description),
                Err(reason) => drop(description.unsupported.insert(path.clone(), reason)),
            }
        }
        Ok((api, description))
    }

    pub fn base_url(&self) -> &Url {
        &self.base_url
    }

    /// An error names the invalid argument.
    pub fn build_request(&self, tool: &str, arguments: &RawValue) -> Result<Request<Vec<u8>>, String> {
        let operation = self.operations.get(tool).ok_or("the document no longer has this operation")?;
        operation.build_request(&self.base_url, self.cookie.as_deref(), arguments)
    }

    fn add_operations(
        &mut self,
        document: &Document,
        path: &str,
        path_item: &Value,
        source: &Source<'_>,
        description: &mut Description,
    ) {
        for (key, definition) in list_members(path_item).filter(|(key, _)| METHODS.contains(&key.as_str())) {
            let name = self.choose_name(definition["operationId"].as_str().unwrap_or_default(), key, path);
            let method = key.to_uppercase().parse::<Method>().expect("`METHODS` has only valid methods");
            let servers =
                definition.get("servers").or(path_item.get("servers")).filter(|it| it[0].is_object());
            let has_other_base_url = servers.is_some_and(|servers| {
                servers[0]["url"] != document.0["servers"][0]["url"]
                    && read_base_url(servers, source.document_url).ok().as_ref() != Some(&self.base_url)
            });
            let operation = match has_other_base_url {
                true => Err("it has its own `servers`, and requests go only to the base URL".into()),
                false => OperationSource { document, method, path, path_item, definition }
                    .read(&name, source.headers),
            };
            match operation {
                Ok((operation, tool)) => {
                    self.operations.insert(name, operation);
                    description.tools.push(tool);
                }
                Err(reason) => drop(description.unsupported.insert(name, reason)),
            }
        }
    }

    /// An operation with no ID, or with another's, is named by its method and path.
    fn choose_name(&self, operation_id: &str, method: &str, path: &str) -> String {
        let words = path.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let derived = [method].into_iter().chain(words).collect::<Vec<_>>().join("_");
        let numbered = (2..).map(|number| format!("{derived}_{number}"));
        let mut candidates = [operation_id.trim().to_owned(), derived.clone()].into_iter().chain(numbered);
        candidates
            .find(|name| !name.is_empty() && !self.operations.contains_key(name))
            .expect("it is endless")
    }
}

fn read_base_url(servers: &Value, document_url: Option<&Url>) -> Result<Url, String> {
    let mut text = servers[0]["url"].as_str().unwrap_or("/").to_owned();
    for (name, variable) in list_members(&servers[0]["variables"]) {
        text = text.replace(&format!("{{{name}}}"), variable["default"].to_string().trim_matches('"'));
    }
    let url = Url::options().base_url(document_url).parse(&text).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https") && !text.contains('{'));
    let url = url.ok_or("has no absolute base URL in `servers`. Give the entry a \"url\"")?;
    let is_other_host = |document_url: &Url| document_url.host() != url.host() && !is_private(document_url);
    if is_private(&url) && document_url.is_some_and(is_other_host) {
        return Err(
            "has a private address in `servers`. If that is intended, give it as the entry's \"url\"".into(),
        );
    }
    Ok(url)
}

fn is_private(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => is_non_public(address.into()),
        Some(Host::Ipv6(address)) => is_non_public(address.into()),
        host => host.is_some_and(|host| is_loopback_host(&host)),
    }
}
