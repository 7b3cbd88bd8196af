//! Steps the engine until its run ends, giving it one answer at a time.

use std::collections::{HashMap, HashSet, VecDeque};
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};

use futures::StreamExt;
use futures::future::{AbortHandle, Abortable, Aborted};
use futures::stream::FuturesUnordered;
use onemcp_protocol::VerifiedCapsule;
use onemcp_protocol::files::FileRequest;
use onemcp_protocol::policy::Limits;
use onemcp_protocol::step::{
    Answer, Call, Effect, Halt, Input, Outcome, Payload, Request, estimate_answer_size, estimate_request_size,
};

use crate::call_window::{CallWindow, get_destination};
use crate::clock::Reading;

/// The bytes charged for each pending request in addition to its payload.
const REQUEST_OVERHEAD: usize = 1024;

/// A fresh instance of the engine module, with the capsule's layers evaluated.
pub trait Engine {
    fn step(&mut self, input: Input) -> impl Future<Output = Result<Vec<Effect>, Halt>>;

    /// Returns the clock readings since the last call, for [`RequestHandler::record_step`].
    fn take_readings(&mut self) -> Vec<Reading> {
        Vec::new()
    }
}

/// Executes the engine's requests. Dropping a returned future cancels its request.
pub trait RequestHandler {
    /// Passes a call to the broker. `id` is the same in a replay.
    fn call(&self, id: u32, call: Call) -> impl Future<Output = Result<Answer, Halt>>;
    /// Called for one request at a time, in the order the script made them.
    fn file(&self, id: u32, request: FileRequest) -> impl Future<Output = Result<Answer, Halt>>;
    fn sleep(&self, ms: u32) -> impl Future<Output = ()>;

    /// Called after each step, before its requests are started. `answered_id` is the step's input.
    fn record_step(&self, _answered_id: Option<u32>, _readings: Vec<Reading>) {}

    /// Called when the script cancels a call, before its future is dropped.
    fn cancel_call(&self, _id: u32) {}

    /// Called when a replay does not make the request that was answered next. Unless this fails, the run goes on
    /// without the recorded order.
    fn abandon_order(&self) -> Result<(), Halt> {
        Err(Halt::Diverged)
    }
}

/// Runs `capsule` to completion. For a replay, `recorded` holds the ids of the answers that the first attempt
/// received, in order. After those, answers are delivered in order of arrival.
pub async fn drive(
    capsule: &VerifiedCapsule,
    engine: &mut impl Engine,
    handler: &impl RequestHandler,
    recorded: Vec<u32>,
) -> Result<Outcome, Halt> {
    let mut pending =
        PendingRequests::new(recorded, &capsule.manifest().policy.limits(), |id, request, abort| {
            Abortable::new(async move { (id, execute_request(handler, id, request).await) }, abort)
        });
    let mut input = Input::from(capsule.manifest());
    loop {
        let answered_id = if let Input::Answer { id, .. } = &input { Some(*id) } else { None };
        let effects = {
            // Poll requests during a long step too: they may hold permits that other runs wait for.
            let mut step = pin!(engine.step(input));
            poll_fn(|cx| {
                let effects = step.as_mut().poll(cx);
                if effects.is_pending() {
                    pending.collect_answers(cx)?;
                }
                effects
            })
            .await?
        };
        handler.record_step(answered_id, engine.take_readings());
        for effect in effects {
            match effect {
                Effect::Request { id, request } => pending.add(id, request)?,
                Effect::Cancel { id } => pending.cancel(id, || handler.cancel_call(id)),
                Effect::Finish(outcome) => return Ok(outcome),
                Effect::UsedLayerSeed => {}
            }
        }
        if pending.has_diverged() {
            handler.abandon_order()?;
            pending.recorded.clear();
        }
        input = poll_fn(|cx| pending.poll_next(cx)).await?;
    }
}

async fn execute_request(handler: &impl RequestHandler, id: u32, request: Request) -> Result<Answer, Halt> {
    match request {
        Request::Timer { ms } => {
            if ms > 0 {
                handler.sleep(ms).await;
            }
            Ok(Ok(Payload::None))
        }
        Request::File(request) => handler.file(id, request).await,
        Request::Call(call) => handler.call(id, call).await,
    }
}

