//! Requests that are meant for the gateway itself (RFC 9110, sections 7.6.2 and 9.3.7).

use http::Method;
use http::header::{ALLOW, MAX_FORWARDS};

use crate::exchange::{ALLOWED, Answer, Reply, Request, not_allowed};

/// Whether the gateway itself must answer `request`. If the request is forwarded, `Max-Forwards` is decremented.
pub(super) fn ends_here(request: &mut Request) -> bool {
    if !matches!(request.method, Method::OPTIONS | Method::TRACE) {
        return false;
    }
    if request.path() == "*" {
        return true;
    }
    let hops = request.headers.get(MAX_FORWARDS);
    match hops.and_then(|hops| hops.to_str().ok()?.parse::<u64>().ok()) {
        Some(0) => return true,
        Some(hops) => drop(request.headers.insert(MAX_FORWARDS, (hops - 1).into())),
        None => {}
    }
    false
}

pub(super) fn answer(request: &Request) -> Answer {
    if request.method == Method::TRACE {
        // An echo would show a client what the proxies in front have added.
        return Err(not_allowed("the gateway does not answer TRACE itself"));
    }
    let mut reply = Reply::default();
    reply.headers_mut().insert(ALLOW, ALLOWED);
    Ok(reply)
}
