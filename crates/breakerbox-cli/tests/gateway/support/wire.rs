//! HTTP/1.1 byte by byte, so that either end can misbehave.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use super::PATIENCE;

#[derive(Clone, Debug, Default)]
pub(crate) struct Message {
    pub(crate) line: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

impl Message {
    pub(crate) fn status(&self) -> u16 {
        self.target().parse().unwrap()
    }

    pub(crate) fn target(&self) -> &str {
        self.line.split(' ').nth(1).unwrap()
    }

    pub(crate) fn all(&self, name: &str) -> Vec<&str> {
        self.headers
            .iter()
            .filter(|(key, _)| key == name)
            .map(|(_, value)| value.as_str())
            .collect()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let all = self.all(name);
        assert!(all.len() <= 1, "{name} is repeated: {all:?}");
        all.first().copied()
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub(crate) fn summary(&self) -> (u16, &str) {
        (self.status(), self.text())
    }
}

pub(crate) struct Wire(BufReader<TcpStream>);

impl Wire {
    pub(crate) fn new(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub(crate) fn connect(address: SocketAddr) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    /// Sets how long a read waits.
    pub(crate) fn set_patience(&mut self, patience: Duration) {
        self.0.get_ref().set_read_timeout(Some(patience)).unwrap();
    }

    /// The same connection, for another thread.
    pub(crate) fn twin(&self) -> Self {
        Self::new(self.0.get_ref().try_clone().unwrap())
    }

    pub(crate) fn try_write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    /// The other end may be gone. What it saw is for the test to check.
    pub(crate) fn write(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        _ = self.try_write(bytes);
        self
    }

    pub(crate) fn write_chunk(&mut self, data: impl AsRef<[u8]>) -> &mut Self {
        let data = data.as_ref();
        self.write([format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat())
    }

    /// `line` is a method and a target. `Host` is added unless it is among `headers`.
    pub(crate) fn write_head(&mut self, line: &str, headers: &[&str]) -> &mut Self {
        let has_host = headers.iter().any(|header| header.starts_with("host:"));
        let host = if has_host {
            ""
        } else {
            "host: gateway.test\r\n"
        };
        let headers: String = headers
            .iter()
            .map(|header| format!("{header}\r\n"))
            .collect();
        self.write(format!("{line} HTTP/1.1\r\n{host}{headers}\r\n"))
    }

    pub(crate) fn ask(&mut self, line: &str, headers: &[&str]) -> Message {
        self.write_head(line, headers).read().unwrap()
    }

    pub(crate) fn post(&mut self, target: &str, body: impl AsRef<[u8]>) -> Message {
        let length = format!("content-length: {}", body.as_ref().len());
        self.write_head(&format!("POST {target}"), &[&length])
            .write(body)
            .read()
            .unwrap()
    }

    fn read_line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        Ok(line
            .strip_suffix("\r\n")
            .ok_or(io::ErrorKind::UnexpectedEof)?
            .to_owned())
    }

    pub(crate) fn read_head(&mut self) -> io::Result<Message> {
        let mut message = Message {
            line: self.read_line()?,
            ..Message::default()
        };
        while let Some((name, value)) = self.read_line()?.split_once(':') {
            message
                .headers
                .push((name.to_ascii_lowercase(), value.trim().to_owned()));
        }
        Ok(message)
    }

    pub(crate) fn read_bytes(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    /// Empty at the body's end.
    pub(crate) fn read_chunk(&mut self) -> io::Result<Vec<u8>> {
        let length = usize::from_str_radix(&self.read_line()?, 16).unwrap();
        let chunk = self.read_bytes(length)?;
        self.read_line().map(|_| chunk)
    }

    pub(crate) fn read_body(&mut self, head: &Message) -> io::Result<Vec<u8>> {
        if head.header("transfer-encoding") != Some("chunked") {
            return self.read_bytes(
                head.header("content-length")
                    .map_or(0, |length| length.parse().unwrap()),
            );
        }
        let mut body = Vec::new();
        loop {
            match self.read_chunk()? {
                chunk if chunk.is_empty() => return Ok(body),
                chunk => body.extend(chunk),
            }
        }
    }

    pub(crate) fn read(&mut self) -> io::Result<Message> {
        let head = self.read_head()?;
        Ok(Message {
            body: self.read_body(&head)?,
            ..head
        })
    }

    /// Reads until the other end closes or resets, and fails the test if it never does.
    #[track_caller]
    pub(crate) fn read_to_end(&mut self) -> io::Result<Vec<u8>> {
        let mut rest = Vec::new();
        let result = self.0.read_to_end(&mut rest);
        assert!(
            !result
                .as_ref()
                .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock),
            "still open"
        );
        result.map(|_| rest)
    }

    pub(crate) fn close(&mut self) {
        _ = self.0.get_ref().shutdown(std::net::Shutdown::Both);
    }

    /// Makes dropping it a reset, and ends reading so that it is dropped.
    pub(crate) fn reset(&mut self) {
        socket2::SockRef::from(self.0.get_ref())
            .set_linger(Some(Duration::ZERO))
            .unwrap();
        _ = self.0.get_ref().shutdown(std::net::Shutdown::Read);
    }
}
