//! Opening a connection to an instance.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;

use super::cluster::Destination;
use super::shortage;

/// How long a connection over IPv4 is tried before the instance's IPv6 standby is tried too, as in RFC 8305.
pub(super) const HEAD_START: Duration = Duration::from_millis(250);

/// The time limit for the standby. It is short, since IPv6 is often unreachable and another instance may be
/// waiting.
const STANDBY_LIMIT: Duration = Duration::from_millis(500);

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
        shortage::note(&error);
        // For IPv6, the same error means that this machine has no IPv6 address.
        let is_out_of_ports = error.kind() == io::ErrorKind::AddrNotAvailable && address.is_ipv4();
        match is_out_of_ports {
            true => io::Error::from_raw_os_error(libc::ENOBUFS),
            false => error,
        }
    })
}
