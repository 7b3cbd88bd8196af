//! The MCP tasks extension. A task is a run that its client polls, and its ID is the run's.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use onemcp_core::caller::CallerMessage;
use onemcp_core::context::RequestContext;
use onemcp_core::record::RETENTION;
use onemcp_core::run::{Receipt, RunReport, RunService};
use onemcp_protocol::console::RunStatus;
use onemcp_system::random::random_id;
use onemcp_system::time::{format_timestamp, now_ms};
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolResult, DetailedTask, InputRequest, InputResponses, Task, TaskPayload, TaskStatus,
};
use serde_json::json;
use tokio::sync::mpsc;

use super::prompts::Prompt;
use super::run_js::convert_report;

pub(super) const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A call's run is detached from its request after this long.
pub(super) const TASK_DELAY: Duration = Duration::from_millis(500);
const MAX_FINISHED_TASKS: usize = 256;

pub(super) struct TaskHandler {
    runs: Arc<RunService>,
    /// The channels of the tasks that this process executes.
    channels: Mutex<HashMap<String, TaskChannel>>,
    /// Newest first.
    finished_tasks: Mutex<VecDeque<Arc<FinishedTask>>>,
}

/// A call that asked for a task and ended within [`TASK_DELAY`]. It may have no run.
pub(super) struct FinishedTask {
    id: String,
    /// The ID of the scoped token that made the call.
    owner: Option<String>,
    pub created_at: u64,
    pub result: CallToolResult,
    /// The reply counts as lost if the client never fetches it.
    pub receipt: Arc<Receipt>,
}

struct TaskChannel {
    messages: mpsc::Receiver<CallerMessage>,
    /// By the key under which the client answers them.
    prompts: BTreeMap<String, Prompt>,
}

impl TaskChannel {
    fn receive_prompts(&mut self) {
        let received = std::iter::from_fn(|| self.messages.try_recv().ok()).filter_map(Prompt::from_message);
        self.prompts.extend(received.map(|prompt| (random_id(), prompt)));
        self.prompts.retain(|_, prompt| !prompt.is_withdrawn());
    }
}

impl TaskHandler {
    pub fn new(runs: Arc<RunService>) -> Self {
        Self { runs, channels: Mutex::default(), finished_tasks: Mutex::default() }
    }

    /// Returns the task's ID.
    pub fn insert_finished_task(
        &self,
        owner: Option<&str>,
        result: CallToolResult,
        receipt: Arc<Receipt>,
    ) -> String {
        let id = random_id();
        let mut tasks = self.finished_tasks.lock();
        tasks.truncate(MAX_FINISHED_TASKS - 1);
        tasks.push_front(Arc::new(FinishedTask {
            id: id.clone(),
            owner: owner.map(Into::into),
            created_at: now_ms(),
            result,
            receipt,
        }));
        id
    }

    pub fn find_finished_task(&self, owner: Option<&str>, task_id: &str) -> Option<Arc<FinishedTask>> {
        self.finished_tasks
            .lock()
            .iter()
            .find(|task| task.id == task_id && task.owner.as_deref() == owner)
            .cloned()
    }

    pub async fn find_creation_time(&self, run_id: &str) -> u64 {
        self.runs.find_start_time(run_id).await.unwrap_or_else(now_ms)
    }

    /// Makes the run `run_id` a task. `messages` carries its prompts.
    pub fn create_task(&self, run_id: &str, messages: mpsc::Receiver<CallerMessage>) -> Task {
        let mut channels = self.channels.lock();
        channels.retain(|_, channel| !channel.messages.is_closed());
        channels.insert(run_id.into(), TaskChannel { messages, prompts: BTreeMap::new() });
        describe_task(run_id, now_ms())
    }

    /// Waits for the run's report for up to `duration`.
    pub async fn poll_run(
        &self,
        context: &RequestContext,
        run_id: &str,
        cancels: bool,
        duration: Duration,
    ) -> Result<Arc<RunReport>, ErrorData> {
        let report = self.runs.poll_run(context, run_id, cancels, duration).await;
        report.map_err(|error| ErrorData::invalid_params(error.message, None))
    }

    pub async fn get_task(&self, context: &RequestContext, run_id: &str) -> Result<DetailedTask, ErrorData> {
        let report = self.poll_run(context, run_id, false, Duration::ZERO).await?;
        let payload = match report.meta.status {
            RunStatus::Running => match self.list_prompts(run_id) {
                input_requests if input_requests.is_empty() => TaskPayload::Working,
                input_requests => TaskPayload::InputRequired { input_requests },
            },
            RunStatus::Cancelled => TaskPayload::Cancelled,
            _ => TaskPayload::Completed {
                result: serde_json::from_value(json!(convert_report(&report))).unwrap_or_default(),
            },
        };
        let mut task = describe_task(run_id, self.find_creation_time(run_id).await);
        // A cancelled task has no result, so this is where its client learns what was done.
        task.status_message = (payload == TaskPayload::Cancelled).then(|| report.text.clone());
        Ok(DetailedTask::new(task, payload))
    }

    pub fn answer_prompts(&self, run_id: &str, responses: InputResponses) {
        let mut channels = self.channels.lock();
        let Some(channel) = channels.get_mut(run_id) else { return };
        for (key, result) in responses {
            channel.prompts.remove(&key).into_iter().for_each(|prompt| prompt.answer(result.clone()));
        }
    }

    /// Removes the prompts that are open, to be sent as requests.
    pub fn take_prompts(&self, run_id: &str) -> Vec<Prompt> {
        let mut channels = self.channels.lock();
        let Some(channel) = channels.get_mut(run_id) else { return Vec::new() };
        channel.receive_prompts();
        std::mem::take(&mut channel.prompts).into_values().collect()
    }

    pub fn list_prompts(&self, run_id: &str) -> BTreeMap<String, InputRequest> {
        let mut channels = self.channels.lock();
        let Some(channel) = channels.get_mut(run_id) else { return BTreeMap::new() };
        channel.receive_prompts();
        channel.prompts.iter().map(|(key, prompt)| (key.clone(), prompt.request.clone())).collect()
    }
}

fn describe_task(run_id: &str, started_at: u64) -> Task {
    Task::new(run_id, TaskStatus::Working, format_timestamp(started_at), format_timestamp(now_ms()))
        .with_ttl_ms(RETENTION.as_millis() as u64)
        .with_poll_interval_ms(POLL_INTERVAL.as_millis() as u64)
}
