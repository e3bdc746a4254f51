//! Rounds of load, and the table of their results.

use bench_gateway::Result;
use bench_gateway::server::Server;

use crate::load::{self, Client};

/// How long a comparison takes.
#[derive(Clone, Copy)]
pub struct Length {
    pub rounds: usize,
    pub seconds_per_proxy: u32,
}

impl Length {
    pub const FULL: Self = Self {
        rounds: 9,
        seconds_per_proxy: 3,
    };
    pub const QUICK: Self = Self {
        rounds: 5,
        seconds_per_proxy: 1,
    };
}

/// Prints a row for each proxy, and returns the ratio of the first one's requests per CPU second to its own.
/// That is the median of the rounds' ratios.
pub fn compare<const N: usize>(
    proxies: &[Server; N],
    client: Client,
    length: Length,
) -> Result<[f64; N]> {
    let seconds = length.seconds_per_proxy * N as u32;
    load::round(proxies, client, 2)?;
    let rounds = (0..length.rounds).map(|_| load::round(proxies, client, seconds));
    let rounds: Vec<Vec<f64>> = rounds.collect::<Result<_>>()?;
    let spread = |of: &dyn Fn(&[f64]) -> f64| {
        let mut values: Vec<f64> = rounds.iter().map(|round| of(round)).collect();
        values.sort_by(f64::total_cmp);
        [0, length.rounds / 2, length.rounds - 1].map(|place| values[place])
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
