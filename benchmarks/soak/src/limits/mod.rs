//! Past the limits on clients, files and the admin port, at their default values.
//!
//! Where it can, a probe first goes up to the limit, so that refusing everything does not pass.

mod admin;
mod clients;
mod files;
mod waits;

use std::path::Path;
use std::time::{Duration, Instant};

use crate::Result;
use crate::gateway::{Gateway, MEMORY_CAP};
use crate::upstream::{Mood, Upstream};
use crate::verdict::{Check, Verdict, ensure};

/// The most that a refusal may take, or follow its time limit by. It allows for a busy machine.
const QUICK: Duration = Duration::from_secs(5);
/// The most that a probe may take with all its preparations.
const PROBE_TIME: Duration = Duration::from_secs(150);

/// As sabotage: every limit that can be set is out of reach.
const LAX: &str = "breakerbox.limits: {header-size: 1MB, header-timeout: 1h, body-timeout: 1h, \
    idle-timeout: 1h, connections: 15000, replay-per-request: 8MB, replay-total: 200MB, drain-timeout: 1h}\n";

struct Bench<'a> {
    binary: &'a Path,
    steady: Upstream,
    failing: Upstream,
    is_sabotaged: bool,
    verdict: &'a Verdict,
}

pub async fn run(binary: &Path, is_sabotaged: bool, verdict: &Verdict) -> Result<()> {
    println!(
        "\npast each limit, under a cap of {} MiB: the time to the refusal, and the process's peak so far",
        MEMORY_CAP >> 20
    );
    let (steady, failing) = (Upstream::start(verdict)?, Upstream::start(verdict)?);
    failing.set(Mood::Failing);
    let bench = Bench {
        binary,
        steady,
        failing,
        is_sabotaged,
        verdict,
    };
    clients::run(&bench).await?;
    admin::run(&bench).await?;
    files::run(&bench).await?;
    waits::run(&bench).await
}

impl Bench<'_> {
    /// `more` may go on with the list of routes.
    fn config(&self, more: &str) -> String {
        let (steady, failing) = (self.steady.address, self.failing.address);
        let limits = if self.is_sabotaged { LAX } else { "" };
        format!(
            "{limits}breakerbox.routes:\n\
            - {{uri: 'http://{steady}', predicates: [Path=/steady]}}\n\
            - {{uri: 'http://{failing}', predicates: [Path=/retry], filters: [{{name: Retry, args: {{retries: 1, methods: POST}}}}]}}\n\
            {more}"
        )
    }

    fn start(&self, more: &str) -> Result<Gateway> {
        Gateway::start(self.binary, MEMORY_CAP, &self.config(more))
    }

    /// `probe` returns how long the refusal took.
    async fn probe(
        &self,
        gateway: &Gateway,
        limit: &str,
        probe: impl Future<Output = Result<Duration>>,
    ) {
        let checked = async {
            let took = tokio::time::timeout(PROBE_TIME, probe)
                .await
                .map_err(|_| "it hung")??;
            ensure!(took < QUICK, "the refusal took {took:.1?}");
            gateway.still_serves().await?;
            Ok((took, gateway.server.peak_megabytes()?))
        };
        self.report(limit, checked.await);
    }

    fn report(&self, limit: &str, result: Result<(Duration, f64)>) {
        match result {
            Ok((took, peak)) => println!(
                "  {limit:<36} {:>7.1} ms {peak:>5.0} MB",
                took.as_secs_f64() * 1e3
            ),
            Err(error) => self
                .verdict
                .fail(Check::Limits, format!("{limit}: {error}")),
        }
    }
}

/// Sends `request`, and returns how long the `expected` status took. `None` expects a close.
async fn answer(port: u16, request: impl AsRef<[u8]>, expected: Option<u16>) -> Result<Duration> {
    let began = Instant::now();
    let mut socket = crate::wire::open(port, request).await?;
    let status = crate::wire::status(&mut socket, QUICK).await?;
    ensure!(status == expected, "got {status:?}, not {expected:?}");
    Ok(began.elapsed())
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}
