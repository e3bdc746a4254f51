//! Identifies a request's client and endpoint. An endpoint is a method and a path in which identifiers become
//! `{id}`.

use std::hash::{DefaultHasher, Hasher};
use std::net::IpAddr;

use memchr::memchr;

/// These limits keep names short. Later segments are left out, and a longer segment counts as an identifier.
const MAX_SEGMENTS: usize = 8;
const MAX_SEGMENT_BYTES: usize = 64;

pub(super) const IDENTIFIER: &str = "{id}";

/// What a judge needs to know of a request.
#[derive(Clone, Copy, Debug)]
pub struct JudgedRequest<'a> {
    /// The client's IPv4 address or IPv6 /64 network.
    pub client: IpAddr,
    /// The HTTP method.
    pub method: &'a str,
    /// The path, with any query.
    pub target: &'a str,
    /// Whether the path names a gRPC method.
    pub is_grpc: bool,
}

impl JudgedRequest<'_> {
    /// Clients are told apart by an IPv4 address or an IPv6 /64, and either fits in a key.
    pub(crate) fn client_key(&self) -> u64 {
        match self.client {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => (address.to_bits() >> 64) as u64 ^ address.to_bits() as u64,
        }
    }

    /// Hashes the endpoint. The segment at the index `folded` counts as an identifier, whatever it looks like.
    pub(super) fn endpoint_key(&self, folded: Option<usize>) -> u64 {
        // The pieces are joined first, since each write to the hasher has a high fixed cost.
        let (mut text, mut length) = ([0xff; (1 + MAX_SEGMENTS) * (MAX_SEGMENT_BYTES + 1)], 0);
        let mut add = |piece: &[u8]| {
            text[length..length + piece.len()].copy_from_slice(piece);
            // The byte 0xff, which never occurs in UTF-8, separates the pieces.
            length += piece.len() + 1;
        };
        add(&self.method.as_bytes()[..self.method.len().min(MAX_SEGMENT_BYTES)]);
        self.segments(folded).for_each(add);
        let mut hasher = DefaultHasher::new();
        hasher.write(&text[..length]);
        hasher.finish()
    }

    /// The endpoint's name in printable ASCII, such as `GET /invoices/{id}/pdf`.
    pub fn endpoint(&self, folded: Option<usize>) -> String {
        let path = Vec::from_iter(self.segments(folded)).join(&b'/');
        format!(
            "{:.MAX_SEGMENT_BYTES$} /{}",
            self.method,
            path.escape_ascii()
        )
    }

    pub(super) fn segments(&self, folded: Option<usize>) -> impl Iterator<Item = &[u8]> {
        let target = self.target.as_bytes();
        let path = &target[..memchr(b'?', target).unwrap_or(target.len())];
        // What follows a `;` is a parameter, such as a Java session's id.
        let has_parameters = memchr(b';', path).is_some();
        let segments = path.split(|byte| *byte == b'/').map(move |segment| {
            let end = has_parameters.then(|| memchr(b';', segment)).flatten();
            &segment[..end.unwrap_or(segment.len())]
        });
        let segments = segments.filter(|it| !it.is_empty()).take(MAX_SEGMENTS);
        segments.enumerate().map(move |(place, segment)| {
            let is_folded = folded == Some(place) || self.is_identifier(segment);
            if is_folded {
                IDENTIFIER.as_bytes()
            } else {
                segment
            }
        })
    }

    /// Merging two endpoints does more harm than keeping two identifiers apart, so words such as `oauth2` and
    /// `v1beta1` are not identifiers.
    fn is_identifier(&self, bytes: &[u8]) -> bool {
        if bytes.len() > MAX_SEGMENT_BYTES || bytes[0].is_ascii_digit() {
            return true;
        }
        let mut digits = 0;
        for byte in bytes {
            match byte {
                _ if byte.is_ascii_alphabetic() => {}
                b'0'..=b'9' => digits += 1,
                b'-' | b'_' | b'.' | b':' | b'~' | b'$' => {}
                _ => return true,
            }
        }
        let is_version = matches!(bytes, [b'v', b'0'..=b'9', ..]);
        let is_token = bytes.len() >= 8
            && ((digits == 2 && !is_version) || bytes.iter().all(u8::is_ascii_hexdigit));
        !self.is_grpc && (digits > 2 || is_token)
    }
}
