//! The decoder of upstreams' HTTP/1.1 replies, compared with hyper's client on generated replies.

#[path = "../src/upstream/http1/decode.rs"]
mod decode;

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use http::{HeaderMap, Method, Request, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use decode::Framing;

const REPLIES: u64 = 1_500;

/// What a client makes of some bytes, after which the upstream closes the connection.
#[derive(Debug, PartialEq)]
enum Reading {
    Malformed,
    /// The bytes end within the head.
    Incomplete,
    Reply {
        status: StatusCode,
        headers: HeaderMap,
        /// `None` if the body is malformed or cut short.
        body: Option<Content>,
    },
}

#[derive(Debug, Default, PartialEq)]
struct Content {
    data: Vec<u8>,
    trailers: HeaderMap,
}

impl Content {
    fn add(&mut self, frame: Frame<Bytes>) {
        match frame.into_data() {
            Ok(data) => self.data.extend(data),
            Err(frame) => self.trailers = frame.into_trailers().unwrap(),
        }
    }
}

/// Also says whether the gateway would use the connection again.
fn decode<'a>(mut pieces: impl Iterator<Item = &'a [u8]>, method: &Method) -> (Reading, bool) {
    let mut unread = Bytes::new();
    let mut read = |unread: &mut Bytes| {
        let piece = pieces.next();
        piece.map(|piece| *unread = [unread, piece].concat().into())
    };
    let mut head = loop {
        match decode::head(&mut unread, method == Method::HEAD) {
            Ok(Some(head)) => break head,
            Ok(None) if read(&mut unread).is_some() => {}
            Ok(None) => return (Reading::Incomplete, false),
            Err(_) => return (Reading::Malformed, false),
        }
    };
    let mut content = Content::default();
    let is_whole = loop {
        match head.framing.next(&mut unread) {
            Ok(Some(frame)) => content.add(frame),
            Ok(None) if head.framing == Framing::OVER => break true,
            Ok(None) if read(&mut unread).is_some() => {}
            Ok(None) => break head.framing == Framing::UntilClosed,
            Err(_) => break false,
        }
    };
    let has_surplus = !unread.is_empty() || read(&mut unread).is_some();
    let is_upgrade = head.status == StatusCode::SWITCHING_PROTOCOLS;
    let reading = Reading::Reply {
        status: head.status,
        headers: head.headers,
        body: is_whole.then_some(content),
    };
    let is_reused = is_whole && head.allows_reuse && !has_surplus && !is_upgrade;
    (reading, is_reused)
}

/// An upstream that answers the first write with `reply`, and then closes or stays silent.
struct Script {
    reply: Bytes,
    closes: bool,
    is_asked: bool,
    reader: Option<Waker>,
}

