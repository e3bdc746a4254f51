//! One round of wrk on every proxy.
//!
//! A shared machine's speed can halve from one second to the next, and wrk runs for no less than a
//! second. So each proxy has a wrk of its own for the whole round, and all but one are stopped.

use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::Result;
use crate::server::{LOAD_CORE, Server};

const TURN: Duration = Duration::from_millis(100);

/// Each proxy's CPU time for one request, in microseconds.
pub fn round(proxies: &[Server], path: &str, seconds: u32) -> Result<Vec<f64>> {
    let loads = proxies
        .iter()
        .map(|proxy| Load::start(proxy, path, seconds));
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
    wrk: Child,
}

impl<'a> Load<'a> {
    fn start(proxy: &'a Server, path: &str, seconds: u32) -> Result<Self> {
        let cpu_before = proxy.cpu_time()?;
        let wrk = Command::new("taskset")
            .args(["-c", LOAD_CORE, "wrk", "--threads=1", "--connections=64"])
            .arg(format!("--duration={seconds}s"))
            .arg(format!("http://127.0.0.1:{}{path}", proxy.port))
            .stdout(Stdio::piped())
            .spawn()?;
        let mut load = Self {
            proxy,
            cpu_before,
            wrk,
        };
        load.take_turn()?;
        Ok(load)
    }

    /// Whether wrk was still running.
    fn take_turn(&mut self) -> Result<bool> {
        if self.wrk.try_wait()?.is_some() {
            return Ok(false);
        }
        let wrk = Pid::from_child(&self.wrk);
        kill_process(wrk, Signal::CONT)?;
        sleep(TURN);
        kill_process(wrk, Signal::STOP)?;
        Ok(true)
    }

    /// A round in which any request fails is an error, since errors are cheap to serve.
    fn cpu_micros(&mut self) -> Result<f64> {
        let spent = self.proxy.cpu_time()? - self.cpu_before;
        let report = std::io::read_to_string(self.wrk.stdout.take().ok_or("read twice")?)?;
        let requests = report.lines().find_map(|line| {
            let (count, _) = line.split_once(" requests in")?;
            count.trim().parse::<f64>().ok()
        });
        let has_errors = report.contains("Non-2xx") || report.contains("Socket errors");
        match requests {
            Some(requests) if requests > 0.0 && !has_errors => {
                Ok(spent.as_secs_f64() * 1e6 / requests)
            }
            _ => Err(format!("wrk on {}: {report}", self.proxy.name).into()),
        }
    }
}

impl Drop for Load<'_> {
    fn drop(&mut self) {
        _ = self.wrk.kill();
        _ = self.wrk.wait();
    }
}
