//! Unix time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Returns the duration from the Unix epoch to `time`, or zero if `time` is earlier.
pub fn to_unix_time(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// Returns the current Unix time.
pub fn now() -> Duration {
    to_unix_time(SystemTime::now())
}

/// Returns the current Unix time in milliseconds.
pub fn now_ms() -> u64 {
    now().as_millis() as u64
}

/// Formats Unix milliseconds as in `2027-01-08T14:00:00Z`.
pub fn format_timestamp(unix_ms: u64) -> String {
    jiff::Timestamp::from_second((unix_ms / 1000) as i64).unwrap_or_default().to_string()
}
