//! A DNS server on loopback that knows one name, whose IPv4 addresses can be changed.

use std::net::Ipv4Addr;

use tokio::net::UdpSocket;
use tokio::sync::watch;

use crate::Result;
use crate::verdict::{Check, Verdict};

pub const SERVER: Ipv4Addr = Ipv4Addr::LOCALHOST;
pub const NAME: &str = "moving.soak.test";

/// `NAME` as a question spells it.
const LABELS: &[u8] = b"\x06moving\x04soak\x04test\x00";
const HEADER_BYTES: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];
/// A pointer to the question's name, type A, class IN, a TTL of zero, and a length of four bytes.
const RECORD_START: [u8; 12] = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4];
const NO_ERROR: u8 = 0;
const SERVER_FAILURE: u8 = 2;
const NO_SUCH_NAME: u8 = 3;

/// Holds the name's addresses, or `None` while the server fails.
pub struct Dns(watch::Sender<Option<Vec<Ipv4Addr>>>);

impl Dns {
    pub fn start(addresses: Vec<Ipv4Addr>, verdict: &Verdict) -> Result<Self> {
        let socket = std::net::UdpSocket::bind((SERVER, 53))?;
        socket.set_nonblocking(true)?;
        let socket = UdpSocket::from_std(socket)?;
        let (sender, addresses) = watch::channel(Some(addresses));
        verdict.spawn(Check::Coverage, async move {
            let mut query = [0; 512];
            loop {
                let (length, client) = socket.recv_from(&mut query).await?;
                let reply = answer(&query[..length], addresses.borrow().as_deref());
                let reply = reply.ok_or("a DNS query was malformed")?;
                socket.send_to(&reply, client).await?;
            }
        });
        Ok(Self(sender))
    }

    pub fn set(&self, addresses: Vec<Ipv4Addr>) {
        self.0.send_replace(Some(addresses));
    }

    /// Answers every query with an error until addresses are set again.
    pub fn fail(&self) {
        self.0.send_replace(None);
    }
}

fn answer(query: &[u8], addresses: Option<&[Ipv4Addr]>) -> Option<Vec<u8>> {
    let rest = query.get(HEADER_BYTES..)?;
    let name_length = rest.iter().position(|byte| *byte == 0)? + 1;
    // The name is followed by two bytes each for the type and the class.
    let question = rest.get(..name_length + 4)?;
    let (code, records): (_, &[Ipv4Addr]) = match (addresses, question.strip_prefix(LABELS)) {
        (None, _) => (SERVER_FAILURE, &[]),
        (_, None) => (NO_SUCH_NAME, &[]),
        (Some(addresses), Some(kind)) if kind.starts_with(&TYPE_A) => (NO_ERROR, addresses),
        _ => (NO_ERROR, &[]),
    };
    // The query's id, and the flags of an authoritative reply from a server that offers recursion.
    let mut reply = vec![query[0], query[1], 0x85, 0x80 | code];
    for count in [1, records.len() as u16, 0, 0] {
        reply.extend(count.to_be_bytes());
    }
    reply.extend(question);
    for address in records {
        reply.extend(RECORD_START);
        reply.extend(address.octets());
    }
    Some(reply)
}
