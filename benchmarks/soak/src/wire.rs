//! Bytes on a socket, for clients that no HTTP library would agree to be.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::Result;
use crate::client::connect;
use crate::order::{self, Order};

pub const HALF_A_HEAD: &str = "GET /steady HTTP/1.1\r\nhost: loc";
pub const UPGRADE: &str =
    "GET /steady HTTP/1.1\r\nhost: localhost\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n";

pub const RST_STREAM: u8 = 3;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;

/// Connects and sends `bytes`. A peer may refuse them midway, so the reply is what tells.
pub async fn open(port: u16, bytes: impl AsRef<[u8]>) -> Result<TcpStream> {
    let mut socket = connect(port).await?;
    _ = socket.write_all(bytes.as_ref()).await;
    Ok(socket)
}

/// A head of three headers and the lines in `more`.
pub fn head(path: &str, order: Order, more: &str) -> String {
    let method = if order.up > 0 { "POST" } else { "GET" };
    let framing = if order.is_streamed && order.up > 0 {
        "transfer-encoding: chunked".into()
    } else {
        format!("content-length: {}", order.up)
    };
    format!(
        "{method} {path} HTTP/1.1\r\nhost: localhost\r\n{}: {}\r\n{framing}\r\n{more}\r\n",
        order::HEADER,
        order.encode()
    )
}

/// A head, and the first piece of its body.
pub fn part_of_upload(path: &str, order: Order) -> Vec<u8> {
    let (head, piece) = (head(path, order, ""), order.piece(0, order.up / 2));
    if order.is_streamed {
        [
            format!("{head}{:x}\r\n", piece.len()).as_bytes(),
            piece,
            b"\r\n",
        ]
        .concat()
    } else {
        [head.as_bytes(), piece].concat()
    }
}

/// The status of the next reply, or `None` if the connection ends without one.
pub async fn status(socket: &mut TcpStream, patience: Duration) -> Result<Option<u16>> {
    let mut start = [0; "HTTP/1.1 200".len()];
    match timeout(patience, socket.read_exact(&mut start)).await {
        Ok(Ok(_)) => Ok(Some(str::from_utf8(&start[9..])?.parse()?)),
        Ok(Err(_)) => Ok(None),
        Err(_) => Err(format!("neither an answer nor a close in {patience:?}").into()),
    }
}

/// Reads until the connection ends, and returns how many bytes came.
pub async fn drain(socket: &mut TcpStream, patience: Duration) -> Result<usize> {
    let reading = async {
        let (mut buffer, mut total) = (vec![0; 64 * order::KB], 0);
        while let Ok(count @ 1..) = socket.read(&mut buffer).await {
            total += count;
        }
        total
    };
    timeout(patience, reading)
        .await
        .map_err(|_| format!("still open after {patience:?}").into())
}

/// Waits, without reading, for the peer to reset the connection.
pub async fn reset(socket: &TcpStream, patience: Duration) -> Result<()> {
    let reset = timeout(patience, socket.ready(tokio::io::Interest::ERROR)).await;
    reset.map_err(|_| format!("still open after {patience:?}"))??;
    Ok(())
}

/// The start of an HTTP/2 connection, with so many requests at once. Its windows are never widened.
pub fn http2(path: &str, order: Order, streams: u32) -> Vec<u8> {
    const GET_OVER_HTTP: [u8; 2] = [0x82, 0x86];
    const END_STREAM_AND_HEADERS: u8 = 5;
    const ACK: u8 = 1;
    let mut block = GET_OVER_HTTP.to_vec();
    for (name, value) in [
        (":authority", "localhost"),
        (":path", path),
        (order::HEADER, &order.encode()),
    ] {
        block.extend(
            [
                &[0, name.len() as u8],
                name.as_bytes(),
                &[value.len() as u8],
                value.as_bytes(),
            ]
            .concat(),
        );
    }
    let frame = |kind, flags, stream: u32, payload: &[u8]| {
        [
            &(payload.len() as u32).to_be_bytes()[1..],
            &[kind, flags],
            &stream.to_be_bytes(),
            payload,
        ]
        .concat()
    };
    let mut bytes = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec();
    bytes.extend(frame(SETTINGS, 0, 0, &[]));
    bytes.extend(frame(SETTINGS, ACK, 0, &[]));
    bytes.extend(
        (0..streams).flat_map(|n| frame(HEADERS, END_STREAM_AND_HEADERS, 2 * n + 1, &block)),
    );
    bytes
}

/// Reads HTTP/2 frames up to one that answers or resets a stream, and returns its type.
pub async fn next_stream_event(socket: &mut TcpStream) -> Result<u8> {
    loop {
        let mut head = [0; 9];
        socket.read_exact(&mut head).await?;
        let length = u32::from_be_bytes([0, head[0], head[1], head[2]]);
        socket.read_exact(&mut vec![0; length as usize]).await?;
        if let kind @ (HEADERS | RST_STREAM) = head[3] {
            return Ok(kind);
        }
    }
}
