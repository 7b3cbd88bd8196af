//! The record of a call that a tab makes to its own page. The relay sees neither its arguments nor its result.

use onemcp_catalog::Tool;
use onemcp_protocol::APP_SERVER;
use onemcp_protocol::journal::{EntryState, JournalEntry, SideEffect, compute_key};
use onemcp_protocol::step::{ErrorName, Payload, ScriptError};

use crate::journal::Journal;
use crate::run_log::{ActiveCall, RunLog};

const PREVIEW: &str = "(kept in the tab)";

/// If it is dropped unfinished, the call's outcome stays unknown.
pub(crate) struct PageCall<'a> {
    journal: &'a Journal,
    active_call: ActiveCall<'a>,
    /// The call's journal entry. Only one with a side effect has an entry, because no replay can be answered from it.
    pub entry_index: Option<usize>,
}

impl<'a> PageCall<'a> {
    pub(super) fn begin(journal: &'a Journal, log: &'a RunLog, request_id: u32, tool: &Tool) -> Self {
        let (name, side_effect) = (tool.qualified_name(), tool.side_effect());
        let entry_index = (side_effect != SideEffect::None).then(|| {
            let key = compute_key([name.as_bytes(), &request_id.to_le_bytes()]);
            journal.add_call(JournalEntry {
                request_id,
                key,
                side_effect,
                name: name.into(),
                arguments: PREVIEW.into(),
                ..JournalEntry::default()
            })
        });
        Self { journal, active_call: log.begin_call(name.into(), PREVIEW), entry_index }
    }

    pub fn complete(self, is_success: bool) {
        let (state, answer) = match is_success {
            true => (EntryState::Succeeded, Ok(Payload::Text(PREVIEW.into()))),
            false => (EntryState::Failed, Err(ScriptError::new(ErrorName::ToolError, PREVIEW))),
        };
        self.active_call.complete(APP_SERVER, answer.as_ref(), is_success);
        self.entry_index.inspect(|index| self.journal.complete(*index, state, &answer));
    }
}
