//! A resolved upstream server, with variables expanded and paths absolute.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use onemcp_protocol::Digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;
use wildmatch::WildMatch;

/// Where an entry was written. A later scope replaces an earlier one's entry of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    User,
    Project,
    Local,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::User => "user",
            Self::Project => "project",
            Self::Local => "local",
        })
    }
}

/// A server that may be used.
#[derive(Debug, Clone, PartialEq)]
pub struct Server {
    pub name: String,
    /// For display.
    pub title: Option<String>,
    pub description: Option<String>,
    pub scope: Scope,
    /// The file that holds the entry.
    pub source: PathBuf,
    pub transport: TransportConfig,
    /// App sessions share the operator's process or connection instead of getting one each.
    pub shared: bool,
    /// Tools to list beside the relay's own four.
    pub direct: Vec<String>,
    pub oauth: Option<OAuth>,
    /// App sessions may use it although it is in the user scope or has the operator's OAuth login.
    pub apps: bool,
    /// The maximum number of calls in progress.
    pub concurrency: Option<NonZeroUsize>,
    /// Replaces `relay.serverStartMs`.
    pub start_timeout: Option<Duration>,
    pub call_timeout: Option<Duration>,
    /// Whether the server gets the roots of the operator's clients.
    pub accepts_roots: bool,
    pub(crate) include_tools: Option<Vec<String>>,
    pub(crate) exclude_tools: Vec<String>,
    pub(crate) ask_tools: Vec<String>,
}

/// How a server is reached.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub enum TransportConfig {
    Stdio(Program),
    Http(Endpoint),
    /// The relay starts the program, waits until the URL responds, and connects to it.
    SelfHosted(Program, Endpoint),
    OpenApi(OpenApi),
}

/// An HTTP API and the document that describes it.
#[derive(Clone, PartialEq, Serialize)]
pub struct OpenApi {
    pub document: DocumentLocation,
    /// Overrides the document's `servers`.
    pub base_url: Option<Url>,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize)]
pub enum DocumentLocation {
    /// An absolute path.
    File(String),
    Url(Url),
}

/// A process to start.
#[derive(Clone, PartialEq, Serialize)]
pub struct Program {
    /// A bare name to look up on `PATH`, or an absolute path.
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Absolute: the entry's `cwd`, else its file's directory, or the working directory for the user scope.
    #[serde(skip)]
    pub cwd: PathBuf,
}

/// An `http` or `https` address to connect to.
#[derive(Clone, PartialEq, Serialize)]
pub struct Endpoint {
    pub url: Url,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    /// The entry says `sse`, which is Streamable HTTP or the older HTTP+SSE.
    #[serde(skip)]
    pub prefers_sse: bool,
}

/// Client credentials for an authorization server without dynamic client registration.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuth {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The loopback port of the registered redirect URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callback_port: Option<u16>,
    /// Accepts a sign-in page on another origin than the issuer's, although its redirect has no `iss`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_missing_issuer: bool,
}

impl Server {
    /// Returns true if the entry's `includeTools` and `excludeTools` keep the tool `name`. An exclusion ignores case,
    /// so that a mistyped one still holds.
    pub fn includes_tool(&self, name: &str) -> bool {
        let is_included = |globs: &Vec<String>| globs.iter().any(|glob| WildMatch::new(glob).matches(name));
        self.include_tools.as_ref().is_none_or(is_included)
            && !self.exclude_tools.iter().any(|glob| WildMatch::new_case_insensitive(glob).matches(name))
    }

    /// Returns the URL that an OAuth login applies to. An `authorization` header replaces a login.
    pub fn login_url(&self) -> Option<&Url> {
        let endpoint = self.transport.endpoint()?;
        (!endpoint.headers.contains_key("authorization")).then_some(&endpoint.url)
    }

    /// Returns a hash that is equal for entries with the same program or endpoint.
    pub fn fingerprint(&self) -> Digest {
        let cwd = self.transport.program().map(|program| program.cwd.to_string_lossy());
        Digest::of(serde_json::json!([self.transport, cwd, self.oauth]).to_string())
    }
}

impl TransportConfig {
    pub fn program(&self) -> Option<&Program> {
        match self {
            Self::Stdio(program) | Self::SelfHosted(program, _) => Some(program),
            Self::Http(_) | Self::OpenApi(_) => None,
        }
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        match self {
            Self::Http(endpoint) | Self::SelfHosted(_, endpoint) => Some(endpoint),
            Self::Stdio(_) | Self::OpenApi(_) => None,
        }
    }

    /// `stdio`, `http`, `sse`, `self-hosted` or `openapi`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Stdio(_) => "stdio",
            Self::Http(Endpoint { prefers_sse: true, .. }) => "sse",
            Self::Http(_) => "http",
            Self::SelfHosted(..) => "self-hosted",
            Self::OpenApi(_) => "openapi",
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("command", &self.command)
            .field("env", &self.env.keys())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.url.origin().ascii_serialization();
        f.debug_struct("Endpoint")
            .field("origin", &origin)
            .field("headers", &self.headers.keys())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for OpenApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenApi").field("headers", &self.headers.keys()).finish_non_exhaustive()
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").field("client_id", &self.client_id).finish_non_exhaustive()
    }
}
