//! Normalizes paths, so that routes match the same path that the upstream acts on.

use std::borrow::Cow;

use memchr::memchr2;
use percent_encoding::percent_decode_str;

use crate::config::has_dot_segment;

/// Resolves `.` and `..` segments, encoded or not, as RFC 3986 does, and changes nothing else.
///
/// Returns `None` if a dot segment is hidden where only some servers would see it: behind an encoded slash or a
/// backslash, or before a `;`. Such a path cannot be matched safely.
pub(crate) fn normalize(path: &str) -> Option<Cow<'_, str>> {
    let segments = path.strip_prefix('/')?;
    if memchr2(b'.', b'%', path.as_bytes()).is_none() {
        return Some(Cow::Borrowed(path));
    }
    let mut kept = Vec::new();
    let (mut is_changed, mut ends_in_dots) = (false, false);
    for segment in segments.split('/') {
        let decoded = Cow::from(percent_decode_str(segment));
        ends_in_dots = matches!(&*decoded, b"." | b"..");
        is_changed |= ends_in_dots;
        match &*decoded {
            b"." => {}
            b".." => drop(kept.pop()),
            _ if has_dot_segment(segment) => return None,
            _ => kept.push(segment),
        }
    }
    if ends_in_dots {
        kept.push("");
    }
    Some(if is_changed {
        format!("/{}", kept.join("/")).into()
    } else {
        path.into()
    })
}

/// Many servers take `//` and `/;x/` for `/`, so routes do too.
fn is_blank(segment: &str) -> bool {
    segment.is_empty() || segment.starts_with(';')
}

/// The path that routes are matched against.
pub(crate) fn without_blank_segments(path: &str) -> Cow<'_, str> {
    // The fold has no early exit, which lets the compiler compare many bytes at once.
    let pairs = path.bytes().zip(path.get(1..).unwrap_or_default().bytes());
    if !pairs.fold(false, |found, (a, b)| {
        found | (a == b'/') & matches!(b, b'/' | b';')
    }) {
        return path.into();
    }
    let mut kept: Vec<_> = path
        .split('/')
        .filter(|segment| !is_blank(segment))
        .collect();
    if path.rsplit('/').next().is_some_and(is_blank) {
        kept.push("");
    }
    format!("/{}", kept.join("/")).into()
}

/// Appends a piece to a path that a filter builds. Slashes that meet at the joint become one.
pub(crate) fn join(path: &mut String, piece: &str) {
    path.push_str(match path.ends_with('/') {
        true => piece.trim_start_matches('/'),
        false => piece,
    });
}

/// The text of a segment that patterns are compared with. It is decoded, and has no `;parameters`.
pub(crate) fn segment_value(segment: &str) -> Cow<'_, str> {
    if segment.bytes().any(|byte| byte == b'%' || byte == b';') {
        percent_decode_str(without_parameters(segment)).decode_utf8_lossy()
    } else {
        Cow::Borrowed(segment)
    }
}

pub(crate) fn without_parameters(segment: &str) -> &str {
    segment.split_once(';').map_or(segment, |(value, _)| value)
}

/// The decoded value of a query's `key=value`, if its key is a spelling of `name`.
pub(crate) fn parameter_value(pair: &str, name: &str) -> Option<String> {
    let decode = |text: &str| {
        let spaced = text.replace('+', " ");
        percent_decode_str(&spaced).decode_utf8_lossy().into_owned()
    };
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let is_named = if key.contains(['%', '+']) {
        decode(key) == name
    } else {
        key == name
    };
    is_named.then(|| decode(value))
}

/// Gives the same spelling to all paths that routes treat as equal, with or without a trailing slash.
pub(crate) fn canonical(path: &str) -> String {
    let segments = path.split('/').filter(|segment| !is_blank(segment));
    format!("/{}", Vec::from_iter(segments.map(segment_value)).join("/"))
}

/// A client's path as routes read it. This is sent to other programs that have their own rules for paths.
pub(crate) fn as_matched(path: &str) -> String {
    let path = normalize(path).unwrap_or_default();
    let segments = Vec::from_iter(without_blank_segments(&path).split('/').map(|segment| {
        let mut plain = String::new();
        push_with_unreserved_decoded(&mut plain, without_parameters(segment));
        plain
    }));
    segments.join("/")
}

/// Respells the path as a pattern with this many literal segments would spell it. Otherwise a client could choose a
/// spelling that matches the route's pattern and evades a filter's regular expression.
pub(crate) fn respell(path: &str, mut literal_segments: usize) -> String {
    let mut respelled = String::with_capacity(path.len());
    let mut segments = path.split('/').skip(1).peekable();
    while let Some(mut segment) = segments.next() {
        if literal_segments > 0 && segments.peek().is_some() {
            if is_blank(segment) {
                continue;
            }
            segment = without_parameters(segment);
            literal_segments -= 1;
        }
        respelled.push('/');
        push_with_unreserved_decoded(&mut respelled, segment);
    }
    respelled
}

fn push_with_unreserved_decoded(path: &mut String, segment: &str) {
    let mut pieces = segment.split('%');
    path.extend(pieces.next());
    for piece in pieces {
        let byte = piece
            .get(..2)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok());
        match byte.filter(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(byte)) {
            Some(byte) => path.extend([char::from(byte)].into_iter().chain(piece[2..].chars())),
            None => path.extend(["%", piece]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::normalize;

    #[test]
    fn dot_segments_are_resolved() {
        for (path, expected) in [
            ("/a/../b", "/b"),
            ("/a/%2e%2E/b", "/b"),
            ("/a/.%2e/b/./c", "/b/c"),
            ("/../../a", "/a"),
            ("/a/b/..", "/a/"),
            ("/a/.", "/a/"),
            ("/..", "/"),
            ("/a//../b", "/a/b"),
        ] {
            assert_eq!(normalize(path).as_deref(), Some(expected), "{path}");
        }
    }

    #[test]
    fn other_paths_keep_their_spelling() {
        for path in [
            "/",
            "/a//b/",
            "/a%2Fb",
            "/%41",
            "/a.b/...",
            "/.well-known",
            "/a;v=..",
            "/%zz",
        ] {
            assert_eq!(normalize(path).as_deref(), Some(path));
        }
    }

    #[test]
    fn hidden_dot_segments_are_refused() {
        for path in [
            "/a/..%2fb",
            "/a%2F..%2Fb",
            "/a/..%5cb",
            "/a/..\\b",
            "/a/..;x/b",
            "/a/..%00/b",
            "*",
        ] {
            assert_eq!(normalize(path), None, "{path}");
        }
    }
}
