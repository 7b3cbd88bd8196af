//! A thread pool that time-slices long steps, at a lower priority than the rest of the relay.
//!
//! Scheduling is round-robin by session and then by step, so a session gains no CPU time by starting more
//! runs.

use std::collections::VecDeque;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use onemcp_protocol::step::Halt;
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

const THREAD_IDLE_TIMEOUT: Duration = Duration::from_secs(10);
static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// Runs a step until its next yield. Returns true if it is unfinished.
type Job = Box<dyn FnMut() -> bool + Send>;

#[derive(Default)]
struct Queue {
    sessions: VecDeque<(u64, VecDeque<Job>)>,
    threads: usize,
    idle_threads: usize,
}

impl Queue {
    fn push(&mut self, session: u64, job: Job) {
        match self.sessions.iter_mut().find(|(waiting, _)| *waiting == session) {
            Some((_, jobs)) => jobs.push_back(job),
            None => self.sessions.push_back((session, VecDeque::from([job]))),
        }
    }

    fn pop(&mut self) -> Option<(u64, Job)> {
        let (session, mut jobs) = self.sessions.pop_front()?;
        let job = jobs.pop_front()?;
        if !jobs.is_empty() {
            self.sessions.push_back((session, jobs));
        }
        Some((session, job))
    }
}

#[derive(Default, Clone)]
pub struct ComputePool(Arc<(Mutex<Queue>, Condvar)>);

impl ComputePool {
    /// Runs `step` to completion. It is pending only when it yields, so it needs no waker. Dropping the
    /// returned future drops `step` before its next time slice.
    pub async fn run_to_completion<T, Step>(&self, session: u64, mut step: Pin<Box<Step>>) -> Result<T, Halt>
    where
        T: Send + 'static,
        Step: Future<Output = T> + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        let mut sender = Some(sender);
        let job = move || {
            let Some(waiter) = sender.take().filter(|waiter| !waiter.is_closed()) else { return false };
            match step.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(output) => drop(waiter.send(output)),
                Poll::Pending => sender = Some(waiter),
            }
            sender.is_some()
        };
        self.submit(session, Box::new(job))?;
        receiver.await.map_err(|_| Halt::Fault("a step panicked".into()))
    }

    fn submit(&self, session: u64, job: Job) -> Result<(), Halt> {
        let mut queue = self.0.0.lock();
        let waiting: usize = queue.sessions.iter().map(|(_, jobs)| jobs.len()).sum();
        if queue.idle_threads <= waiting && queue.threads < *CORES {
            let pool = self.clone();
            match thread::Builder::new().name("1mcp-compute".into()).spawn(move || pool.run_worker()) {
                Ok(_) => queue.threads += 1,
                Err(error) if queue.threads == 0 => {
                    return Err(Halt::Fault(format!("no thread to run on: {error}")));
                }
                Err(_) => {}
            }
        }
        queue.push(session, job);
        self.0.1.notify_one();
        Ok(())
    }

    fn run_worker(&self) {
        lower_priority();
        let (queue, submitted) = &*self.0;
        let mut queue = queue.lock();
        loop {
            if let Some((session, mut job)) = queue.pop() {
                let unfinished = parking_lot::MutexGuard::unlocked(&mut queue, || {
                    catch_unwind(AssertUnwindSafe(&mut job)).unwrap_or(false).then_some(job)
                });
                if let Some(job) = unfinished {
                    queue.push(session, job);
                }
                continue;
            }
            queue.idle_threads += 1;
            let timed_out = submitted.wait_for(&mut queue, THREAD_IDLE_TIMEOUT).timed_out();
            queue.idle_threads -= 1;
            if timed_out && queue.sessions.is_empty() {
                queue.threads -= 1;
                return;
            }
        }
    }
}

/// Only Linux has a per-thread nice value.
#[cfg_attr(
    target_os = "linux",
    expect(unsafe_code, reason = "the standard library has no thread priorities")
)]
fn lower_priority() {
    #[cfg(target_os = "linux")]
    // SAFETY: `nice` takes no pointers. If it fails, the thread keeps its priority.
    unsafe {
        libc::nice(10)
    };
}
