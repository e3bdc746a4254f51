//! Latency at half of full load, where a proxy that holds requests back to batch them would show it.
//!
//! wrk cannot keep a rate, so this has a client of its own. Requests are due at even intervals, and a
//! request's latency counts from when it was due, so a pause also delays the requests behind it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::thread::{CpuSet, sched_setaffinity, set_current_timer_slack};

use bench_gateway::Result;
use bench_gateway::server::{LOAD_CORE, Server};

use crate::compare::Length;
use crate::configs::PATH;
use crate::load::TURN;

const CONNECTIONS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(5);

/// Prints a row for each proxy. All get the same rate: half of what the slowest serves at full load.
pub fn compare(proxies: &[Server], length: Length) -> Result<()> {
    // In a thread of its own, since programs that are started later would inherit the core.
    std::thread::scope(|scope| {
        let measured = scope.spawn(|| measure(proxies, length)).join();
        measured.map_err(|_| "the client panicked")?
    })
}

fn measure(proxies: &[Server], length: Length) -> Result<()> {
    let mut core = CpuSet::new();
    core.set(LOAD_CORE.parse()?);
    sched_setaffinity(None, &core)?;
    set_current_timer_slack(Some(std::num::NonZero::<u64>::MIN))?;
    let clients = proxies.iter().map(|proxy| Client::connect(proxy.port));
    let mut clients: Vec<Client> = clients.collect::<Result<_>>()?;
    let seconds = length.seconds_per_proxy;
    round(&mut clients, Duration::ZERO, 1)?;
    let at_full_load = round(&mut clients, Duration::ZERO, seconds)?;
    let fewest = at_full_load.iter().map(Vec::len).min().unwrap_or_default();
    let rate = fewest as u32 / seconds / 2;
    let interval = Duration::from_secs(1) / rate.max(1);
    let rounds = (0..length.rounds).map(|_| round(&mut clients, interval, seconds));
    let rounds: Vec<_> = rounds.collect::<Result<_>>()?;

    println!("at {rate} requests a second, in µs");
    println!("{:<26} {:>8} {:>8}", "", "median", "p99");
    for (place, proxy) in proxies.iter().enumerate() {
        let [[_, median, _], [least, p99, most]] = [50, 99].map(|percent| {
            let of = |sorted: &Vec<Duration>| sorted[sorted.len() * percent / 100].as_micros();
            let mut values = Vec::from_iter(rounds.iter().map(|round| of(&round[place])));
            values.sort_unstable();
            [0, length.rounds / 2, length.rounds - 1].map(|place| values[place])
        });
        println!(
            "{:<26} {median:>8} {p99:>8} ({least} to {most})",
            proxy.name
        );
    }
    Ok(())
}

/// Gives each client's latencies, sorted. The clients take turns, each for `seconds` in all.
fn round(clients: &mut [Client], interval: Duration, seconds: u32) -> Result<Vec<Vec<Duration>>> {
    let mut latencies = vec![Vec::new(); clients.len()];
    for _ in 0..u128::from(seconds) * 1000 / TURN.as_millis() {
        for (client, latencies) in clients.iter_mut().zip(&mut latencies) {
            client.take_turn(interval, latencies)?;
        }
    }
    latencies.iter_mut().for_each(|it| it.sort_unstable());
    Ok(latencies)
}

struct Client {
    idle: Vec<TcpStream>,
    request: String,
}

impl Client {
    fn connect(port: u16) -> Result<Self> {
        let idle = (0..CONNECTIONS).map(|_| TcpStream::connect(("127.0.0.1", port)));
        Ok(Self {
            idle: idle.collect::<std::io::Result<_>>()?,
            request: format!("GET {PATH} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n"),
        })
    }

    /// With an `interval` of zero, all connections are kept busy.
    fn take_turn(&mut self, interval: Duration, latencies: &mut Vec<Duration>) -> Result<()> {
        let (mut due, mut busy) = (Instant::now(), Vec::new());
        let end = due + TURN;
        while due < end || !busy.is_empty() {
            while due < end.min(Instant::now())
                && let Some(mut socket) = self.idle.pop()
            {
                socket.write_all(self.request.as_bytes())?;
                busy.push((socket, due));
                due = match interval {
                    Duration::ZERO => Instant::now(),
                    _ => due + interval,
                };
            }
            let next = (due < end && !self.idle.is_empty()).then_some(due);
            let wait = next.map_or(PATIENCE, |due| {
                due.saturating_duration_since(Instant::now())
            });
            let mut polled =
                Vec::from_iter(busy.iter().map(|it| PollFd::new(&it.0, PollFlags::IN)));
            if !(busy.is_empty() && next.is_none())
                && poll(&mut polled, Some(&wait.try_into()?))? == 0
                && next.is_none()
            {
                return Err("a proxy does not answer".into());
            }
            let ready = (0..polled.len()).filter(|place| !polled[*place].revents().is_empty());
            for place in Vec::from_iter(ready.rev()) {
                let (socket, was_due) = busy.swap_remove(place);
                read_reply(&socket)?;
                latencies.push(was_due.elapsed());
                self.idle.push(socket);
            }
        }
        Ok(())
    }
}

/// The upstream's body is one JSON object.
fn read_reply(mut socket: &TcpStream) -> Result<()> {
    let (mut buffer, mut length) = ([0; 1024], 0);
    while !buffer[..length].ends_with(b"}") {
        let read = socket.read(&mut buffer[length..])?;
        length += read;
        if read == 0 || !buffer.starts_with(b"HTTP/1.1 200") {
            return Err(format!("a request failed: {}", buffer[..length].escape_ascii()).into());
        }
    }
    Ok(())
}