impl AsyncRead for Script {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.is_asked || (self.reply.is_empty() && !self.closes) {
            self.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let length = self.reply.len().min(buffer.remaining());
        buffer.put_slice(&self.reply.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Script {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.is_asked = true;
        self.reader.take().into_iter().for_each(Waker::wake);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Also says whether hyper would use the connection again.
async fn ask_hyper(reply: &[u8], method: &Method, closes: bool) -> (Reading, bool) {
    let script = Script {
        reply: Bytes::copy_from_slice(reply),
        closes,
        is_asked: false,
        reader: None,
    };
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(script));
    let (mut sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    let request = Request::builder().method(method);
    let request = request.body(Empty::<Bytes>::new()).unwrap();
    let (head, mut body) = match sender.send_request(request).await {
        Ok(response) => response.into_parts(),
        Err(error) if error.is_parse() => return (Reading::Malformed, false),
        Err(_) => return (Reading::Incomplete, false),
    };
    let mut content = Some(Content::default());
    while let Some(frame) = body.frame().await {
        match (frame, &mut content) {
            (Ok(frame), Some(content)) => content.add(frame),
            _ => content = None,
        }
    }
    // The decoder leaves these out.
    let lines = head.headers.iter().filter(|(name, value)| {
        let says_keep_alive = value.as_bytes().eq_ignore_ascii_case(b"keep-alive");
        *name != "keep-alive" && !(*name == "connection" && says_keep_alive)
    });
    let reading = Reading::Reply {
        status: head.status,
        headers: lines.map(|(a, b)| (a.clone(), b.clone())).collect(),
        body: content,
    };
    (reading, sender.ready().await.is_ok())
}

/// Gives the first of `choices` half of the time.
fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len()) * usize::from(rng.bool())]
}

fn text(rng: &mut Rng) -> String {
    let pieces = ["a", "bcdef", "\r\n", "0\r\n\r\n", "HTTP/1.1 200 OK\r\n"];
    (0..rng.usize(1..4)).map(|_| pick(rng, &pieces)).collect()
}

fn chunks(rng: &mut Rng) -> String {
    let mut body = String::new();
    for _ in 0..rng.usize(..3) {
        let (data, zeros) = (text(rng), pick(rng, &["", "", "00", "00000000000000000"]));
        let extension = pick(rng, &["", "", ";a=b", " \t", " ; a=\"b;c\"", ";"]);
        body += &match rng.bool() {
            true => format!("{zeros}{:x}{extension}\r\n{data}\r\n", data.len()),
            false => format!("{zeros}{:X}{extension}\r\n{data}\r\n", data.len()),
        };
    }
    let last = [
        "0",
        "0",
        "0",
        "000",
        "0;a",
        "",
        "+0",
        "0x0",
        "10000000000000000",
    ];
    let trailers = [
        "",
        "a: 1\r\n",
        "A: 1\r\nb:\r\na:  2 \r\n",
        "a: 1\n",
        "a\r\n",
    ];
    format!("{body}{}\r\n{}\r\n", pick(rng, &last), pick(rng, &trailers))
}

fn generate(rng: &mut Rng) -> Vec<u8> {
    let data = text(rng);
    let length = format!("Content-Length: {}", data.len());
    let chunked = "transfer-encoding: chunked".to_owned();
    let codings = [
        "Chunked",
        "gzip",
        "gzip, chunked",
        "chunked, gzip",
        "chunked,",
        "",
    ];
    let lengths = [
        "0",
        "",
        "+1",
        "-1",
        "1 1",
        "0x1",
        "1,",
        "99999999999999999999",
    ];
    let (mut headers, body) = match rng.u8(..12) {
        0..3 => (vec![length], data),
        3..7 => (vec![chunked], chunks(rng)),
        7 => (vec![], data),
        8 => (vec![length, chunked], chunks(rng)),
        9 => (
            vec![format!("Transfer-Encoding: {}", pick(rng, &codings))],
            chunks(rng),
        ),
        10 => (
            vec![format!("content-length: {}", pick(rng, &lengths))],
            String::new(),
        ),
        _ => {
            let repeat = pick(rng, &[", ", "\r\ncontent-length: "]);
            (
                vec![format!("{length}{repeat}{}", data.len() + rng.usize(..2))],
                data,
            )
        }
    };
    let others = [
        "X-A: b",
        "x-a:\tç ",
        "x-empty:",
        "Connection: Keep-Alive",
        "connection: close",
        "connection: x-a, keep-alive",
        "connection: keep-alive, Close",
        "keep-alive: timeout=5",
        "x-folded: a\r\n b",
        "x-spaced : a",
    ];
    headers.extend((0..rng.usize(..3)).map(|_| pick(rng, &others).to_owned()));
    rng.shuffle(&mut headers);

    let interim = [
        "",
        "",
        "\r\n",
        "HTTP/1.1 100 Continue\r\n\r\n",
        "HTTP/1.1 103 \r\nlink: a\r\n\r\n",
    ];
    let statuses = [
        "200 OK", "200", "503 ç", "999 ", "204 No", "304 Same", "101 Up", "099 Low",
    ];
    let (version, end) = (
        pick(rng, &["1.1", "1.1", "1.0"]),
        pick(rng, &["\r\n", "\r\n", "\n"]),
    );
    let (interim, status) = (pick(rng, &interim), pick(rng, &statuses));
    let headers = String::from_iter(headers.iter().map(|it| format!("{it}{end}")));
    let mut reply =
        format!("{interim}HTTP/{version} {status}{end}{headers}{end}{body}").into_bytes();
    let (place, byte) = (
        rng.usize(..reply.len()),
        rng.choice(*b"\r\n\0 \t:;,0f\x7f\xff").unwrap(),
    );
    match rng.u8(..12) {
        0 => reply.truncate(place),
        1 => reply[place] = byte,
        2 => reply.insert(place, byte),
        3 => _ = reply.remove(place),
        4 => reply.push(byte),
        _ => {}
    }
    reply
}

#[tokio::test]
async fn replies_are_read_as_hyper_reads_them_wherever_they_are_split() {
    let [
        mut malformed,
        mut incomplete,
        mut broken,
        mut closed,
        mut reused,
    ] = [0; 5];
    for seed in 0..REPLIES {
        let rng = &mut Rng::with_seed(seed);
        let method = Method::try_from(pick(rng, &["GET", "POST", "GET", "HEAD"])).unwrap();
        let reply = generate(rng);
        let case = format!("seed {seed}: {method} {}", reply.escape_ascii());

        let ours = decode(reply.chunks(1), &method);
        assert_eq!(ours.0, ask_hyper(&reply, &method, true).await.0, "{case}");
        if ours.1 {
            assert!(ask_hyper(&reply, &method, false).await.1, "{case}");
        }
        for place in 0..reply.len() {
            let pieces = [&reply[..place], &reply[place..]].into_iter();
            assert_eq!(decode(pieces, &method), ours, "split at {place}, {case}");
        }
        *match ours {
            (Reading::Malformed, _) => &mut malformed,
            (Reading::Incomplete, _) => &mut incomplete,
            (Reading::Reply { body: None, .. }, _) => &mut broken,
            (_, false) => &mut closed,
            (_, true) => &mut reused,
        } += 1;
    }
    let counts = [malformed, incomplete, broken, closed, reused];
    assert!(
        counts.iter().all(|count| *count > REPLIES / 50),
        "{counts:?}"
    );
}

fn decode_whole(reply: &str) -> (Reading, bool) {
    decode([reply.as_bytes()].into_iter(), &Method::GET)
}

#[test]
fn a_connection_is_used_again_only_if_the_end_of_its_reply_is_beyond_doubt() {
    for (rest, is_reused) in [
        ("200 OK\r\ncontent-length: 1\r\n\r\na", true),
        (
            "200 OK\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n",
            true,
        ),
        ("204 No Content\r\ncontent-length: 0\r\n\r\n", true),
        ("304 Not Modified\r\ncontent-length: 9\r\n\r\n", false),
        ("304 Not Modified\r\n\r\n", true),
        ("200 OK\r\ncontent-length: 1\r\n\r\nab", false),
        ("200 OK\r\ncontent-length: 1, 1\r\n\r\na", false),
        (
            "200 OK\r\ncontent-length: 1\r\ncontent-length: 1\r\n\r\na",
            false,
        ),
        (
            "200 OK\r\ncontent-length: 5\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n",
            false,
        ),
        (
            "200 OK\r\ntransfer-encoding: chunked, chunked\r\n\r\n0\r\n\r\n",
            false,
        ),
        ("204 No Content\r\ncontent-length: 1\r\n\r\n", false),
        (
            "204 No Content\r\ntransfer-encoding: chunked\r\n\r\n",
            false,
        ),
        ("200 OK\r\n\r\n", false),
    ] {
        let (reading, reused) = decode_whole(&format!("HTTP/1.1 {rest}"));
        assert!(
            matches!(reading, Reading::Reply { body: Some(_), .. }),
            "{rest}"
        );
        assert_eq!(reused, is_reused, "{rest}");
    }
}

#[test]
fn heads_chunk_lines_and_trailers_have_limits() {
    let head = |headers: String| decode_whole(&format!("HTTP/1.1 204 \r\n{headers}\r\n"));
    assert!(head("a: b\r\n".repeat(100)).1);
    assert_eq!(head("a: b\r\n".repeat(101)).0, Reading::Malformed);
    let long = |kilobytes: usize| format!("a:{}\r\n", "b".repeat(kilobytes << 10));
    assert!(head(long(127)).1);
    assert_eq!(head(long(128)).0, Reading::Malformed);

    let chunked = |body: String| {
        decode_whole(&format!(
            "HTTP/1.1 200 \r\ntransfer-encoding: chunked\r\n\r\n{body}\r\n"
        ))
        .1
    };
    for start in ["0;", "0\r\n"] {
        assert!(chunked(format!("{start}{}", long(15))));
        assert!(!chunked(format!("{start}{}", long(16))));
    }
}

#[test]
fn an_announced_idle_time_is_read() {
    let mut reply = Bytes::from("HTTP/1.1 204 \r\nKeep-Alive: max=9, Timeout=\"5\"\r\n\r\n");
    let head = decode::head(&mut reply, false).unwrap().unwrap();
    assert_eq!(head.keep_alive, Some(Duration::from_secs(5)));
}
