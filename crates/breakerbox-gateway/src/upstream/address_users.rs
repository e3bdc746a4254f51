//! Records how many host names resolve to each address, and when a name last gained that address.
//!
//! A host name keeps its addresses while DNS is failing. This record shows when such an address may have been
//! reassigned to another service.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};

use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct AddressUsers(watch::Sender<HashMap<IpAddr, AddressUse>>);

struct AddressUse {
    names: usize,
    gained_at: Instant,
}

impl AddressUsers {
    /// Notes that a name's addresses have changed from `old` to `new`, which are sorted.
    pub(super) fn replace(&self, old: &[SocketAddr], new: &[SocketAddr], asked_at: Instant) {
        self.0.send_modify(|all| {
            for gained in new.iter().filter(|it| old.binary_search(it).is_err()) {
                let names = all.get(&gained.ip()).map_or(0, |it| it.names) + 1;
                all.insert(
                    gained.ip(),
                    AddressUse {
                        names,
                        gained_at: asked_at,
                    },
                );
            }
            for lost in old.iter().filter(|it| new.binary_search(it).is_err()) {
                match all.get_mut(&lost.ip()) {
                    Some(usage) if usage.names > 1 => usage.names -= 1,
                    _ => _ = all.remove(&lost.ip()),
                }
            }
        });
    }

    /// Records that the config files have given this address to a service.
    pub(super) fn note_listed(&self, address: IpAddr) {
        let renew = |usage: &mut AddressUse| usage.gained_at = Instant::now();
        (self.0).send_if_modified(|all| all.get_mut(&address).map(renew).is_some());
    }

    pub(super) fn was_gained_after(&self, address: &SocketAddr, time: Instant) -> bool {
        (self.0.borrow().get(&address.ip())).is_some_and(|it| it.gained_at > time)
    }

    pub(super) fn changes(&self) -> watch::Receiver<impl Sized> {
        self.0.subscribe()
    }
}
