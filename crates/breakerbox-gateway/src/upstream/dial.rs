//! Opening a connection, and telling the gateway's own shortages from an upstream that is down.

use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpStream, lookup_host};

/// More than a lookup needs, since some may have been freed since it failed.
const SPARE_DESCRIPTORS: usize = 16;

/// A whole burst of requests may end, and free its descriptors, before a lookup's failure is seen.
const SHORTAGE_MEMORY: Duration = Duration::from_secs(1);

static LAST_SHORTAGE: Mutex<Option<Instant>> = Mutex::new(None);

/// Whether the gateway has run out of descriptors, memory or ports.
pub(super) fn is_shortage(error: &io::Error) -> bool {
    use libc::{EMFILE, ENFILE, ENOBUFS, ENOMEM};
    matches!(
        error.raw_os_error(),
        Some(EMFILE | ENFILE | ENOBUFS | ENOMEM)
    )
}

pub(super) async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    // A resolver that cannot open its files or its socket may just say that the name is unknown.
    let explain = |error| shortage().unwrap_or(error);
    let mut last = io::Error::other("the name has no address");
    for address in lookup_host((host, port)).await.map_err(explain)? {
        last = match TcpStream::connect(address).await {
            Ok(stream) => return Ok(stream),
            Err(error) if is_shortage(&error) => {
                *last_shortage() = Some(Instant::now());
                return Err(error);
            }
            Err(error) if is_out_of_ports(&error, address) => {
                return Err(io::Error::from_raw_os_error(libc::ENOBUFS));
            }
            Err(error) => error,
        };
    }
    Err(last)
}

/// For IPv6 the same error means that the host has none.
fn is_out_of_ports(error: &io::Error, address: SocketAddr) -> bool {
    error.kind() == io::ErrorKind::AddrNotAvailable && address.is_ipv4()
}

fn shortage() -> Option<io::Error> {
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
    LAST_SHORTAGE.lock().unwrap_or_else(PoisonError::into_inner)
}
