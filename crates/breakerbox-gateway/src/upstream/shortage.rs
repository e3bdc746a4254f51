//! Tells the gateway's own shortages from an upstream that is down.

use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use crate::exchange::{Failure, FailureKind};
use crate::lock::lock;

/// A shortage is assumed unless this many descriptors are free. A look-up needs fewer, but some may have been freed
/// since the look-up failed.
const SPARE_DESCRIPTORS: usize = 16;

/// How long a shortage is remembered. A burst of requests may free its descriptors before a look-up's failure is
/// seen.
const SHORTAGE_MEMORY: Duration = Duration::from_secs(1);

static LAST_SHORTAGE: Mutex<Option<Instant>> = Mutex::new(None);

/// Whether the gateway has run out of descriptors, memory or ports.
fn is_shortage(error: &io::Error) -> bool {
    use libc::{EMFILE, ENFILE, ENOBUFS, ENOMEM};
    matches!(
        error.raw_os_error(),
        Some(EMFILE | ENFILE | ENOBUFS | ENOMEM)
    )
}

/// Turns a failure to connect into the gateway's own shortage or an unreachable upstream.
pub(super) fn connect_failure(error: &io::Error) -> Box<Failure> {
    match is_shortage(error) {
        true => Failure::caused_by(FailureKind::Overloaded, error),
        false => Failure::caused_by(FailureKind::Unreachable, error),
    }
}

/// Remembers `error` if it shows a shortage.
pub(super) fn note(error: &io::Error) {
    if is_shortage(error) {
        *lock(&LAST_SHORTAGE) = Some(Instant::now());
    }
}

/// The error of a shortage that holds now, or held a moment ago.
pub(super) fn recent() -> Option<io::Error> {
    let open = |_| Socket::new(Domain::IPV4, Type::STREAM, None).inspect_err(note);
    let _spare: io::Result<Vec<_>> = (0..SPARE_DESCRIPTORS).map(open).collect();
    let is_recent = lock(&LAST_SHORTAGE).is_some_and(|at| at.elapsed() < SHORTAGE_MEMORY);
    is_recent.then(|| io::Error::from_raw_os_error(libc::EMFILE))
}
