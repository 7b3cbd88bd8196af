//! Decides where a step runs: on the caller's task if it is short, and on the compute pool if not.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use onemcp_protocol::step::{Effect, Halt, Input, Outcome};

use crate::guest::Guest;
use crate::runtime::Runtime;
use crate::ticker::TICK;

/// One run's engine.
pub struct Instance {
    runtime: Arc<Runtime>,
    /// Taken during a step, so it stays `None` if that step's future is dropped.
    guest: Option<Box<Guest>>,
    session: u64,
    /// The time spent on the caller's task since it last yielded.
    busy: Duration,
    /// The error of a failed layer, which the first step returns.
    failure: Option<Outcome>,
}

impl Instance {
    pub(crate) fn new(runtime: Arc<Runtime>, guest: Guest, session: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        session.hash(&mut hasher);
        Self {
            runtime,
            guest: Some(Box::new(guest)),
            session: hasher.finish(),
            busy: Duration::ZERO,
            failure: None,
        }
    }

    pub(crate) fn guest(&mut self) -> Result<&mut Guest, Halt> {
        self.guest.as_deref_mut().ok_or(Halt::Cancelled)
    }

    pub(crate) fn fail_with(&mut self, outcome: Outcome) {
        self.failure = Some(outcome);
    }
}

impl onemcp_runner::Engine for Instance {
    fn take_readings(&mut self) -> Vec<onemcp_runner::Reading> {
        self.guest.as_deref_mut().map(Guest::take_readings).unwrap_or_default()
    }

    async fn step(&mut self, input: Input) -> Result<Vec<Effect>, Halt> {
        if let Some(outcome) = self.failure.take() {
            return Ok(vec![Effect::Finish(outcome)]);
        }
        // Without a yield, short steps with ready answers would starve the task and its timeout.
        if self.busy > TICK {
            self.busy = Duration::ZERO;
            tokio::task::yield_now().await;
        }
        let mut guest = self.guest.take().ok_or(Halt::Cancelled)?;
        let (ticking, started) = (self.runtime.ticker.keep_ticking(), Instant::now());
        let mut step = Box::pin(async move {
            let effects = guest.step(input).await;
            drop(ticking);
            (guest, effects)
        });
        let first_poll = step.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        let (guest, effects) = match first_poll {
            Poll::Ready(done) => {
                self.busy += started.elapsed();
                done
            }
            Poll::Pending => self.runtime.compute.run_to_completion(self.session, step).await?,
        };
        self.guest = Some(guest);
        effects
    }
}
