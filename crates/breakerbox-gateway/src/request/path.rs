//! The path that routes match is the path that the upstream acts on.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// Resolves `.` and `..` segments, encoded or not, as RFC 3986 does, and changes nothing else.
///
/// `None` if one hides where only some servers would see it: behind an encoded slash or a
/// backslash, or before a `;`. No reading of such a path is safe.
pub(super) fn normalize(path: &str) -> Option<Cow<'_, str>> {
    let segments = path.strip_prefix('/')?;
    if !path.bytes().any(|byte| byte == b'.' || byte == b'%') {
        return Some(Cow::Borrowed(path));
    }
    let mut kept = Vec::new();
    let (mut is_changed, mut ends_in_dots) = (false, false);
    for segment in segments.split('/') {
        let decoded = Cow::from(percent_decode_str(segment));
        ends_in_dots = is_dots(&decoded);
        is_changed |= ends_in_dots;
        match &*decoded {
            b"." => {}
            b".." => drop(kept.pop()),
            other if hides_dots(other) => return None,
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

fn is_dots(segment: &[u8]) -> bool {
    matches!(segment, b"." | b"..")
}

fn hides_dots(segment: &[u8]) -> bool {
    let mut parts = segment.split(|byte| matches!(byte, b'/' | b'\\'));
    parts.any(|part| {
        part.split(|byte| matches!(byte, b';' | 0))
            .next()
            .is_some_and(is_dots)
    })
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
