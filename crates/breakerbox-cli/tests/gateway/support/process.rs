//! A `breakerbox gateway` process.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::{fs, thread};

use breakerbox_test_servers::{Process, read_log, replace_file};
use serde_json::Value;
use tempfile::TempDir;

use super::{Message, Wire, command, wait_until};

const PORTS: &str = "breakerbox: {listen: '127.0.0.1:0', admin.listen: '127.0.0.1:0', workers: 2}";

fn lines_with(log: &str, words: &str) -> Vec<Value> {
    let lines = log.lines().flat_map(serde_json::from_str::<Value>);
    let has_words = |line: &Value| {
        line["message"]
            .as_str()
            .is_some_and(|it| it.contains(words))
    };
    lines.filter(has_words).collect()
}

pub(crate) struct Gateway {
    pub(crate) address: SocketAddr,
    pub(crate) admin: SocketAddr,
    pub(crate) file: PathBuf,
    process: Process,
    log: PathBuf,
    _folder: TempDir,
}

impl Gateway {
    pub(crate) fn start(yaml: impl AsRef<str>) -> Self {
        Self::start_by(command(), yaml)
    }

    /// `command` runs the binary with the arguments that are added to it.
    pub(crate) fn start_by(mut command: Command, yaml: impl AsRef<str>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [ports, file, log] =
            ["ports.yml", "gateway.yml", "stderr"].map(|name| folder.path().join(name));
        fs::write(&ports, PORTS).unwrap();
        fs::write(&file, yaml.as_ref()).unwrap();
        command
            .args(["gateway", "--log-format=json"])
            .args([&ports, &file]);
        let is_ready = |log: &str| log.contains("gateway listening");
        let process = Process::start_server(&mut command, &log, is_ready).unwrap();
        let address = |message| {
            let line = &lines_with(&read_log(&log), message)[0];
            line["address"].as_str().unwrap().parse().unwrap()
        };
        Self {
            address: address("gateway listening"),
            admin: address("admin listening"),
            file,
            process,
            log,
            _folder: folder,
        }
    }

    pub(crate) fn connect(&self) -> Wire {
        Wire::connect(self.address)
    }

    pub(crate) fn get(&self, target: &str) -> Message {
        self.ask(&format!("GET {target}"), &[])
    }

    pub(crate) fn ask(&self, line: &str, headers: &[&str]) -> Message {
        self.connect().ask(line, headers)
    }

    pub(crate) fn statuses(&self, requests: usize) -> Vec<u16> {
        (0..requests).map(|_| self.get("/").status()).collect()
    }

    pub(crate) fn admin(&self, target: &str, headers: &[&str]) -> Message {
        Wire::connect(self.admin).ask(
            &format!("GET {target}"),
            &[&["host: localhost"], headers].concat(),
        )
    }

    pub(crate) fn steer(&self, breaker: &str, state: &str) {
        let body = format!(r#"{{"updateState":"{state}"}}"#);
        let headers = [
            "host: localhost",
            "content-type: application/json",
            &format!("content-length: {}", body.len()),
        ];
        let line = format!("POST /actuator/circuitbreakers/{breaker}");
        assert_eq!(
            Wire::connect(self.admin)
                .write_head(&line, &headers)
                .write(body)
                .read()
                .unwrap()
                .status(),
            200
        );
    }

    /// The sum of the samples of `name` that have all of `labels`.
    pub(crate) fn metric(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        let page = self.admin("/metrics", &[]);
        let samples = page
            .text()
            .lines()
            .filter(|line| line.starts_with(&format!("{name}{{")));
        let samples = samples.filter(|line| {
            labels
                .iter()
                .all(|(key, value)| line.contains(&format!("{key}=\"{value}\"")))
        });
        samples
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64)
            .sum()
    }

    /// Waits until the breaker has counted just these successes, failures and ignored calls.
    #[track_caller]
    pub(crate) fn expect_calls(&self, breaker: &str, expected: [u64; 3]) {
        let count = |kind| {
            self.metric(
                "resilience4j_circuitbreaker_calls_seconds_count",
                &[("name", breaker), ("kind", kind)],
            )
        };
        let calls = || ["successful", "failed", "ignored"].map(count);
        wait_until("the calls are counted", || {
            calls().iter().sum::<u64>() >= expected.iter().sum()
        });
        assert_eq!(calls(), expected);
    }

    /// Sends `count` requests, 20 at a time, and leaves each of them once the upstream has received it.
    pub(crate) fn abandon_calls(&self, request: &str, upstream: &super::Upstream, count: usize) {
        for sent in (20..=count).step_by(20) {
            let _clients = [(); 20].map(|()| {
                let mut client = self.connect();
                client.write_head(request, &[]);
                client
            });
            upstream.wait_for(sent);
        }
    }

    pub(crate) fn state(&self, breaker: &str) -> Value {
        let all: Value =
            serde_json::from_slice(&self.admin("/actuator/circuitbreakers", &[]).body).unwrap();
        all["circuitBreakers"][breaker]["state"].clone()
    }

    pub(crate) fn log(&self) -> String {
        read_log(&self.log)
    }

    /// The log's lines whose message has `words` in it.
    pub(crate) fn logged(&self, words: &str) -> Vec<Value> {
        lines_with(&self.log(), words)
    }

    #[track_caller]
    pub(crate) fn wait_for_log(&self, words: &str, times: usize) -> Value {
        wait_until(words, || self.logged(words).len() >= times);
        self.logged(words).remove(times - 1)
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// A figure of the process's memory, such as `VmRSS`.
    #[cfg(target_os = "linux")]
    pub(crate) fn kilobytes(&self, field: &str) -> usize {
        breakerbox_test_servers::kilobytes(self.pid(), field).unwrap()
    }

    pub(crate) fn signal(&self, name: &str) {
        self.process.signal(name);
    }

    /// Replaces the file in one step, and sends no signal.
    pub(crate) fn rewrite(&self, yaml: impl AsRef<str>) {
        replace_file(&self.file, yaml.as_ref());
    }

    pub(crate) fn reload(&self, yaml: impl AsRef<str>) {
        let before = self.logged("reloaded").len();
        self.rewrite(yaml);
        self.signal("HUP");
        self.wait_for_log("reloaded", before + 1);
    }

    pub(crate) fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("the gateway exits", || {
            self.process.0.try_wait().unwrap().is_some()
        });
        self.process.0.wait().unwrap()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the gateway's log:\n{}", self.log());
        } else {
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}
