//! Shares the async runtime's threads between runs. Without it, a script whose requests complete immediately would
//! occupy a thread indefinitely and starve the timer that should stop it.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use onemcp_protocol::step::{Effect, Halt, Input};
use onemcp_runner::{Engine, Reading};
use parking_lot::Mutex;
use tokio::task::{unconstrained, yield_now};

use crate::session::Session;

/// How long a run may use a thread before it yields.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// The time slices of one run.
pub(super) struct TimeSlicer {
    slice_deadline: Mutex<Instant>,
    /// Keeps requests and steps in FIFO order, which a replay depends on.
    queue: tokio::sync::Mutex<()>,
}

/// An engine whose steps queue behind the requests that it has made.
pub(super) struct TimeSlicedEngine<'a, E> {
    engine: E,
    time_slicer: &'a TimeSlicer,
    /// How much longer its steps may take together, if that is limited.
    remaining_time: Option<Duration>,
}

impl TimeSlicer {
    pub fn new() -> Self {
        Self { slice_deadline: Mutex::new(Instant::now()), queue: tokio::sync::Mutex::default() }
    }

    pub fn wrap_engine<E>(&self, engine: E, time_limit: Option<Duration>) -> TimeSlicedEngine<'_, E> {
        TimeSlicedEngine { engine, time_slicer: self, remaining_time: time_limit }
    }

    /// Polls `work`, moving it to the back of its session's queue each time it uses up a time slice.
    pub async fn run<T>(&self, session: &Session, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let mut remaining = TIME_SLICE;
            let slice = poll_fn(|context| {
                let deadline = Instant::now() + remaining;
                *self.slice_deadline.lock() = deadline;
                let Poll::Ready(output) = work.as_mut().poll(context) else {
                    remaining = deadline.saturating_duration_since(Instant::now());
                    return if remaining.is_zero() { Poll::Ready(None) } else { Poll::Pending };
                };
                Poll::Ready(Some(output))
            });
            match slice.await {
                Some(output) => return output,
                None => session.yield_in_order().await,
            }
        }
    }

    /// Inside [`Self::run`], waits for the next time slice if the current one has ended.
    pub async fn wait_for_slice(&self) {
        let _guard = unconstrained(self.queue.lock()).await;
        while *self.slice_deadline.lock() <= Instant::now() {
            yield_now().await;
        }
    }
}

impl<E: Engine> Engine for TimeSlicedEngine<'_, E> {
    async fn step(&mut self, input: Input) -> Result<Vec<Effect>, Halt> {
        self.time_slicer.wait_for_slice().await;
        let Some(remaining_time) = self.remaining_time else { return self.engine.step(input).await };
        let started = Instant::now();
        let effects =
            tokio::time::timeout(remaining_time, self.engine.step(input)).await.map_err(|_| Halt::Time)?;
        self.remaining_time = Some(remaining_time.checked_sub(started.elapsed()).ok_or(Halt::Time)?);
        effects
    }

    fn take_readings(&mut self) -> Vec<Reading> {
        self.engine.take_readings()
    }
}
