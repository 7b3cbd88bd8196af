//! A run's reports to the relay. They are sent one at a time, so that the relay receives the replay log in
//! order and before the calls that depend on it. Activity during a request is batched into the next report.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use futures::channel::oneshot;
use futures::future::select;
use futures::task::AtomicWaker;
use js_sys::Date;
use onemcp_protocol::Blob;
use onemcp_protocol::step::{Answer, Call, OutputStream, Payload, encode};
use onemcp_protocol::tab::{ChannelRoute, Ending, EngineKind, HEARTBEAT_INTERVAL_MS, PageTool, Report};
use onemcp_runner::Reading;

use crate::engine::{EngineObserver, Output, append};
use crate::js::sleep;
use crate::overflow::{MAX_SENT_CHARS, split_at_char};
use crate::page::Notification;
use crate::relay::RequestError;
use crate::supervisor::Supervisor;

/// How long output is buffered, so that it can share a report with more output or with the result.
const OUTPUT_DELAY_MS: u32 = 50;

#[derive(Default)]
pub struct Outbox {
    /// All of stdout and of stderr so far.
    pub printed: RefCell<[String; 2]>,
    next: RefCell<Report>,
    /// Whether `next` must be sent immediately.
    urgent: Cell<bool>,
    waker: AtomicWaker,
    pending_calls: RefCell<HashMap<u32, oneshot::Sender<Answer>>>,
    /// Whether any call has been sent on the WebSocket.
    used_channel: Cell<bool>,
    pub engine: Cell<EngineKind>,
    busy_ms: Cell<f64>,
    local_use_reported: Cell<bool>,
    /// Completed once the relay has the report that announces a change to `/local`.
    local_write_receipt: Cell<Option<oneshot::Sender<()>>>,
    local_write_announced: Cell<bool>,
    /// Whether the relay would cut a long reply.
    pub is_reply_cut: Cell<bool>,
    /// Both streams, in order.
    transcript: RefCell<String>,
    sent_chars: Cell<usize>,
    /// The output beyond [`MAX_SENT_CHARS`] of a run that has used `/local`.
    withheld: RefCell<Output>,
    /// The output that the page has not been told of.
    unannounced: RefCell<Output>,
}

impl Outbox {
    pub async fn call(&self, id: u32, call: Call) -> Answer {
        self.send_immediately(|report| report.calls.push((id, call)));
        self.wait_for_answer(id).await
    }

    /// Reports a call within the tab. If `tool` has a side effect, this waits until the relay has recorded the call.
    pub async fn begin_page_call(&self, id: u32, tool: &PageTool) -> Answer {
        self.next.borrow_mut().page_calls.push((id, tool.name.clone()));
        if !tool.has_side_effect {
            return Ok(Payload::None);
        }
        self.send_immediately(|_| {});
        self.wait_for_answer(id).await
    }

    pub fn end_page_call(&self, id: u32, is_success: bool) {
        self.next.borrow_mut().page_outcomes.push((id, is_success));
    }

    /// Returns true if an answer may still have to come on the WebSocket.
    pub fn waits_on_channel(&self) -> bool {
        self.used_channel.get() && !self.pending_calls.borrow().is_empty()
    }

    async fn wait_for_answer(&self, id: u32) -> Answer {
        let (answer, answered) = oneshot::channel();
        self.pending_calls.borrow_mut().insert(id, answer);
        answered.await.expect(
            "a sender is removed from `pending_calls` only to send the answer or for a cancelled call",
        )
    }

    /// Tells the relay that the script has cancelled the call `id`, whose future must not be polled again.
    pub fn cancel_call(&self, id: u32) {
        if self.pending_calls.borrow_mut().remove(&id).is_some() {
            self.send_immediately(|report| report.cancelled.push(id));
        }
    }

    pub fn answer(&self, id: u32, answer: Answer) {
        if let Some(pending_calls) = self.pending_calls.borrow_mut().remove(&id) {
            let _ = pending_calls.send(answer);
        }
    }

    pub fn report_local_use(&self) {
        if !self.local_use_reported.replace(true) {
            self.send_immediately(|report| report.used_local = true);
        }
    }

    /// Completes once the relay knows that this run cannot be replayed.
    pub async fn announce_local_write(&self) {
        if self.local_write_announced.replace(true) {
            return;
        }
        let (receipt, received) = oneshot::channel();
        self.local_write_receipt.set(Some(receipt));
        self.report_local_use();
        self.send_immediately(|report| report.writes_local = true);
        // If the report fails, the run is withdrawn.
        let _ = received.await;
    }

    /// Returns all output, and the part of it that was not sent.
    pub fn take_transcript(&self) -> (String, Output) {
        (self.transcript.take(), self.withheld.take())
    }

    pub fn add_output(&self, output: Output) {
        self.next.borrow_mut().output.extend(output);
    }

