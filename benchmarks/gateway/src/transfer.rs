//! A gigabyte each way, with a reader that starts late so that the proxy has to hold its sender back.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use bench_gateway::Result;

const BYTES: u64 = 1 << 30;

/// Starts an upstream that takes one upload and answers with as much. Returns its port.
pub fn serve() -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        let (socket, _) = listener.accept()?;
        receive(&socket, "POST")?;
        send(&socket, "HTTP/1.1 200 OK")
    });
    Ok(port)
}

pub fn upload_and_download(port: u16) -> Result<()> {
    let socket = TcpStream::connect(("127.0.0.1", port))?;
    send(
        &socket,
        &format!("POST {} HTTP/1.1\r\nhost: localhost", crate::configs::PATH),
    )?;
    receive(&socket, "HTTP/1.1 200")
}

fn send(mut socket: &TcpStream, head: &str) -> Result<()> {
    write!(socket, "{head}\r\ncontent-length: {BYTES}\r\n\r\n")?;
    let megabyte = vec![b'x'; 1 << 20];
    Ok((0..BYTES >> 20).try_for_each(|_| socket.write_all(&megabyte))?)
}

fn receive(socket: &TcpStream, expected_start: &str) -> Result<()> {
    let (mut reader, mut head) = (BufReader::with_capacity(1 << 20, socket), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    thread::sleep(Duration::from_secs(1));
    if head.starts_with(expected_start)
        && io::copy(&mut reader.take(BYTES), &mut io::sink())? == BYTES
    {
        Ok(())
    } else {
        Err(format!("the body did not arrive whole after: {head}").into())
    }
}
