//! What a log tells of a call besides its outcome: who asked for what, and which instances were tried.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use breakerbox::Outcome;
use breakerbox_gateway::internals::{client_of, judge};

use super::status::{CLIENT_LEFT, FIRST_GRPC_CODE, NO_STATUS, UNREACHABLE};

/// Millions of requests may wait to be sorted, so only the start of a long path is kept.
const MAX_LINE_BYTES: usize = 256;
const MAX_ATTEMPTS: usize = 1_000;

pub(super) struct LoggedRequest {
    client: IpAddr,
    /// The method, a space, and the path.
    line: Box<str>,
    /// Boxed, since many logs name no instance, and a million requests may wait to be sorted.
    pub(super) upstream: Option<Box<LoggedUpstream>>,
}

/// Where a request went. Services and instances are identified by hashes of their names.
pub(super) struct LoggedUpstream {
    pub(super) service: Option<u64>,
    pub(super) instance: Option<u64>,
    /// Empty unless the log lists the attempts.
    pub(super) attempts: Box<[LoggedAttempt]>,
}

/// Times count from the request's start.
#[derive(Clone, Copy)]
pub(super) struct LoggedAttempt {
    pub(super) instance: Option<u64>,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) outcome: Outcome,
    pub(super) status: u16,
    pub(super) retry_after: Option<Duration>,
}

/// Of a list, such as `X-Forwarded-For` or nginx's addresses of attempts, the last item counts.
fn last_item(text: &[u8]) -> &[u8] {
    (text.rsplit(|byte| *byte == b',').next().unwrap_or_default()).trim_ascii()
}

/// The path and the query of a path, a URL or a whole request line.
pub(super) fn target_of(request: &str) -> &str {
    let target = request.split(' ').find(|word| word.contains('/'));
    let target = target
        .and_then(|it| it.split('#').next())
        .unwrap_or_default();
    match target.split_once("://") {
        Some((_, rest)) if !target.starts_with('/') => {
            rest.find(['/', '?']).map_or("/", |at| &rest[at..])
        }
        _ => target,
    }
}

pub(super) fn key_of(name: &[u8]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(last_item(name))
}

impl LoggedRequest {
    /// `request` is a path, a URL or a whole request line. A client may have a name in place of an address.
    pub(super) fn new(client: &[u8], method: &[u8], request: &[u8]) -> Self {
        let [method, request] = [method, request].map(String::from_utf8_lossy);
        let first_word = request.split_once(' ').map(|it| it.0);
        let method = first_word.unwrap_or(if method.is_empty() { "GET" } else { &method });
        let line = [method, target_of(&request)].join(" ");
        // An endpoint depends on whether there is a query, and not on what the query is.
        let length = line.find('?').map_or(line.len(), |at| at + 1);
        let line = line[..line.floor_char_boundary(length.min(MAX_LINE_BYTES))].into();
        let by_name = || Ipv6Addr::from_bits(key_of(client).into()).into();
        Self {
            client: client_of(last_item(client)).unwrap_or_else(by_name),
            line,
            upstream: None,
        }
    }

    pub(super) fn to_judge(&self) -> judge::JudgedRequest<'_> {
        let (method, target) = self.line.split_once(' ').unwrap_or_default();
        judge::JudgedRequest {
            client: self.client,
            method,
            target,
            is_grpc: false,
        }
    }
}

impl LoggedAttempt {
    /// Reads the `attempts` of the gateway's access log. `status` judges an HTTP status.
    pub(super) fn read_all(
        text: &[u8],
        status: &mut impl FnMut(&[u8]) -> Option<(Outcome, u16)>,
    ) -> Result<Box<[Self]>, String> {
        let text = String::from_utf8_lossy(text);
        let attempts = text.split_terminator(", ").take(MAX_ATTEMPTS);
        let attempts: Option<_> = attempts.map(|it| Self::read(it, status)).collect();
        attempts.ok_or_else(|| "is not a list of attempts as the gateway writes it".into())
    }

    fn read(text: &str, status: &mut impl FnMut(&[u8]) -> Option<(Outcome, u16)>) -> Option<Self> {
        let mut words = text.split(' ');
        let (instance, result) = (words.next()?, words.next()?);
        let mut nanos =
            || Some(((words.next()?.parse::<f64>().ok()? * 1e6) as u64).min(u64::MAX / 16));
        let (start, took, pause) = (nanos()?, nanos()?, nanos());
        let grpc_code = (result.strip_prefix("grpc-")).and_then(|it| it.parse::<u8>().ok());
        let (outcome, status) = match (result, grpc_code) {
            (_, Some(code)) => (Outcome::Ignore, FIRST_GRPC_CODE + u16::from(code)),
            ("unreachable", _) => (Outcome::Failure, UNREACHABLE),
            ("reset" | "invalid_reply" | "timeout", _) => (Outcome::Failure, NO_STATUS),
            ("cancelled", _) => (Outcome::Ignore, CLIENT_LEFT),
            _ if result.starts_with(|c: char| c.is_ascii_digit()) => status(result.as_bytes())?,
            // The remaining reasons are no fault of the upstream.
            _ => (Outcome::Ignore, NO_STATUS),
        };
        Some(Self {
            instance: Some(key_of(instance.as_bytes())),
            start,
            end: start + took,
            outcome,
            status,
            retry_after: pause.map(Duration::from_nanos),
        })
    }
}
