//! Sends a script's output to the supervisor promptly, because its worker may be terminated at any time.

use js_sys::Date;
use onemcp_protocol::step::{Halt, OutputStream};
use onemcp_runner::OutputBudget;

/// The number of prints that are sent immediately. Later ones are batched, so that they cannot starve the
/// supervisor.
const UNBATCHED_PRINTS: u32 = 10_000;
const BATCH_MS: f64 = 20.0;

/// Printed text, in order.
pub type Output = Vec<(OutputStream, String)>;

pub fn append(output: &mut Output, stream: OutputStream, text: &str) {
    match output.last_mut() {
        Some((last, printed)) if *last == stream => printed.push_str(text),
        _ => output.push((stream, text.into())),
    }
}

pub struct Printer {
    limit: u64,
    budget: OutputBudget,
    print_count: u32,
    buffered: Output,
    sent_at: f64,
    send: fn(Output),
}

impl Printer {
    pub fn new(limit: u64, send: fn(Output)) -> Self {
        Self {
            limit,
            budget: OutputBudget::new(limit),
            print_count: 0,
            buffered: Vec::new(),
            sent_at: 0.0,
            send,
        }
    }

    /// Restores the full output budget.
    pub fn reset(&mut self) {
        *self = Self::new(self.limit, self.send);
    }

    pub fn print(&mut self, stream: OutputStream, text: &str) -> Result<(), Halt> {
        let result = self.budget.spend(text, |prefix| append(&mut self.buffered, stream, prefix));
        self.print_count = self.print_count.saturating_add(1);
        if self.print_count <= UNBATCHED_PRINTS || Date::now() - self.sent_at >= BATCH_MS {
            self.flush();
        }
        result
    }

    pub fn flush(&mut self) {
        if !self.buffered.is_empty() {
            (self.send)(std::mem::take(&mut self.buffered));
            self.sent_at = Date::now();
        }
    }
}
