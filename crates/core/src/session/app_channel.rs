//! Channels to the apps and pages that provide a session's own tools and approve its calls.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use onemcp_catalog::Server;
use onemcp_protocol::APP_SERVER;
use onemcp_protocol::console::{ApprovalRequest, Decision};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::binding::{RequestBinding, TabPresence};
use crate::run_log::RunClock;

/// Numbers the channels and their requests.
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// Where a channel's tools run. An app holds the API token; a page holds only an attach token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProviderKind {
    App,
    Page,
}

/// What an app or a page registers with its session.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AppRegistration {
    /// Entries as in `tools/list`, each with optional `aliases`.
    pub tools: Vec<Value>,
    /// Whether the app handles [`AppEvent::Approve`].
    pub approves: bool,
    /// See [`RequestBinding::client`].
    pub client: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum AppEvent {
    /// `arguments` is JSON text.
    Invoke {
        id: u64,
        tool: String,
        arguments: String,
        #[serde(rename = "request", skip_serializing_if = "Option::is_none")]
        request_id: Option<String>,
    },
    Approve {
        id: u64,
        #[serde(rename = "question")]
        request: ApprovalRequest,
        #[serde(rename = "request", skip_serializing_if = "Option::is_none")]
        request_id: Option<String>,
    },
    /// The request was cancelled.
    Abort { id: u64 },
}

/// Sent as `[id, reply]`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AppReply {
    /// The tool's return value.
    Value(Box<RawValue>),
    /// The message of the error that the tool threw.
    Error(String),
    Decision(Decision),
    /// The tool started or stopped waiting for user input, which pauses or resumes the run's clock.
    #[serde(rename = "asking")]
    AwaitingUser(bool),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AppCallError {
    #[error("{0}")]
    Threw(String),
    #[error(
        "The {provider} providing {tool} disconnected before it replied. The call may or may not have happened."
    )]
    Disconnected { provider: &'static str, tool: String },
}

/// All channels of one session.
#[derive(Default)]
pub struct AppChannels(Mutex<ChannelList>);

#[derive(Default)]
struct ChannelList {
    /// Newest first.
    channels: Vec<Arc<AppChannel>>,
    /// By the serial numbers of the selected channels, and whether the request is a page's.
    servers: HashMap<(Vec<u64>, bool), Arc<Server>>,
}

pub(crate) struct AppChannel {
    serial: u64,
    tab: Option<Arc<TabPresence>>,
    registration: AppRegistration,
    events: mpsc::UnboundedSender<AppEvent>,
    pending: Mutex<HashMap<u64, mpsc::UnboundedSender<AppReply>>>,
}

/// A request that awaits its reply. Dropping it before the reply aborts it.
struct PendingRequest<'a> {
    channel: &'a AppChannel,
    id: u64,
    replies: mpsc::UnboundedReceiver<AppReply>,
    is_complete: bool,
}

/// Iterates over the name and the aliases of a tool definition.
pub(super) fn list_tool_names(tool: &Value) -> impl Iterator<Item = &str> {
    tool["aliases"].as_array().into_iter().flatten().chain([&tool["name"]]).filter_map(Value::as_str)
}

impl AppChannels {
    pub(super) fn add(&self, channel: Arc<AppChannel>) {
        self.update(|channels| channels.insert(0, channel));
    }

    pub(super) fn remove(&self, channel: &Arc<AppChannel>) {
        self.update(|channels| channels.retain(|other| !Arc::ptr_eq(other, channel)));
    }

    fn update(&self, edit: impl FnOnce(&mut Vec<Arc<AppChannel>>)) {
        let mut list = self.0.lock();
        edit(&mut list.channels);
        list.servers.clear();
    }

    /// Returns the tools that a request with `binding` sees, as one server.
    pub fn get_server(&self, binding: &RequestBinding) -> Option<Arc<Server>> {
        let channels = self.select_channels(binding);
        if channels.iter().all(|channel| channel.registration.tools.is_empty()) {
            return None;
        }
        let key = (channels.iter().map(|channel| channel.serial).collect(), binding.is_page);
        let build_server = || {
            let (mut used_names, mut tools) = (HashSet::new(), Vec::new());
            for tool in channels.iter().flat_map(|channel| &channel.registration.tools) {
                if list_tool_names(tool).all(|name| !used_names.contains(name)) {
                    used_names.extend(list_tool_names(tool));
                    tools.extend((!binding.is_page || tool["backendOnly"] != true).then(|| tool.clone()));
                }
            }
            Server::new(APP_SERVER, "", &tools)
        };
        Some(self.0.lock().servers.entry(key).or_insert_with(build_server).clone())
    }

    pub(crate) fn find_provider(&self, binding: &RequestBinding, tool_name: &str) -> Option<Arc<AppChannel>> {
        let find_tool = |channel: Arc<AppChannel>| {
            let tool = channel.registration.tools.iter().find(|tool| tool["name"] == tool_name)?;
            let is_reachable = !binding.is_page || tool["backendOnly"] != true;
            Some(is_reachable.then_some(channel))
        };
        self.select_channels(binding).into_iter().find_map(find_tool).flatten()
    }

