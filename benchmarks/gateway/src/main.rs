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

const ROUNDS: usize = 9;
const ROUND_SECONDS: u32 = 15;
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
    let [_, to_many, to_nginx, _, _] = compare(&proxies)?;
    let under_load = proxies[0].peak_megabytes()?;

    let streaming = gateway("breakerbox, streaming", transfer::serve()?, 1)?;
    transfer::upload_and_download(streaming.port)?;
    let in_transfer = streaming.peak_megabytes()?;

    println!("\nratio of requests per CPU second");
    let to_one = 1.0 / to_many;
    let speed = [
        report(
            "breakerbox to nginx",
            to_nginx,
            "at least 0.9",
            to_nginx >= 0.9,
        ),
        report("1,000 routes to one", to_one, "at least 0.9", to_one >= 0.9),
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

/// Prints a row for each proxy, and returns the ratio of the first one's requests per CPU second to its own.
/// That is the median of the rounds' ratios.
fn compare<const N: usize>(proxies: &[Server; N]) -> Result<[f64; N]> {
    let path = configs::path(MANY_ROUTES - 1);
    load::round(proxies, &path, 2)?;
    let rounds = (0..ROUNDS).map(|_| load::round(proxies, &path, ROUND_SECONDS));
    let rounds: Vec<Vec<f64>> = rounds.collect::<Result<_>>()?;
    let spread = |of: &dyn Fn(&[f64]) -> f64| {
        let mut values: Vec<f64> = rounds.iter().map(|round| of(round)).collect();
        values.sort_by(f64::total_cmp);
        [0, ROUNDS / 2, ROUNDS - 1].map(|place| values[place])
    };
    println!(
        "{:<26} {:>8} {:>8}   breakerbox's requests per CPU second, to this",
        "", "CPU µs", "peak MB"
    );
    let mut ratios = [0.0; N];
    for (place, proxy) in proxies.iter().enumerate() {
        let [_, micros, _] = spread(&|round| round[place]);
        let [least, median, most] = spread(&|round| round[place] / round[0]);
        println!(
            "{:<26} {micros:>8.1} {:>8.1}   {median:.2} ({least:.2} to {most:.2})",
            proxy.name,
            proxy.peak_megabytes()?
        );
        ratios[place] = median;
    }
    Ok(ratios)
}

fn report(what: &str, value: f64, target: &str, is_met: bool) -> bool {
    println!(
        "  {what:<34} {value:>8.2}   target {target}: {}",
        if is_met { "met" } else { "MISSED" }
    );
    is_met
}
