//! A node's process, seen from outside. Its reports are timed as they arrive, on this one clock.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use breakerbox_test_servers::redis::Server;

use crate::dependency::Dependency;
use crate::wait_until;

pub(crate) struct Process {
    child: breakerbox_test_servers::Process,
    reports: Arc<Mutex<Vec<(Instant, String)>>>,
}

pub(crate) struct Counts {
    pub(crate) succeeded: u64,
    pub(crate) failed: u64,
    pub(crate) refused: u64,
    pub(crate) slowest: Duration,
    pub(crate) is_joined: bool,
}

impl Process {
    /// Returns once all have joined.
    pub(crate) fn start(
        count: usize,
        kind: &str,
        server: &Server,
        dependency: &Dependency,
    ) -> Vec<Self> {
        let start = |number: usize| {
            let mut child = Command::new(std::env::current_exe().expect("the program has a path"))
                .args([
                    "node",
                    &server.url(),
                    &dependency.address.to_string(),
                    &number.to_string(),
                    kind,
                ])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .expect("a node starts");
            let lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
            let reports = Arc::<Mutex<Vec<_>>>::default();
            let sink = Arc::clone(&reports);
            std::thread::spawn(move || {
                for line in lines.map_while(Result::ok) {
                    sink.lock().expect("no panic").push((Instant::now(), line));
                }
            });
            let child = breakerbox_test_servers::Process(child);
            Self { child, reports }
        };
        let nodes: Vec<Self> = (0..count).map(start).collect();
        nodes.iter().for_each(|node| drop(node.wait_for("ready")));
        nodes
    }

    pub(crate) fn set_rate(&self, calls_per_second: u32) {
        self.order(calls_per_second);
    }

    /// Takes the first report that starts with `words`.
    pub(crate) fn wait_for(&self, words: &str) -> (Instant, String) {
        let mut found = None;
        wait_until(|| {
            let mut reports = self.reports.lock().expect("no panic");
            found = reports
                .extract_if(.., |(_, line)| line.starts_with(words))
                .next();
            found.is_some()
        });
        found.expect("it was waited for")
    }

    pub(crate) fn counts(&self) -> Counts {
        self.order("counts");
        let line = self.wait_for("counts").1;
        let figures: Vec<u64> = line
            .split(' ')
            .filter_map(|word| word.parse().ok())
            .collect();
        Counts {
            succeeded: figures[0],
            failed: figures[1],
            refused: figures[2],
            slowest: Duration::from_micros(figures[3]),
            is_joined: figures[4] == 1,
        }
    }

    fn order(&self, order: impl std::fmt::Display) {
        writeln!(self.child.0.stdin.as_ref().expect("it is piped"), "{order}")
            .expect("the node is alive");
    }
}
