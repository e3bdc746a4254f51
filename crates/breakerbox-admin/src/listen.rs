//! Opening a port, for the admin service and for the gateway's traffic.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

/// How many connections may wait to be accepted. The kernel lowers it to its own limit.
pub const BACKLOG: i32 = 4096;

/// Gives a listener that does not block. `[::]` is every interface: IPv4 and IPv6, or IPv4 alone on
/// a host without IPv6.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let is_everywhere = address.ip() == Ipv6Addr::UNSPECIFIED;
    let socket = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        Err(_) if is_everywhere => return listen((Ipv4Addr::UNSPECIFIED, address.port()).into()),
        socket => socket?,
    };
    if is_everywhere {
        socket.set_only_v6(false)?;
    }
    // On Windows, reusing the address would let a second program take the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}
