//! Who asks for which endpoint. An endpoint is a method and a path with its identifiers folded together.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::net::IpAddr;

/// Later segments are left out, and longer ones are identifiers, so that names stay short.
const MAX_SEGMENTS: usize = 8;
const MAX_SEGMENT_BYTES: usize = 64;

pub(super) const IDENTIFIER: &str = "{id}";

/// What a judge needs to know of a request.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The address that stands for all of the client's.
    pub client: IpAddr,
    /// The HTTP method.
    pub method: &'a str,
    /// The path, with any query.
    pub target: &'a str,
    /// Whether the path names a gRPC method.
    pub is_grpc: bool,
}

impl Request<'_> {
    pub(super) fn client_key(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.client)
    }

    /// The segment at the place `folded` counts as an identifier, whatever it looks like.
    pub(super) fn endpoint_key(&self, folded: Option<usize>) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.method.hash(&mut hasher);
        self.segments(folded).for_each(|it| it.hash(&mut hasher));
        hasher.finish()
    }

    /// Such as `GET /invoices/{id}/pdf`. It is printable ASCII.
    pub fn endpoint(&self, folded: Option<usize>) -> String {
        let path = Vec::from_iter(self.segments(folded)).join("/");
        format!("{:.MAX_SEGMENT_BYTES$} /{path}", self.method)
    }

    pub(super) fn segments(&self, folded: Option<usize>) -> impl Iterator<Item = &str> {
        let path = self.target.split('?').next().unwrap_or_default();
        // What follows a `;` is a parameter, such as a Java session's id.
        let segments = path.split('/').filter_map(|it| it.split(';').next());
        let segments = segments.filter(|it| !it.is_empty()).take(MAX_SEGMENTS);
        segments.enumerate().map(move |(place, segment)| {
            let is_folded = folded == Some(place) || self.is_identifier(segment);
            if is_folded { IDENTIFIER } else { segment }
        })
    }

    /// Folding two endpoints together does more harm than keeping two identifiers apart, so words
    /// such as `oauth2` and `v1beta1` stay.
    fn is_identifier(&self, segment: &str) -> bool {
        let bytes = segment.as_bytes();
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:~$".contains(byte);
        if bytes.len() > MAX_SEGMENT_BYTES
            || bytes[0].is_ascii_digit()
            || !bytes.iter().all(is_plain)
        {
            return true;
        }
        let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
        let is_version = matches!(bytes, [b'v', b'0'..=b'9', ..]);
        let is_token = bytes.len() >= 8
            && ((digits == 2 && !is_version) || bytes.iter().all(u8::is_ascii_hexdigit));
        !self.is_grpc && (digits > 2 || is_token)
    }
}