    /// A page is never an approver, because calls do not use its visitor's credentials. Its own runs belong to no
    /// app's request, so they have none.
    pub(crate) fn find_approver(&self, binding: &RequestBinding) -> Option<Arc<AppChannel>> {
        let is_approver = |channel: &Arc<AppChannel>| {
            channel.tab.is_none() && (channel.registration.approves || binding.request.is_some())
        };
        self.select_channels(binding).into_iter().find(is_approver).filter(|_| !binding.is_page)
    }

    /// Apps come before pages, so that a visitor cannot replace an app's tool. Then visible and newer ones come first.
    fn select_channels(&self, binding: &RequestBinding) -> Vec<Arc<AppChannel>> {
        let is_selected = |channel: &&Arc<AppChannel>| match &channel.tab {
            Some(tab) => binding.tab.as_ref().is_none_or(|id| id == tab.id()),
            None => binding.client.is_none() || binding.client == channel.registration.client,
        };
        let mut channels: Vec<_> = self.0.lock().channels.iter().filter(is_selected).cloned().collect();
        channels.sort_by_cached_key(|channel| channel.tab.as_ref().map(|tab| !tab.is_visible()));
        channels
    }

    /// Delivers a reply from a provider of `kind`. It is dropped unless a channel of that kind awaits `id`.
    pub fn deliver_reply(&self, kind: ProviderKind, id: u64, reply: AppReply) {
        let list = self.0.lock();
        let mut channels = list.channels.iter().filter(|channel| channel.kind() == kind);
        if let Some(sender) = channels.find_map(|channel| channel.pending.lock().get(&id).cloned()) {
            let _ = sender.send(reply);
        }
    }
}

impl AppChannel {
    /// `tab` is set for a page.
    pub(super) fn new(
        tab: Option<Arc<TabPresence>>,
        registration: AppRegistration,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<AppEvent>) {
        let (events, receiver) = mpsc::unbounded_channel();
        let serial = NEXT_ID.fetch_add(1, Relaxed);
        (Arc::new(Self { serial, tab, registration, events, pending: Mutex::default() }), receiver)
    }

    pub fn is_page(&self) -> bool {
        self.tab.is_some()
    }

    pub fn is_in_tab(&self, presence: &TabPresence) -> bool {
        self.tab.as_deref().is_some_and(|tab| std::ptr::eq(tab, presence))
    }

    fn kind(&self) -> ProviderKind {
        if self.tab.is_some() { ProviderKind::Page } else { ProviderKind::App }
    }

    /// Calls a tool. Returns the JSON text of its result. A page may pause `clock` for `max_pause` in all.
    pub async fn invoke(
        &self,
        binding: &RequestBinding,
        tool: &str,
        arguments: String,
        (clock, max_pause): (&RunClock, Duration),
    ) -> Result<String, AppCallError> {
        let mut request = self.send_request(|id| AppEvent::Invoke {
            id,
            tool: tool.into(),
            arguments,
            request_id: binding.request.clone(),
        });
        let mut pause = None;
        loop {
            let pause_limit = tokio::time::sleep(max_pause.saturating_sub(clock.total_extension()));
            let reply = tokio::select! {
                reply = request.replies.recv() => reply,
                () = pause_limit, if pause.is_some() && self.tab.is_some() => Some(AppReply::AwaitingUser(false)),
            };
            let Some(reply) = reply else { break };
            request.is_complete = matches!(reply, AppReply::Value(_) | AppReply::Error(_));
            match reply {
                AppReply::Value(text) => return Ok(Box::<str>::from(text).into()),
                AppReply::Error(message) => return Err(AppCallError::Threw(message)),
                AppReply::AwaitingUser(is_waiting) => pause = is_waiting.then(|| clock.pause()),
                AppReply::Decision(_) => {}
            }
        }
        let provider = if self.tab.is_none() { "app" } else { "page" };
        Err(AppCallError::Disconnected { provider, tool: tool.into() })
    }

    pub async fn request_approval(
        &self,
        binding: &RequestBinding,
        request: ApprovalRequest,
    ) -> Option<Decision> {
        let mut pending =
            self.send_request(|id| AppEvent::Approve { id, request, request_id: binding.request.clone() });
        let reply = pending.replies.recv().await?;
        pending.is_complete = true;
        if let AppReply::Decision(decision) = reply { Some(decision) } else { None }
    }

    pub(super) fn fail_pending_requests(&self) {
        self.pending.lock().clear();
    }

    fn send_request(&self, build_event: impl FnOnce(u64) -> AppEvent) -> PendingRequest<'_> {
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let (sender, replies) = mpsc::unbounded_channel();
        let mut pending = self.pending.lock();
        if self.events.send(build_event(id)).is_ok() {
            pending.insert(id, sender);
        }
        PendingRequest { channel: self, id, replies, is_complete: false }
    }
}

impl Drop for PendingRequest<'_> {
    fn drop(&mut self) {
        self.channel.pending.lock().remove(&self.id);
        if !self.is_complete {
            let _ = self.channel.events.send(AppEvent::Abort { id: self.id });
        }
    }
}
