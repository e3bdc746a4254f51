//! Takes a reply's head and body off the front of the bytes that have arrived (RFC 9112).
//!
//! Nothing here touches a socket. Each function returns `None` when it needs more bytes.

use std::fmt;
use std::mem::MaybeUninit;
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body::Frame;
use httparse::{ParserConfig, Status};

const MAX_HEADERS: usize = 100;
const MAX_HEAD: usize = 128 << 10;

/// The limit on the line that starts a chunk, and on all trailers together.
const MAX_METADATA: usize = 16 << 10;

/// Says in what way a reply is not HTTP/1.1.
#[derive(Debug)]
pub(crate) struct Malformed(&'static str);

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Malformed {}

impl From<httparse::Error> for Malformed {
    fn from(error: httparse::Error) -> Self {
        use httparse::Error::{Status, TooManyHeaders, Version};
        Self(match error {
            Status | Version => "the status line is malformed",
            TooManyHeaders => "there are more than 100 headers",
            _ => "a header is malformed",
        })
    }
}

pub(super) struct ReplyHead {
    pub(super) status: StatusCode,
    /// The headers, without `Keep-Alive` and `Connection: keep-alive`, which are common and are never forwarded.
    pub(super) headers: HeaderMap,
    pub(super) framing: Framing,
    /// Whether the upstream keeps the connection open, and the reply's end is beyond doubt.
    pub(super) allows_reuse: bool,
    /// The idle time that the upstream announces in `Keep-Alive: timeout=N`.
    pub(super) keep_alive: Option<Duration>,
}

/// Decodes a head, and skips interim replies such as `103 Early Hints`. `is_to_head` says whether the request's
/// method was `HEAD`.
pub(super) fn head(unread: &mut Bytes, is_to_head: bool) -> Result<Option<ReplyHead>, Malformed> {
    while !unread.is_empty() {
        let mut fields = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut []);
        let (parser, start) = (ParserConfig::default(), front(unread, MAX_HEAD));
        let length =
            match parser.parse_response_with_uninit_headers(&mut parsed, start, &mut fields)? {
                Status::Complete(length) => length,
                Status::Partial if start.len() < MAX_HEAD => break,
                Status::Partial => return Err(Malformed("the head is over 128 KB")),
            };
        let head = ReplyHead::new(&parsed, unread, is_to_head)?;
        unread.advance(length);
        if !head.status.is_informational() || head.status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(Some(head));
        }
    }
    Ok(None)
}

impl ReplyHead {
    fn new(
        parsed: &httparse::Response<'_, '_>,
        source: &Bytes,
        is_to_head: bool,
    ) -> Result<Self, Malformed> {
        let status = StatusCode::from_u16(parsed.code.unwrap_or_default());
        let status = status.map_err(|_| httparse::Error::Status)?;
        let is_http11 = parsed.version == Some(1);
        let mut headers = HeaderMap::with_capacity(parsed.headers.len() + 1);
        let (mut stays_open, mut closes, mut keep_alive) = (is_http11, false, None);
        // `length` is `Some(None)` if a length is malformed or contradicts another length.
        let (mut length, mut is_chunked, mut claims) = (None, None, 0);
        for field in &*parsed.headers {
            let name = field_name(field)?;
            let items = field
                .value
                .split(|byte| *byte == b',')
                .map(<[u8]>::trim_ascii);
            match name {
                CONNECTION if field.value.eq_ignore_ascii_case(b"keep-alive") => {
                    stays_open = true;
                    continue;
                }
                CONNECTION => items.for_each(|item| {
                    stays_open |= item.eq_ignore_ascii_case(b"keep-alive");
                    closes |= item.eq_ignore_ascii_case(b"close");
                }),
                CONTENT_LENGTH => items.for_each(|item| {
                    let this = number(item, 10);
                    length = Some(this.filter(|_| length.is_none_or(|earlier| earlier == this)));
                    claims += 1;
                }),
                TRANSFER_ENCODING => items.for_each(|item| {
                    is_chunked = Some(item.eq_ignore_ascii_case(b"chunked"));
                    claims += 1;
                }),
                _ if name.as_str() == "keep-alive" => {
                    keep_alive = items.filter_map(idle_time).next().or(keep_alive);
                    continue;
                }
                _ => {}
            }
            headers.append(name, field_value(field, source)?);
        }
        if is_chunked.is_some() {
            headers.remove(CONTENT_LENGTH);
        }
        let framing = match (is_chunked, length) {
            _ if is_to_head || matches!(status.as_u16(), 100..=199 | 204 | 304) => Framing::OVER,
            (Some(_), _) if !is_http11 => {
                return Err(Malformed("HTTP/1.0 has no transfer codings"));
            }
            (Some(true), _) => Framing::ChunkStart,
            (Some(false), _) | (None, None) => Framing::UntilClosed,
            (None, Some(Some(length))) => Framing::Length(length),
            (None, Some(None)) => return Err(Malformed("the content length is malformed")),
        };
        // An upstream that frames a body in two ways, or gives a 204 or 304 a body, may send more than is read
        // here.
        let has_content = is_chunked.is_some() || length.is_some_and(|it| it != Some(0));
        let is_in_doubt = claims > 1 || (matches!(status.as_u16(), 204 | 304) && has_content);
        Ok(Self {
            status,
            headers,
            framing,
            allows_reuse: stays_open && !closes && !is_in_doubt && framing != Framing::UntilClosed,
            keep_alive,
        })
    }
}

