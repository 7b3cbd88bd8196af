//! Counts the sessions that each IP address creates without the API token.

use std::collections::HashMap;
use std::net::IpAddr;

use onemcp_system::time::now_ms;
use parking_lot::Mutex;

#[derive(Default)]
pub struct SessionRateLimiter(Mutex<MinuteCounts>);

#[derive(Default)]
struct MinuteCounts {
    unix_minute: u64,
    by_address: HashMap<IpAddr, u32>,
}

impl SessionRateLimiter {
    /// Counts one attempt. Returns false if `address` has exceeded `max_per_minute` in the current minute.
    pub(super) fn try_acquire(&self, address: IpAddr, max_per_minute: u32) -> bool {
        let MinuteCounts { unix_minute, by_address } = &mut *self.0.lock();
        if std::mem::replace(unix_minute, now_ms() / 60_000) != *unix_minute {
            by_address.clear();
        }
        let count = by_address.entry(address).or_default();
        *count = count.saturating_add(1);
        *count <= max_per_minute
    }
}
