//! Fast paths for the built-ins that scripts spend most time in. Each returns exactly QuickJS's result, and
//! delegates every other case to QuickJS.
//!
//! The linker redirects QuickJS's calls of `f` to `__wrap_f`, and our calls of `__real_f` to the original.

#![expect(unsafe_code, reason = "these stand between QuickJS's C functions")]

mod regexp;
mod strings;

pub use regexp::check_bytecode;
pub use strings::install;

unsafe extern "C" {
    safe fn __real_fmod(dividend: f64, divisor: f64) -> f64;
}

/// `%` on integers above 32 bits, as in hashes and timestamps. libc computes it one bit at a time.
#[unsafe(no_mangle)]
extern "C" fn __wrap_fmod(dividend: f64, divisor: f64) -> f64 {
    let integer = |number: f64| {
        Some(number as i64).filter(|&integer| integer > 0 && integer < i64::MAX && integer as f64 == number)
    };
    match (integer(dividend), integer(divisor)) {
        (Some(dividend), Some(divisor)) => (dividend % divisor) as f64,
        _ => __real_fmod(dividend, divisor),
    }
}
