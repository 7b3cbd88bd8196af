//! What a server offers besides tools: resources, resource templates and prompts.

use std::collections::VecDeque;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ToolReply;

const MAX_LINKS: usize = 4096;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Features {
    pub capabilities: Capabilities,
    /// Objects, each with a string `uri`.
    pub resources: Vec<Value>,
    /// Objects, each with a string `uriTemplate`.
    pub resource_templates: Vec<Value>,
    /// Objects, each with a string `name`.
    pub prompts: Vec<Value>,
}

/// What a server declares in its handshake.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Capabilities {
    pub resources: bool,
    pub subscriptions: bool,
    pub prompts: bool,
    pub completions: bool,
    pub tool_changes: bool,
}

impl Capabilities {
    pub(crate) fn parse(declared: &Value) -> Self {
        Self {
            resources: declared["resources"].is_object(),
            subscriptions: declared["resources"]["subscribe"] == true,
            prompts: declared["prompts"].is_object(),
            completions: declared["completions"].is_object(),
            tool_changes: declared["tools"]["listChanged"] == true,
        }
    }

    pub(crate) fn has_lists(self) -> bool {
        self.resources || self.prompts
    }
}

/// The URIs that an instance's latest results have linked to. A server need not list them.
#[derive(Default)]
pub(crate) struct RecentLinks(Mutex<VecDeque<String>>);

impl RecentLinks {
    pub fn record(&self, reply: &ToolReply) {
        for uri in reply.list_links() {
            let mut links = self.0.lock();
            links.truncate(MAX_LINKS - 1);
            links.push_front(uri);
        }
    }

    pub fn contains(&self, uri: &str) -> bool {
        self.0.lock().iter().any(|link| link == uri)
    }
}