/// The requests that the engine has made and that have not been answered yet.
struct PendingRequests<Start, RequestFuture> {
    start: Start,
    started: FuturesUnordered<RequestFuture>,
    open: HashMap<u32, PendingRequest>,
    /// The guest is untrusted, so the memory that the host holds for it counts against `memMb` too.
    remaining_bytes: usize,
    /// File requests run one at a time, so that a read sees the preceding write.
    files: VecDeque<(u32, FileRequest)>,
    file_in_progress: Option<u32>,
    calls: CallWindow,
    arrived: VecDeque<(u32, Answer)>,
    recorded: VecDeque<u32>,
    recorded_ids: HashSet<u32>,
}

struct PendingRequest {
    request_bytes: usize,
    answer_bytes: usize,
    state: RequestState,
}

enum RequestState {
    /// A file request, which cannot be cancelled.
    File,
    Timer(AbortHandle),
    /// A call that waits for a slot in the [`CallWindow`].
    QueuedCall,
    StartedCall {
        destination: String,
        abort: AbortHandle,
    },
}

impl<Start, RequestFuture> PendingRequests<Start, RequestFuture>
where
    Start: Fn(u32, Request, futures::future::AbortRegistration) -> RequestFuture,
    RequestFuture: Future<Output = Result<(u32, Result<Answer, Halt>), Aborted>>,
{
    fn new(recorded: Vec<u32>, limits: &Limits, start: Start) -> Self {
        Self {
            start,
            remaining_bytes: usize::try_from(limits.mem_mb.saturating_mul(1 << 20)).unwrap_or(usize::MAX),
            calls: CallWindow::new(limits),
            started: FuturesUnordered::new(),
            open: HashMap::new(),
            files: VecDeque::new(),
            file_in_progress: None,
            arrived: VecDeque::new(),
            recorded_ids: recorded.iter().copied().collect(),
            recorded: recorded.into(),
        }
    }

    fn add(&mut self, id: u32, request: Request) -> Result<(), Halt> {
        let request_bytes = estimate_request_size(&request) + REQUEST_OVERHEAD;
        self.remaining_bytes = self.remaining_bytes.checked_sub(request_bytes).ok_or(Halt::Memory)?;
        let mut destination = None;
        let state = match request {
            Request::File(request) => {
                self.files.push_back((id, request));
                self.start_next_file_request();
                RequestState::File
            }
            Request::Timer { ms } => {
                // The first attempt has already waited for a recorded timer.
                let ms = if self.recorded_ids.contains(&id) { 0 } else { ms };
                RequestState::Timer(self.start_request(id, Request::Timer { ms }))
            }
            Request::Call(call) => {
                destination = Some(get_destination(&call).to_owned());
                self.calls.enqueue(id, call);
                RequestState::QueuedCall
            }
        };
        self.open.insert(id, PendingRequest { request_bytes, answer_bytes: 0, state });
        destination.iter().for_each(|destination| self.start_queued_calls(destination));
        Ok(())
    }

    fn start_queued_calls(&mut self, destination: &str) {
        while let Some((id, call)) = self.calls.take_next(destination, |id| self.open.contains_key(&id)) {
            let abort = self.start_request(id, Request::Call(call));
            let state = RequestState::StartedCall { destination: destination.into(), abort };
            self.open.entry(id).and_modify(|request| request.state = state);
        }
    }

    fn start_request(&mut self, id: u32, request: Request) -> AbortHandle {
        let (handle, registration) = AbortHandle::new_pair();
        self.started.push((self.start)(id, request, registration));
        handle
    }

    fn start_next_file_request(&mut self) {
        if self.file_in_progress.is_none()
            && let Some((id, request)) = self.files.pop_front()
        {
            self.file_in_progress = Some(id);
            self.start_request(id, Request::File(request));
        }
    }

    /// `on_call` runs if the request is a call that has been started.
    fn cancel(&mut self, id: u32, on_call: impl FnOnce()) {
        match self.open.get(&id).map(|request| &request.state) {
            None | Some(RequestState::File) => return,
            Some(RequestState::Timer(abort)) => abort.abort(),
            Some(RequestState::StartedCall { abort, .. }) => {
                on_call();
                abort.abort();
            }
            Some(RequestState::QueuedCall) => {}
        }
        self.close(id);
    }

    /// Releases the request's memory and slot. Returns false if it was not pending.
    fn close(&mut self, id: u32) -> bool {
        let Some(PendingRequest { request_bytes, answer_bytes, state }) = self.open.remove(&id) else {
            return false;
        };
        self.remaining_bytes += request_bytes + answer_bytes;
        if let RequestState::StartedCall { destination, .. } = state {
            self.calls.release(&destination, answer_bytes);
            self.start_queued_calls(&destination);
        }
        true
    }

    /// Moves every completed answer to `arrived`.
    fn collect_answers(&mut self, cx: &mut Context<'_>) -> Result<(), Halt> {
        while let Poll::Ready(Some(done)) = self.started.poll_next_unpin(cx) {
            let Ok((id, answer)) = done else { continue };
            let answer = answer?;
            if let Some(open) = self.open.get_mut(&id) {
                open.answer_bytes = estimate_answer_size(&answer);
                self.remaining_bytes =
                    self.remaining_bytes.checked_sub(open.answer_bytes).ok_or(Halt::Memory)?;
                self.arrived.push_back((id, answer));
            }
            if self.file_in_progress == Some(id) {
                self.file_in_progress = None;
                self.start_next_file_request();
            }
        }
        Ok(())
    }

    /// Returns true if the answer that is recorded next can never arrive.
    fn has_diverged(&self) -> bool {
        let is_missing =
            |id| self.open.get(id).is_none_or(|request| matches!(request.state, RequestState::QueuedCall));
        self.recorded.front().is_some_and(is_missing)
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Input, Halt>> {
        self.collect_answers(cx)?;
        if let Some(&id) = self.recorded.front() {
            let Some(index) = self.arrived.iter().position(|arrival| arrival.0 == id) else {
                return Poll::Pending;
            };
            self.recorded.pop_front();
            self.arrived.make_contiguous()[..=index].rotate_right(1);
        }
        while let Some((id, answer)) = self.arrived.pop_front() {
            if self.close(id) {
                return Poll::Ready(Ok(Input::Answer { id, answer }));
            }
        }
        if self.open.is_empty() {
            return Poll::Ready(Err(Halt::Fault(
                "the engine neither finished nor waits for anything".into(),
            )));
        }
        Poll::Pending
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::task::Waker;

    use futures::future::AbortRegistration;

    use super::*;

    /// Makes one 1 ms timer request per id in `requested`, of which only those in `ready` complete. Returns the
    /// ids in delivery order, the halt that ended the delivery, and the delay that each timer was started with.
    fn deliver(recorded: &[u32], requested: &[u32], ready: &[u32]) -> (Vec<u32>, Option<Halt>, Vec<u32>) {
        let delays = RefCell::new(Vec::new());
        let start = |id, request, abort: AbortRegistration| {
            let Request::Timer { ms } = request else { panic!("unexpected request") };
            delays.borrow_mut().push(ms);
            let answer = async move {
                if !ready.contains(&id) {
                    std::future::pending::<()>().await;
                }
                (id, Ok(Ok(Payload::None)))
            };
            Abortable::new(answer, abort)
        };
        let mut pending = PendingRequests::new(
            recorded.to_vec(),
            &onemcp_protocol::policy::Policy::default().limits(),
            start,
        );
        requested.iter().for_each(|&id| pending.add(id, Request::Timer { ms: 1 }).unwrap());
        let (mut delivered, mut halt) = (Vec::new(), None);
        while delivered.len() < requested.len() && halt.is_none() {
            if pending.has_diverged() {
                return (delivered, Some(Halt::Diverged), delays.take());
            }
            match pending.poll_next(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(Ok(Input::Answer { id, .. })) => delivered.push(id),
                Poll::Ready(other) => halt = Some(other.unwrap_err()),
                Poll::Pending => break,
            }
        }
        (delivered, halt, delays.take())
    }

    #[test]
    fn replay_delivers_recorded_answers_first_and_the_rest_in_arrival_order() {
        let (delivered, halt, _) = deliver(&[3, 1], &[1, 2, 3, 4], &[1, 2, 3, 4]);
        assert_eq!((delivered, halt), (vec![3, 1, 2, 4], None));
    }

    #[test]
    fn replay_holds_back_other_answers_until_the_recorded_one_arrives() {
        let (delivered, halt, _) = deliver(&[2], &[1, 2], &[1]);
        assert_eq!((delivered, halt), (vec![], None));
    }

    #[test]
    fn replay_diverges_if_a_recorded_request_is_not_made() {
        let (delivered, halt, _) = deliver(&[1, 7], &[1, 2], &[1, 2]);
        assert_eq!((delivered, halt), (vec![1], Some(Halt::Diverged)));
    }

    #[test]
    fn replay_skips_the_delay_of_a_timer_that_already_fired() {
        let (_, _, delays) = deliver(&[2], &[1, 2], &[1, 2]);
        assert_eq!(delays, [1, 0]);
    }
}
