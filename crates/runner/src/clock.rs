//! The guest's clock. Its readings are recorded, and a replay returns the same ones.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// A time in Unix milliseconds, and the number of consecutive reads that returned it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading(pub u64, pub u32);

/// Answers the engine's `now` import.
#[derive(Debug, Default)]
pub struct Clock {
    replay: VecDeque<Reading>,
    record: Vec<Reading>,
}

impl Clock {
    /// Creates a clock that returns `readings`, then the real time.
    pub fn replaying(readings: impl IntoIterator<Item = Reading>) -> Self {
        Self { replay: readings.into_iter().filter(|reading| reading.1 > 0).collect(), record: Vec::new() }
    }

    /// Iterates over the readings that have yet to be replayed.
    pub fn list_replayed(&self) -> impl Iterator<Item = Reading> {
        self.replay.iter().copied()
    }

    /// Returns the time for the guest. `real` reads the host's clock.
    pub fn read(&mut self, real: impl FnOnce() -> u64) -> u64 {
        if let Some(Reading(time, remaining_count)) = self.replay.front_mut() {
            let time = *time;
            *remaining_count -= 1;
            if *remaining_count == 0 {
                self.replay.pop_front();
            }
            return time;
        }
        let now = real();
        match self.record.last_mut() {
            Some(Reading(time, count)) if *time == now => *count += 1,
            _ => self.record.push(Reading(now, 1)),
        }
        now
    }

    /// Returns the readings of the real time since the last call.
    pub fn take_readings(&mut self) -> Vec<Reading> {
        std::mem::take(&mut self.record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_gives_the_recorded_readings_and_then_the_real_time() {
        let mut clock = Clock::default();
        let times = [5, 5, 5, 6, 9, 9];
        for time in times {
            clock.read(|| time);
        }
        let readings = clock.take_readings();
        assert_eq!(readings.len(), 3);
        let mut replay = Clock::replaying(readings);
        assert_eq!(times.map(|_| replay.read(|| 100)), times);
        assert_eq!(replay.read(|| 100), 100);
    }
}
