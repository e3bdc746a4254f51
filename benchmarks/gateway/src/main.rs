//! The gateway beside nginx and HAProxy: requests per CPU second, and resident memory.
//!
//! ```text
//! cargo run --release --manifest-path benchmarks/Cargo.toml -p bench-gateway [-- BREAKERBOX]
//! ```
//!
//! It needs Linux, two cores, and `nginx`, `haproxy`, `wrk` and `taskset` on the path. Without the
//! path of a `breakerbox` binary it builds one. It exits with 1 if a target is missed.

mod configs;
mod load;
mod transfer;

use std::path::Path;
use std::process::ExitCode;

use bench_gateway::server::{self, LOAD_CORE, PROXY_CORE, Server};
use bench_gateway::{Result, build};
use load::Sample;

/// The proxies take turns, so that a slow spell of the machine falls on all of them.
const ROUNDS: usize = 17;
const ROUND_SECONDS: u32 = 1;
const MANY_ROUTES: usize = 1_000;

fn main() -> ExitCode {
    let folder = std::env::temp_dir().join(format!("bench-gateway-{}", std::process::id()));
    let outcome = run(&folder);
    _ = std::fs::remove_dir_all(&folder);
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

/// Whether every target was met.
fn run(folder: &Path) -> Result<bool> {
    let binary = std::env::args_os()
        .nth(1)
        .map_or_else(build, |path| Ok(path.into()))?;
    let gateway = |name, upstream, routes| {
        Server::start(name, folder, PROXY_CORE, &binary, &["gateway"], |port| {
            configs::breakerbox(port, upstream, routes)
        })
    };
    let nginx = |name, core, config: &dyn Fn(u16) -> String| {
        Server::start(
            name,
            folder,
            core,
            Path::new("nginx"),
            &["-p", ".", "-e", "stderr", "-c"],
            config,
        )
    };

    let upstream = nginx("upstream", LOAD_CORE, &configs::upstream)?;
    let proxies = [
        gateway("breakerbox", upstream.port, 1)?,
        gateway("breakerbox, 1,000 routes", upstream.port, MANY_ROUTES)?,
        nginx("nginx", PROXY_CORE, &|port| {
            configs::nginx(port, upstream.port, "")
        })?,
        nginx("nginx, forwarding headers", PROXY_CORE, &|port| {
            configs::nginx(port, upstream.port, configs::FORWARDING_HEADERS)
        })?,
        Server::start(
            "HAProxy",
            folder,
            PROXY_CORE,
            Path::new("haproxy"),
            &["-f"],
            |port| configs::haproxy(port, upstream.port),
        )?,
    ];
    let [one, many, nginx, forwarding, haproxy] = compare(&proxies)?;
    let under_load = proxies[0].peak_megabytes()?;

    let streaming = gateway("breakerbox, streaming", transfer::serve()?, 1)?;
    transfer::upload_and_download(streaming.port)?;
    let in_transfer = streaming.peak_megabytes()?;

    println!("\n{:<36} {:>8}", "ratio of requests per CPU second", "");
    println!("  {:<34} {:>8.2}", "breakerbox to HAProxy", one / haproxy);
    println!(
        "  {:<34} {:>8.2}",
        "to nginx with forwarding headers",
        one / forwarding
    );
    let speed = [
        report(
            "breakerbox to nginx",
            one / nginx,
            "at least 0.9",
            one / nginx >= 0.9,
        ),
        report(
            "1,000 routes to one",
            many / one,
            "at least 0.9",
            many / one >= 0.9,
        ),
    ];
    println!("\npeak resident memory, MB");
    let memory = [
        report("under that load", under_load, "under 30", under_load < 30.0),
        report(
            "1 GB up, then 1 GB down",
            in_transfer,
            "under 64",
            in_transfer < 64.0,
        ),
    ];
    Ok(speed.into_iter().chain(memory).all(|is_met| is_met))
}

/// Prints each proxy's median round, and returns its requests per CPU second.
fn compare<const N: usize>(proxies: &[Server; N]) -> Result<[f64; N]> {
    let path = configs::path(MANY_ROUTES - 1);
    let mut rounds: [Vec<Sample>; N] = std::array::from_fn(|_| Vec::new());
    for proxy in proxies {
        load::run(proxy, &path, 1)?;
    }
    for _ in 0..ROUNDS {
        for (proxy, samples) in proxies.iter().zip(&mut rounds) {
            samples.push(load::run(proxy, &path, ROUND_SECONDS)?);
        }
    }
    println!(
        "{:<26} {:>14} {:>20} {:>11} {:>8}",
        "", "requests/CPU s", "CPU µs (min to max)", "requests/s", "peak MB"
    );
    for (proxy, samples) in proxies.iter().zip(&mut rounds) {
        samples.sort_by(|a, b| a.cpu_micros.total_cmp(&b.cpu_micros));
        let [least, median, most] =
            [0, ROUNDS / 2, ROUNDS - 1].map(|place| samples[place].cpu_micros);
        let cost = format!("{median:.1} ({least:.1} to {most:.1})");
        let (rate, peak) = (samples[ROUNDS / 2].per_second, proxy.peak_megabytes()?);
        println!(
            "{:<26} {:>14.0} {cost:>20} {rate:>11.0} {peak:>8.1}",
            proxy.name,
            1e6 / median
        );
    }
    Ok(rounds.map(|samples| 1e6 / samples[ROUNDS / 2].cpu_micros))
}

fn report(what: &str, value: f64, target: &str, is_met: bool) -> bool {
    println!(
        "  {what:<34} {value:>8.2}   target {target}: {}",
        if is_met { "met" } else { "MISSED" }
    );
    is_met
}
