//! One round of wrk.

use std::process::Command;

use crate::Result;
use crate::server::{LOAD_CORE, Server};

pub struct Sample {
    /// The proxy's CPU time for one request.
    pub cpu_micros: f64,
    pub per_second: f64,
}

/// A round in which any request fails is an error, since errors are cheap to serve.
pub fn run(proxy: &Server, path: &str, seconds: u32) -> Result<Sample> {
    let before = proxy.cpu_time()?;
    let output = Command::new("taskset")
        .args(["-c", LOAD_CORE, "wrk", "--threads=1", "--connections=64"])
        .args([
            format!("--duration={seconds}s"),
            format!("http://127.0.0.1:{}{path}", proxy.port),
        ])
        .output()?;
    let spent = proxy.cpu_time()? - before;
    let report = String::from_utf8([output.stdout, output.stderr].concat())?;
    let requests = report.lines().find_map(|line| {
        line.split_once(" requests in")?
            .0
            .trim()
            .parse::<f64>()
            .ok()
    });
    match requests {
        Some(requests)
            if requests > 0.0
                && !report.contains("Non-2xx")
                && !report.contains("Socket errors") =>
        {
            Ok(Sample {
                cpu_micros: spent.as_secs_f64() * 1e6 / requests,
                per_second: requests / f64::from(seconds),
            })
        }
        _ => Err(format!("wrk on {}: {report}", proxy.name).into()),
    }
}
