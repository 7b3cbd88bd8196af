//! The parts of the script API that QuickJS and a browser's own engine share as Rust, so that they give the same bytes.

pub mod deflate;
pub mod digest;
pub mod random;