/// Where a body ends, and how far it has been read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    /// This many bytes are left.
    Length(u64),
    UntilClosed,
    ChunkStart,
    /// This many bytes of a chunk are left, and then its line break.
    Chunk(u64),
    Trailers,
}

impl Framing {
    pub(super) const OVER: Self = Self::Length(0);

    /// Takes the next frame off `unread`. Returns `None` if more bytes are needed or the body has ended.
    pub(super) fn next(&mut self, unread: &mut Bytes) -> Result<Option<Frame<Bytes>>, Malformed> {
        while !unread.is_empty() {
            *self = match self {
                Self::Length(0) => break,
                Self::UntilClosed => return Ok(Some(Frame::data(std::mem::take(unread)))),
                Self::Chunk(0) => match unread[..] {
                    [b'\r'] => break,
                    [b'\r', b'\n', ..] => {
                        unread.advance(2);
                        Self::ChunkStart
                    }
                    _ => return Err(Malformed("a chunk is longer than its size")),
                },
                Self::Length(left) | Self::Chunk(left) => {
                    let data = unread.split_to((*left).min(unread.len() as u64) as usize);
                    *left -= data.len() as u64;
                    return Ok(Some(Frame::data(data)));
                }
                Self::ChunkStart => match chunk_size(unread)? {
                    None => break,
                    Some(0) => Self::Trailers,
                    Some(size) => Self::Chunk(size),
                },
                Self::Trailers => match trailers(unread)? {
                    None => break,
                    Some(trailers) => {
                        *self = Self::OVER;
                        return Ok((!trailers.is_empty()).then(|| Frame::trailers(trailers)));
                    }
                },
            };
        }
        Ok(None)
    }
}

/// httparse's function for this is not used, because it reads an empty line as a size of 0.
fn chunk_size(unread: &mut Bytes) -> Result<Option<u64>, Malformed> {
    let line = front(unread, MAX_METADATA);
    let skip = |from: usize, skips: fn(&u8) -> bool| {
        from + line[from..].iter().take_while(|byte| skips(byte)).count()
    };
    let digits = skip(0, u8::is_ascii_hexdigit);
    let mut end = skip(digits, |byte| matches!(byte, b' ' | b'\t'));
    if line.get(end) == Some(&b';') {
        end = skip(end, |byte| !matches!(byte, b'\r' | b'\n'));
    }
    match (number(&line[..digits], 16), &line[end..]) {
        (Some(_), [] | [b'\r']) if line.len() < MAX_METADATA => Ok(None),
        (Some(size), [b'\r', b'\n', ..]) => {
            unread.advance(end + 2);
            Ok(Some(size))
        }
        _ => Err(Malformed("a chunk's size is malformed")),
    }
}

fn trailers(unread: &mut Bytes) -> Result<Option<HeaderMap>, Malformed> {
    let (mut fields, start) = (
        [httparse::EMPTY_HEADER; MAX_HEADERS],
        front(unread, MAX_METADATA),
    );
    let (length, fields) = match httparse::parse_headers(start, &mut fields)? {
        Status::Complete(parsed) => parsed,
        Status::Partial if start.len() < MAX_METADATA => return Ok(None),
        Status::Partial => return Err(Malformed("the trailers are over 16 KB")),
    };
    // Parsers disagree on whether a bare line feed ends the body.
    let mut lines = start[..length].split_inclusive(|byte| *byte == b'\n');
    if !lines.all(|line| line.ends_with(b"\r\n")) {
        return Err(Malformed("a trailer's line break is malformed"));
    }
    let mut trailers = HeaderMap::new();
    for field in fields {
        trailers.append(field_name(field)?, field_value(field, unread)?);
    }
    unread.advance(length);
    Ok(Some(trailers))
}

fn front(bytes: &[u8], most: usize) -> &[u8] {
    &bytes[..bytes.len().min(most)]
}

fn field_name(field: &httparse::Header<'_>) -> Result<HeaderName, httparse::Error> {
    HeaderName::from_bytes(field.name.as_bytes()).map_err(|_| httparse::Error::HeaderName)
}

/// The value shares the memory of `source`, from which `field` was parsed.
fn field_value(
    field: &httparse::Header<'_>,
    source: &Bytes,
) -> Result<HeaderValue, httparse::Error> {
    let value = HeaderValue::from_maybe_shared(source.slice_ref(field.value));
    value.map_err(|_| httparse::Error::HeaderValue)
}

/// Parses a number. Unlike the standard library's parser, this accepts no sign.
fn number(digits: &[u8], radix: u32) -> Option<u64> {
    let add = |sum: u64, digit: &u8| {
        let digit = char::from(*digit).to_digit(radix)?;
        sum.checked_mul(radix.into())?.checked_add(digit.into())
    };
    digits
        .iter()
        .try_fold(0, add)
        .filter(|_| !digits.is_empty())
}

/// Reads an item of `Keep-Alive`, if that item is the timeout.
fn idle_time(item: &[u8]) -> Option<Duration> {
    let (name, value) = str::from_utf8(item).ok()?.split_once('=')?;
    let seconds = value.trim().trim_matches('"').parse().ok()?;
    (name.trim().eq_ignore_ascii_case("timeout")).then(|| Duration::from_secs(seconds))
}
