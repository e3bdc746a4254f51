//! Names that resolve as a test says, and hosts for them on loopback.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::{Arc, Condvar, Mutex};

use socket2::{Domain, Socket, Type};

use super::wait_until;

#[derive(Default)]
struct Zone {
    records: HashMap<String, Vec<IpAddr>>,
    is_stuck: bool,
    lookups: HashMap<String, usize>,
}

#[derive(Clone, Default)]
pub(crate) struct Dns(Arc<(Mutex<Zone>, Condvar)>);

impl Dns {
    pub(crate) fn with(name: &str, addresses: &[&str]) -> Self {
        let dns = Self::default();
        dns.set(name, addresses);
        dns
    }

    pub(crate) fn set(&self, name: &str, addresses: &[&str]) {
        let addresses = addresses.iter().map(|it| it.parse().unwrap()).collect();
        self.change(|zone| zone.records.insert(name.into(), addresses));
    }

    /// Its look-ups then fail, as when DNS is down.
    pub(crate) fn fail(&self, name: &str) {
        self.change(|zone| zone.records.remove(name));
    }

    /// While it is stuck, look-ups hang.
    pub(crate) fn stick(&self, is_stuck: bool) {
        self.change(|zone| zone.is_stuck = is_stuck);
    }

    /// Those that have begun.
    pub(crate) fn lookups(&self, name: &str) -> usize {
        self.change(|zone| zone.lookups.get(name).copied().unwrap_or(0))
    }

    /// Waits until the gateway has taken in the present answer for `name`.
    pub(crate) fn settle(&self, name: &str) {
        let goal = self.lookups(name) + 2;
        wait_until("it is looked up again", || self.lookups(name) >= goal);
    }

    fn change<T>(&self, change: impl FnOnce(&mut Zone) -> T) -> T {
        let (zone, changed) = &*self.0;
        let value = change(&mut zone.lock().unwrap());
        changed.notify_all();
        value
    }

    pub(super) fn resolve(&self, name: &str) -> io::Result<Vec<SocketAddr>> {
        self.change(|zone| *zone.lookups.entry(name.into()).or_default() += 1);
        let (zone, changed) = &*self.0;
        let zone = (changed.wait_while(zone.lock().unwrap(), |zone| zone.is_stuck)).unwrap();
        let found = zone.records.get(name).ok_or(io::ErrorKind::TimedOut)?;
        Ok(found.iter().map(|ip| SocketAddr::new(*ip, 0)).collect())
    }
}

/// A port on each of `hosts`, the same on all. Each refuses connections until it listens.
pub(crate) fn one_port<const N: usize>(hosts: [&str; N]) -> (u16, [Socket; N]) {
    let attempt = |_| {
        let mut port = 0;
        let sockets = hosts.iter().map(|host| {
            let address = SocketAddr::new(host.parse().unwrap(), port);
            let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).ok()?;
            socket.bind(&address.into()).ok()?;
            port = socket.local_addr().ok()?.as_socket()?.port();
            Some(socket)
        });
        let sockets: Vec<_> = sockets.collect::<Option<_>>()?;
        Some((port, sockets.try_into().ok()?))
    };
    (0..100)
        .find_map(attempt)
        .expect("a free port on each host")
}

pub(crate) fn listening(socket: Socket) -> TcpListener {
    socket.listen(128).unwrap();
    socket.into()
}
