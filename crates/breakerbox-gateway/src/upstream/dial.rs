//! Opening a connection, and telling the gateway's own shortages from an upstream that is down.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::cluster::Destination;
use crate::exchange::{Failure, FailureKind};
use crate::lock::lock;

/// How long a connection over IPv4 is tried before the instance's IPv6 standby is tried too, as in RFC 8305.
pub(super) const HEAD_START: Duration = Duration::from_millis(250);

/// The time limit for the standby. It is short, since IPv6 is often unreachable and another instance may be
/// waiting.
const STANDBY_LIMIT: Duration = Duration::from_millis(500);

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
pub(super) fn failure(error: &io::Error) -> Box<Failure> {
    match is_shortage(error) {
        true => Failure::caused_by(FailureKind::Overloaded, error),
        false => Failure::caused_by(FailureKind::Unreachable, error),
    }
}

pub(super) async fn connect(destination: &Destination) -> io::Result<TcpStream> {
    let Some(name) = &destination.name else {
        return connect_to(destination.socket).await;
    };
    let mut own = pin!(async {
        // The instance is marked as unreached first, so that the mark stays if this future is dropped.
        name.note_dial(destination.socket, false);
        (connect_to(destination.socket).await).inspect(|_| name.note_dial(destination.socket, true))
    });
    let standby = async {
        let connected = connect_to(name.standby_for(destination.socket)?);
        timeout(STANDBY_LIMIT, connected).await.ok()?.ok()
    };
    match timeout(HEAD_START, &mut own).await {
        Ok(Ok(stream)) => Ok(stream),
        Ok(Err(error)) => standby.await.ok_or(error),
        Err(_) => tokio::select! {
            connected = own => connected,
            Some(stream) = standby => Ok(stream),
        },
    }
}

async fn connect_to(address: SocketAddr) -> io::Result<TcpStream> {
    TcpStream::connect(address).await.map_err(|error| {
        if is_shortage(&error) {
            *last_shortage() = Some(Instant::now());
        }
        match is_out_of_ports(&error, address) {
            true => io::Error::from_raw_os_error(libc::ENOBUFS),
            false => error,
        }
    })
}

/// For IPv6, the same error means that this machine has no IPv6 address.
fn is_out_of_ports(error: &io::Error, address: SocketAddr) -> bool {
    error.kind() == io::ErrorKind::AddrNotAvailable && address.is_ipv4()
}

pub(super) fn shortage() -> Option<io::Error> {
    let open = |_| Socket::new(Domain::IPV4, Type::STREAM, None);
    let spare: io::Result<Vec<_>> = (0..SPARE_DESCRIPTORS).map(open).collect();
    let mut last = last_shortage();
    if spare.is_err_and(|error| is_shortage(&error)) {
        *last = Some(Instant::now());
    }
    let is_recent = last.is_some_and(|at| at.elapsed() < SHORTAGE_MEMORY);
    is_recent.then(|| io::Error::from_raw_os_error(libc::EMFILE))
}

fn last_shortage() -> MutexGuard<'static, Option<Instant>> {
    lock(&LAST_SHORTAGE)
}