    pub fn end(&self, ending: Ending, files: Option<Blob>, file_entries: Option<Blob>) {
        self.send_immediately(|report| {
            (report.ending, report.files, report.file_entries) = (Some(ending), files, file_entries)
        });
    }

    fn send_immediately(&self, add: impl FnOnce(&mut Report)) {
        add(&mut self.next.borrow_mut());
        self.urgent.set(true);
        self.waker.wake();
    }

    async fn wait_until(&self, ready: impl Fn() -> bool) {
        poll_fn(|cx| {
            self.waker.register(cx.waker());
            if ready() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Posts reports up to the one with the ending. Returns that ending if the relay accepted it.
    pub async fn deliver(&self, supervisor: &Supervisor, session: &str, run: &str) -> Option<Ending> {
        let post = async |report: &Report| -> Result<(), RequestError> {
            let route = if report.ending.is_some() { "result" } else { "calls" };
            let json = serde_json::to_vec(report).expect("a report has no maps");
            supervisor.relay.post(&format!("/session/{session}/{route}"), run, &json).await.map(drop)
        };
        let send = async |report: &Report| {
            let (started_at, body) = (Date::now(), report.ending.is_none().then(|| encode(report)));
            match body.and_then(|body| Some((supervisor.channel.get(body.len())?, body))) {
                Some((channel, body)) => {
                    self.used_channel.set(true);
                    channel.request(ChannelRoute::Calls, session, run, body).await?;
                }
                None => post(report).await?,
            }
            supervisor.channel.record_round_trip(started_at);
            Ok(())
        };
        let reports = async {
            loop {
                self.wait_until(|| self.urgent.get() || !self.unannounced.borrow().is_empty()).await;
                if !self.urgent.get() {
                    select(pin!(self.wait_until(|| self.urgent.get())), pin!(sleep(OUTPUT_DELAY_MS))).await;
                }
                self.urgent.set(false);
                let (engine, busy_ms, round_trip_ms) =
                    (self.engine.get(), self.busy_ms.get() as u32, supervisor.channel.get_round_trip_ms());
                let report = Report { engine, busy_ms, round_trip_ms, ..self.next.take() };
                let output = self.unannounced.take();
                if !output.is_empty() {
                    Notification::Output { run, output: &output }.send();
                }
                if let Err(RequestError { message, .. }) = send(&report).await {
                    let ending =
                        Ending::Declined(format!("the tab could not report to the relay: {message}"));
                    let used_local = self.local_use_reported.get();
                    let writes_local = self.local_write_announced.get();
                    let _ =
                        post(&Report { ending: Some(ending), used_local, writes_local, ..Report::default() })
                            .await;
                    return None;
                }
                if report.ending.is_some() {
                    return report.ending;
                }
                if report.writes_local {
                    self.local_write_receipt.take().map(|receipt| receipt.send(()));
                }
            }
        };
        // Heartbeats are sent separately, since uploading a large report may outlast the heartbeat timeout.
        let heartbeats = async {
            loop {
                sleep(HEARTBEAT_INTERVAL_MS).await;
                // Flush the replay log, so that a replay does not wait for the same timers again.
                if !self.next.borrow().answered.is_empty() {
                    self.send_immediately(|_| {});
                }
                if post(&Report::default()).await.is_err_and(|failure| failure.status == Some(404)) {
                    return None;
                }
            }
        };
        select(pin!(reports), pin!(heartbeats)).await.factor_first().0
    }
}

impl EngineObserver for Outbox {
    fn on_output(&self, stream: OutputStream, text: &str) {
        self.printed.borrow_mut()[usize::from(stream == OutputStream::Stderr)].push_str(text);
        self.transcript.borrow_mut().push_str(text);
        append(&mut self.unannounced.borrow_mut(), stream, text);
        let is_limited = self.is_reply_cut.get() && self.local_use_reported.get();
        let (sent, withheld) = match is_limited {
            true => split_at_char(text, MAX_SENT_CHARS.saturating_sub(self.sent_chars.get())),
            false => (text, ""),
        };
        self.sent_chars.set(self.sent_chars.get() + sent.chars().count());
        for (output, part) in
            [(&mut self.next.borrow_mut().output, sent), (&mut self.withheld.borrow_mut(), withheld)]
        {
            if !part.is_empty() {
                append(output, stream, part);
            }
        }
        self.waker.wake();
    }

    fn on_busy(&self, duration_ms: f64) {
        self.busy_ms.set(self.busy_ms.get() + duration_ms);
    }

    fn on_step(&self, answered: Option<u32>, readings: Vec<Reading>) {
        let mut report = self.next.borrow_mut();
        report.answered.extend(answered);
        report.readings.extend(readings.into_iter().map(|Reading(time, count)| (time, count)));
    }
}
