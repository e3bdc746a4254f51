//! One round of load on every proxy.
//!
//! A shared machine's speed can halve from one second to the next, and wrk runs for no less than a
//! second. So each proxy has a client of its own for the whole round, and all but one are stopped.

use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use bench_gateway::Result;
use bench_gateway::server::{LOAD_CORE, Server};

use crate::configs::PATH;

pub const TURN: Duration = Duration::from_millis(100);

/// Each keeps 64 requests under way, on connections that it keeps open.
#[derive(Clone, Copy)]
pub enum Client {
    Http1,
    Http1Tls,
    Http2Tls,
}

impl Client {
    fn command(self) -> [&'static str; 3] {
        match self {
            Self::Http1 | Self::Http1Tls => ["wrk", "--threads=1", "--connections=64"],
            Self::Http2Tls => ["h2load", "--clients=8", "--max-concurrent-streams=8"],
        }
    }

    fn scheme(self) -> &'static str {
        match self {
            Self::Http1 => "http",
            Self::Http1Tls | Self::Http2Tls => "https",
        }
    }

    /// The requests that the client's report counts, unless one failed.
    fn requests(self, report: &str) -> Option<u64> {
        let (is_sound, label) = match self {
            Self::Http1 | Self::Http1Tls => (
                !report.contains("Non-2xx") && !report.contains("Socket errors"),
                " requests in",
            ),
            // h2load would fall back to HTTP/1.1.
            Self::Http2Tls => (
                report.contains("Application protocol: h2")
                    && report.contains(" 0 failed, 0 errored, 0 timeout"),
                " succeeded",
            ),
        };
        let (before, _) = report.split_once(label).filter(|_| is_sound)?;
        let count = before.split_whitespace().next_back()?.parse().ok();
        count.filter(|count| *count > 0)
    }
}

/// Each proxy's CPU time for one request, in microseconds.
pub fn round(proxies: &[Server], client: Client, seconds: u32) -> Result<Vec<f64>> {
    let loads = proxies
        .iter()
        .map(|proxy| Load::start(proxy, client, seconds));
    let mut loads: Vec<Load<'_>> = loads.collect::<Result<_>>()?;
    let mut is_running = true;
    while is_running {
        is_running = false;
        for load in &mut loads {
            is_running |= load.take_turn()?;
        }
    }
    loads.iter_mut().map(Load::cpu_micros).collect()
}

struct Load<'a> {
    proxy: &'a Server,
    cpu_before: Duration,
    client: Client,
    process: Child,
}

impl<'a> Load<'a> {
    fn start(proxy: &'a Server, client: Client, seconds: u32) -> Result<Self> {
        let cpu_before = proxy.cpu_time()?;
        let process = Command::new("taskset")
            .args(["-c", LOAD_CORE])
            .args(client.command())
            .args(proxy.header.iter().flat_map(|header| ["-H", header]))
            .arg(format!("--duration={seconds}s"))
            .arg(format!(
                "{}://127.0.0.1:{}{PATH}",
                client.scheme(),
                proxy.port
            ))
            .stdout(Stdio::piped())
            .spawn()?;
        let mut load = Self {
            proxy,
            cpu_before,
            client,
            process,
        };
        load.take_turn()?;
        Ok(load)
    }

    /// Whether the client was still running.
    fn take_turn(&mut self) -> Result<bool> {
        if self.process.try_wait()?.is_some() {
            return Ok(false);
        }
        let pid = Pid::from_child(&self.process);
        kill_process(pid, Signal::CONT)?;
        sleep(TURN);
        kill_process(pid, Signal::STOP)?;
        Ok(true)
    }

    /// A round in which any request fails is an error, since errors are cheap to serve.
    fn cpu_micros(&mut self) -> Result<f64> {
        let spent = self.proxy.cpu_time()? - self.cpu_before;
        let report = std::io::read_to_string(self.process.stdout.take().ok_or("read twice")?)?;
        let requests = self.client.requests(&report).ok_or_else(|| {
            format!(
                "{} on {}: {report}",
                self.client.command()[0],
                self.proxy.name
            )
        })?;
        Ok(spent.as_secs_f64() * 1e6 / requests as f64)
    }
}

impl Drop for Load<'_> {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
