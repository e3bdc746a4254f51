//! The gateway's process under its memory cap, and what can be seen of it from outside.

use std::fs;
use std::path::Path;
use std::time::Duration;

use bench_gateway::server::Server;
use breakerbox_test_servers::{free_port, replace_file};
use http_body_util::BodyExt;
use hyper::Request;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::time::{Instant, sleep, timeout};

use crate::Result;
use crate::client::{Client, Outcome, PATIENCE, Protocol};
use crate::order::{KB, MB, Order, text};
use crate::verdict::ensure;

/// On the heap and stacks together. Past it an allocation fails, which ends the process.
pub const MEMORY_CAP: usize = 512 * MB;

pub struct Gateway {
    pub server: Server,
    pub port: u16,
    pub admin: u16,
    _folder: TempDir,
}

impl Gateway {
    /// `config` is the whole file but for the ports and the workers.
    pub fn start(binary: &Path, memory_cap: usize, config: &str) -> Result<Self> {
        let folder = TempDir::with_prefix("soak-")?;
        let admin = free_port();
        let binary = binary.canonicalize()?;
        let arguments = [
            &format!("--data={memory_cap}"),
            "--core=0",
            &binary.to_string_lossy(),
            "gateway",
        ];
        let server = tokio::task::block_in_place(|| {
            Server::start(
                "the gateway",
                folder.path(),
                "0,1",
                Path::new("prlimit"),
                &arguments,
                |port| file(port, admin, config),
            )
        })?;
        Ok(Self {
            port: server.port,
            server,
            admin,
            _folder: folder,
        })
    }

    pub fn rewrite(&self, config: &str) {
        replace_file(&self.server.config, &file(self.port, self.admin, config));
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(
            Pid::from_child(&self.server.process.0),
            signal,
        )?)
    }

    pub fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.server.process.0.id()))?.count())
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.server.log)?)
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        ask(
            &mut Client::new(self.admin, Protocol::KeepAlive),
            path,
            None,
        )
        .await
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        self.get("/metrics").await.map(Metrics)
    }

    /// `result` is `applied` or `rejected`.
    pub async fn reloads(&self, result: &str) -> Result<f64> {
        Ok(self
            .metrics()
            .await?
            .sum("breakerbox_gateway_reloads_total", result))
    }

    /// Whether the count of reloads with `result` has risen from `before`.
    pub async fn has_reloaded(&self, result: &str, before: f64) -> Result<()> {
        ensure!(
            self.reloads(result).await? > before,
            "the file was not {result}"
        );
        Ok(())
    }

    pub async fn still_serves(&self) -> Result<()> {
        let outcome = Client::new(self.port, Protocol::Fresh)
            .place("/steady", Order::new(KB, KB))
            .await;
        ensure!(
            outcome == Outcome::Whole,
            "afterwards a plain request was {outcome:?}; the log ends: {}",
            self.log()?.lines().last().unwrap_or_default()
        );
        self.get("/readyz").await.map(drop)
    }
}

fn file(port: u16, admin: u16, config: &str) -> String {
    format!(
        "breakerbox.listen: 127.0.0.1:{port}\nbreakerbox.admin.listen: 127.0.0.1:{admin}\nbreakerbox.workers: 2\n{config}"
    )
}

/// The text of a 200 from the admin port, for a GET or for a POST of `body`.
pub async fn ask(client: &mut Client, path: &str, body: Option<&'static str>) -> Result<String> {
    let request = body.map_or(Request::get(path), |_| Request::post(path));
    let request = request
        .header("host", "localhost")
        .body(text(body.unwrap_or_default()))?;
    let asking = async {
        let reply = client.send(request).await?;
        ensure!(reply.status() == 200, "{path} gave {}", reply.status());
        Ok(String::from_utf8(reply.collect().await?.to_bytes().into())?)
    };
    timeout(PATIENCE, asking)
        .await
        .map_err(|_| format!("{path} hung"))?
}

pub struct Metrics(String);

impl Metrics {
    /// The samples of `metric` that are above zero and have `part` in their labels.
    pub fn positive(&self, metric: &str, part: &str) -> Vec<(&str, f64)> {
        let samples = self.0.lines().filter_map(|line| {
            let (labels, value) = line.strip_prefix(metric)?.rsplit_once(' ')?;
            Some((labels, value.parse().ok()?))
        });
        samples
            .filter(|(labels, value)| {
                labels.starts_with('{') && labels.contains(part) && *value > 0.0
            })
            .collect()
    }

    pub fn sum(&self, metric: &str, part: &str) -> f64 {
        self.positive(metric, part)
            .iter()
            .fold(0.0, |sum, (_, value)| sum + value)
    }
}

/// Tries until `attempt` succeeds. When patience runs out, its last error is returned.
pub async fn eventually<T, F: Future<Output = Result<T>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(50)).await,
            result => return result,
        }
    }
}
