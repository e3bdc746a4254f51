//! The system's time on 64-bit Linux, which also has a clock that is cheap but only moves each tick.

use std::ffi::c_int;

const CLOCK_MONOTONIC: c_int = 1;
const CLOCK_MONOTONIC_COARSE: c_int = 6;

#[repr(C)]
struct Timespec {
    seconds: i64,
    nanos: i64,
}

#[inline]
#[allow(unsafe_code)]
fn read(clock: c_int) -> u64 {
    unsafe extern "C" {
        fn clock_gettime(clock: c_int, time: *mut Timespec) -> c_int;
    }
    let mut time = Timespec {
        seconds: 0,
        nanos: 0,
    };
    // SAFETY: `time` is writable, and has the layout of `struct timespec` on every 64-bit Linux.
    // The call cannot fail: all kernels that Rust supports have both clocks.
    unsafe { clock_gettime(clock, &mut time) };
    time.seconds as u64 * 1_000_000_000 + time.nanos as u64
}

/// The precise clock is not read through `Instant`, so that both clocks have the same origin.
#[inline]
pub(super) fn precise_nanos() -> u64 {
    read(CLOCK_MONOTONIC)
}

#[inline]
pub(super) fn coarse_nanos() -> Option<u64> {
    Some(read(CLOCK_MONOTONIC_COARSE))
}
