//! The limit on what a run prints.

use onemcp_protocol::step::Halt;

/// The remaining bytes of `policy.limits.stdoutBytes`.
#[derive(Debug)]
pub struct OutputBudget(u64);

impl OutputBudget {
    pub fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    /// Passes the prefix of `text` that fits the budget to `write`. Fails with [`Halt::Output`] if `text` was
    /// truncated.
    pub fn spend(&mut self, text: &str, write: impl FnOnce(&str)) -> Result<(), Halt> {
        let prefix = &text[..text.floor_char_boundary(usize::try_from(self.0).unwrap_or(usize::MAX))];
        self.0 -= prefix.len() as u64;
        write(prefix);
        if prefix.len() == text.len() { Ok(()) } else { Err(Halt::Output) }
    }
}
