//! A run's time limit, which is paused while the user is being prompted.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

pub(crate) struct RunClock(watch::Sender<ClockState>);

#[derive(Clone, Copy)]
struct ClockState {
    deadline: Instant,
    /// Time added to the deadline by completed pauses and by [`RunClock::extend`].
    extension: Duration,
    pause_count: usize,
    paused_at: Instant,
}

/// The clock is paused while any of these exists.
pub(super) struct PauseGuard(watch::Sender<ClockState>);

fn compute_deadline(timeout_ms: u64) -> Instant {
    Instant::now() + Duration::from_millis(timeout_ms.min(u64::from(u32::MAX)))
}

impl RunClock {
    pub fn start(timeout_ms: u64) -> Self {
        let now = Instant::now();

        Self(watch::Sender::new(ClockState {
            deadline: compute_deadline(timeout_ms),
            extension: Duration::ZERO,
            pause_count: 0,
            paused_at: now,
        }))
    }

    /// Moves the deadline to `timeout_ms` from now.
    pub fn set_timeout(&self, timeout_ms: u64) {
        self.0.send_modify(|state| state.deadline = compute_deadline(timeout_ms) - state.extension);
    }

    /// Pauses the clock until the returned guard is dropped.
    pub fn pause(&self) -> impl Drop + use<> {
        self.0.send_modify(|state| {
            if state.pause_count == 0 {
                state.paused_at = Instant::now();
            }
            state.pause_count += 1;
        });
        PauseGuard(self.0.clone())
    }

    /// Moves the deadline later by `duration`.
    pub fn extend(&self, duration: Duration) {
        self.0.send_modify(|state| state.extension += duration);
    }

    /// Returns the total of all pauses and extensions, including a current pause.
    pub fn total_extension(&self) -> Duration {
        let state = *self.0.borrow();
        state.extension + if state.pause_count > 0 { state.paused_at.elapsed() } else { Duration::ZERO }
    }

    pub async fn wait_until_expired(&self) {
        let mut changes = self.0.subscribe();
        loop {
            let state = *changes.borrow_and_update();
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = tokio::time::sleep_until(state.deadline + state.extension), if state.pause_count == 0 => return,
            }
        }
    }
}

impl Drop for PauseGuard {
    fn drop(&mut self) {
        self.0.send_modify(|state| {
            state.pause_count -= 1;
            if state.pause_count == 0 {
                state.extension += state.paused_at.elapsed();
            }
        });
    }
}
