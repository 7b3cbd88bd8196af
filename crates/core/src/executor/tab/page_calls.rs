//! Follows the calls that a run makes within its tab, to the page's own tools.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use onemcp_catalog::Tool;
use onemcp_protocol::journal::SideEffect;
use onemcp_protocol::policy::policy_error;
use onemcp_protocol::step::{Answer, Payload};
use onemcp_protocol::tab::{PageTool, Report};

use crate::broker::{Broker, PageCall};
use crate::session::TabPresence;

pub(super) struct PageCalls<'a> {
    broker: &'a Broker,
    tools: Vec<Arc<Tool>>,
    active: HashMap<u32, PageCall<'a>>,
    /// The backend cannot replay a run that has received a result in its tab.
    pub has_call: bool,
    /// No host can replay a run that has made such a call.
    pub has_side_effect: bool,
}

impl<'a> PageCalls<'a> {
    pub fn new(broker: &'a Broker, presence: &TabPresence) -> Self {
        Self {
            broker,
            tools: broker.list_page_tools(presence),
            active: HashMap::new(),
            has_call: false,
            has_side_effect: false,
        }
    }

    pub fn list_tools(&self) -> Vec<PageTool> {
        let describe_tool = |tool: &Arc<Tool>| PageTool {
            name: tool.name().into(),
            properties: [Some(tool.name()), tool.call().strip_prefix("tools.")]
                .into_iter()
                .flatten()
                .map(String::from)
                .collect(),
            has_side_effect: tool.side_effect() != SideEffect::None,
        };
        self.tools.iter().map(describe_tool).collect()
    }

    /// Records the page calls of `report`. Returns the ID and the answer of each call that waits for its record.
    pub fn add_report(&mut self, report: &Report) -> Vec<(u32, BoxFuture<'a, Answer>)> {
        let (broker, mut permits) = (self.broker, Vec::new());
        for (id, name) in &report.page_calls {
            self.has_call = true;
            broker
                .journal()
                .set_resume_blocker(Some("it called its page's tools, whose results only that tab had"));
            let tool = self.tools.iter().find(|tool| tool.name() == name).cloned();
            let tool = tool.ok_or_else(|| policy_error("The page has no such tool."));
            match tool.and_then(|tool| Ok((broker.begin_page_call(*id, &tool)?, tool))) {
                Ok((call, tool)) => {
                    if let Some(index) = call.entry_index {
                        self.has_side_effect = true;
                        let permit = async move {
                            broker.mark_page_call_sent(index, &tool).await.map(|()| Payload::None)
                        };
                        permits.push((*id, permit.boxed()));
                    }
                    self.active.insert(*id, call);
                }
                Err(error) => permits.push((*id, std::future::ready(Err(error)).boxed())),
            }
        }
        for (id, is_success) in &report.page_outcomes {
            self.active.remove(id).into_iter().for_each(|call| call.complete(*is_success));
        }
        permits
    }
}
