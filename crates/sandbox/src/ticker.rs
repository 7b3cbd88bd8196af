//! Advances Wasmtime's epoch, which makes running guests yield. Sleeps while none runs.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

pub const TICK: Duration = Duration::from_millis(1);
/// Waking the thread costs more than a short step, so it keeps ticking through brief idle periods.
const IDLE_TICKS_BEFORE_PARK: u32 = 50;

#[derive(Default)]
struct Activity {
    running: AtomicUsize,
    since_last_tick: AtomicBool,
    stopped: AtomicBool,
}

pub struct Ticker {
    activity: Arc<Activity>,
    thread: Thread,
}

/// The epoch advances while any of these exists.
pub struct TickGuard(Arc<Activity>);

impl Ticker {
    pub fn start(engine: &Engine) -> std::io::Result<Self> {
        let activity = Arc::<Activity>::default();
        let (engine, watched) = (engine.clone(), activity.clone());
        let thread = thread::Builder::new().name("1mcp-epoch".into()).spawn(move || {
            let mut idle_ticks = IDLE_TICKS_BEFORE_PARK;
            while !watched.stopped.load(SeqCst) || watched.running.load(SeqCst) > 0 {
                if watched.since_last_tick.swap(false, SeqCst) || watched.running.load(SeqCst) > 0 {
                    idle_ticks = 0;
                } else if idle_ticks == IDLE_TICKS_BEFORE_PARK {
                    thread::park();
                    continue;
                } else {
                    idle_ticks += 1;
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        })?;
        Ok(Self { activity, thread: thread.thread().clone() })
    }

    pub fn keep_ticking(&self) -> TickGuard {
        self.activity.running.fetch_add(1, SeqCst);
        self.activity.since_last_tick.store(true, SeqCst);
        // This makes no system call unless the thread is parked.
        self.thread.unpark();
        TickGuard(self.activity.clone())
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.activity.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}

impl Drop for TickGuard {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}
