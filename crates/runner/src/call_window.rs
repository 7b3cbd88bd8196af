//! Limits the calls whose answers have not reached the engine, so that a fast server cannot fill the run's memory.
//!
//! A slot is freed when its answer is delivered, not when it arrives, so a replay starts calls in the same order.

use std::collections::{HashMap, VecDeque};

use onemcp_protocol::policy::Limits;
use onemcp_protocol::step::Call;

/// A script may depend on a few calls being concurrent, such as a long poll and the call that ends it.
const MIN_SLOTS: usize = 4;

pub(crate) struct CallWindow {
    /// Twice `concurrentCalls`, so that a server has work while answers are delivered.
    max_slots: usize,
    /// The memory that one destination's undelivered answers should take.
    target_bytes: usize,
    /// By server name. Fetches and searches use the empty name.
    queues: HashMap<String, CallQueue>,
}

#[derive(Default)]
struct CallQueue {
    waiting: VecDeque<(u32, Call)>,
    started_count: usize,
    largest_answer_bytes: usize,
}

pub(crate) fn get_destination(call: &Call) -> &str {
    if let Call::Tool { server, .. } = call { server } else { "" }
}

impl CallWindow {
    pub fn new(limits: &Limits) -> Self {
        let to_usize = |number: u64| usize::try_from(number).unwrap_or(usize::MAX);
        Self {
            max_slots: to_usize(limits.concurrent_calls.saturating_mul(2)),
            target_bytes: to_usize(limits.mem_mb.saturating_mul(1 << 20) / 4),
            queues: HashMap::new(),
        }
    }

    pub fn enqueue(&mut self, id: u32, call: Call) {
        self.queues.entry(get_destination(&call).into()).or_default().waiting.push_back((id, call));
    }

    /// Takes the next call to `destination`, if a slot is free. `is_open` is false for a cancelled call.
    pub fn take_next(&mut self, destination: &str, is_open: impl Fn(u32) -> bool) -> Option<(u32, Call)> {
        let queue = self.queues.get_mut(destination)?;
        let slot_count = (self.target_bytes / queue.largest_answer_bytes.max(1)).max(MIN_SLOTS);
        if queue.started_count >= slot_count.min(self.max_slots) {
            return None;
        }
        let next = std::iter::from_fn(|| queue.waiting.pop_front()).find(|(id, _)| is_open(*id))?;
        queue.started_count += 1;
        Some(next)
    }

    /// Frees the slot of a started call that was delivered or cancelled.
    pub fn release(&mut self, destination: &str, answer_bytes: usize) {
        if let Some(queue) = self.queues.get_mut(destination) {
            queue.started_count -= 1;
            queue.largest_answer_bytes = queue.largest_answer_bytes.max(answer_bytes);
        }
    }
}
