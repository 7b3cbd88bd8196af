//! Operating-system services that several native crates need.

pub mod address;
pub mod cluster_state;
pub mod fs;
pub mod memory;
pub mod process_lock;
pub mod random;
pub mod time;
pub mod time_zone;
#[cfg(feature = "tls")]
pub mod tls;
