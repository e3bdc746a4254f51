//! Headers that concern one connection, and are not passed on (RFC 9110, section 7.6.1).

use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "transfer-encoding"
            | "te"
            | "trailer"
            | "upgrade"
            | "proxy-authorization"
            | "proxy-authenticate"
            | "x-application-context"
            // CGI programs get `Proxy` as the variable `HTTP_PROXY`, and would send their own requests there.
            | "proxy"
    )
}

/// The items of a header that is a comma-separated list.
pub(crate) fn items(
    headers: &HeaderMap,
    name: HeaderName,
) -> impl DoubleEndedIterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b','))
        .map(<[u8]>::trim_ascii)
}

/// Like `get`, for a name that the `http` crate does not know. Scanning the names is cheaper than hashing such a
/// name.
pub(crate) fn first<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a HeaderValue> {
    let name = headers.keys().find(|it| it.as_str() == name)?;
    headers.get(name)
}

/// Joins the lines of one header into a single value.
pub(crate) fn joined<'a>(
    lines: impl IntoIterator<Item = &'a HeaderValue>,
    separator: &str,
) -> HeaderValue {
    let lines = Vec::from_iter(lines.into_iter().map(HeaderValue::as_bytes));
    HeaderValue::from_bytes(&lines.join(separator.as_bytes())).expect("each part is valid")
}

/// Adds a header to an HTTP/1.1 head.
pub(crate) fn write_line(head: &mut Vec<u8>, name: &HeaderName, value: &HeaderValue) {
    head.extend_from_slice(name.as_str().as_bytes());
    head.extend_from_slice(b": ");
    head.extend_from_slice(value.as_bytes());
    head.extend_from_slice(b"\r\n");
}

pub(crate) fn lists(headers: &HeaderMap, name: HeaderName, item: &str) -> bool {
    items(headers, name).any(|listed| listed.eq_ignore_ascii_case(item.as_bytes()))
}

/// Whether the body has a transfer coding besides `chunked`. The gateway decodes no such coding, so dropping the
/// header would corrupt the body.
pub(crate) fn has_unknown_coding(headers: &HeaderMap) -> bool {
    items(headers, TRANSFER_ENCODING).any(|coding| !coding.eq_ignore_ascii_case(b"chunked"))
}

/// Returns whether [`remove`] has work to do. Most messages have only `Connection: keep-alive`, which is removed
/// here. One scan of the names is cheaper than a look-up for each hop-by-hop header.
pub(crate) fn any_but_keep_alive(headers: &mut HeaderMap) -> bool {
    let mut found = headers.iter().filter(|(name, _)| is_hop_by_hop(name));
    match (found.next(), found.next()) {
        (None, _) => false,
        (Some((name, value)), None)
            if name == CONNECTION && value.as_bytes().eq_ignore_ascii_case(b"keep-alive") =>
        {
            headers.remove(CONNECTION);
            false
        }
        _ => true,
    }
}

pub(crate) fn remove(headers: &mut HeaderMap) {
    let named = items(headers, CONNECTION).filter(|item| !item.eq_ignore_ascii_case(b"keep-alive"));
    let named = Vec::from_iter(named.filter_map(|item| HeaderName::from_bytes(item).ok()));
    // With a transfer coding, `Content-Length` does not give the body's length.
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    for name in named {
        headers.remove(name);
    }
    remove_where(headers, is_hop_by_hop);
}

/// A 426 keeps its `Upgrade` header, which names the protocols that the client must use (RFC 9110, section
/// 15.5.22).
pub(crate) fn remove_from_reply(headers: &mut HeaderMap, status: StatusCode) {
    let required = (status == StatusCode::UPGRADE_REQUIRED && headers.contains_key(UPGRADE))
        .then(|| joined(headers.get_all(UPGRADE), ", "));
    remove(headers);
    if let Some(protocols) = required {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, protocols);
    }
}

pub(crate) fn remove_where(headers: &mut HeaderMap, is_unwanted: impl Fn(&HeaderName) -> bool) {
    let unwanted = Vec::from_iter(headers.keys().filter(|name| is_unwanted(name)).cloned());
    for name in unwanted {
        headers.remove(name);
    }
}

/// Only WebSocket upgrades are passed through. A tunnel that carries HTTP, as `h2c` does, would bypass every route
/// and filter.
pub(crate) fn is_websocket_upgrade(headers: &HeaderMap) -> bool {
    lists(headers, UPGRADE, "websocket") && lists(headers, CONNECTION, "upgrade")
}

pub(crate) fn add_websocket_upgrade(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

/// Replaces all lines of a header.
pub(crate) fn set_all(headers: &mut HeaderMap, name: &HeaderName, values: Vec<HeaderValue>) {
    headers.remove(name);
    for value in values {
        headers.append(name, value);
    }
}
