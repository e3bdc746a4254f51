//! What a fleet of processes does when its dependency or its store fails.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use breakerbox_test_servers::redis::Server;

use crate::dependency::Dependency;
use crate::node::COOLDOWN;
use crate::process::{Counts, Process};
use crate::{verdict, wait_until};

const RATE: u32 = 50;
const SECOND: Duration = Duration::from_secs(1);

/// The nodes come first, so that they stop before what they talk to.
struct Scene {
    nodes: Vec<Process>,
    server: Server,
    dependency: Dependency,
}

impl Scene {
    fn new(nodes: usize, kind: &str) -> Self {
        let (server, dependency) = (Server::start(), Dependency::start());
        Self {
            nodes: Process::start(nodes, kind, &server, &dependency),
            server,
            dependency,
        }
    }
}

fn last(nodes: &[Process], report: &str) -> Instant {
    nodes
        .iter()
        .map(|node| node.wait_for(report).0)
        .max()
        .expect("there are nodes")
}

pub(crate) fn spread() {
    println!("\n20 nodes, 11 of which see the outage; recovery comes just after a failed probe");
    for _ in 0..5 {
        let Scene {
            nodes, dependency, ..
        } = &Scene::new(20, "default");
        dependency.cut_off(20);
        nodes[..11].iter().for_each(|node| node.set_rate(RATE));
        let quorum = last(&nodes[..11], "open own");
        let opened = last(&nodes[11..], "open fleet") - quorum;

        // Two voters fall silent and six followers get traffic.
        nodes[..2].iter().for_each(|node| node.set_rate(0));
        let busy = &nodes[2..17];
        busy.iter().for_each(|node| node.set_rate(RATE));
        let before = dependency.failed_calls();
        wait_until(|| dependency.failed_calls() > before);
        dependency.cut_off(0);
        let recovery = Instant::now();
        let closed = last(busy, "closed own") - recovery;
        println!(
            "  the other 9 open after {opened:.0?} (500ms: {}); all with traffic close after {closed:.2?} ({COOLDOWN:?} + 2s: {})",
            verdict(opened <= SECOND / 2),
            verdict(closed <= COOLDOWN + SECOND * 2),
        );
    }
}

pub(crate) fn partial() {
    println!("\n11 of 20 nodes cut off for 12 s");
    let run = |rate: u32| {
        let Scene {
            nodes, dependency, ..
        } = &Scene::new(20, "default");
        let (sick, healthy) = nodes.split_at(11);
        sick.iter().for_each(|node| node.set_rate(RATE));
        healthy.iter().for_each(|node| node.set_rate(rate));
        sleep(SECOND * 2);
        dependency.cut_off(11);
        last(sick, "open");
        let before: u64 = healthy.iter().map(|node| node.counts().succeeded).sum();
        sleep(SECOND * 12);
        let counts: Vec<Counts> = healthy.iter().map(Process::counts).collect();
        let refused: u64 = counts.iter().map(|counts| counts.refused).sum();
        let calls = refused + counts.iter().map(|counts| counts.succeeded).sum::<u64>() - before;
        println!(
            "  at {rate} calls/s each, the other 9 refused {refused} of {calls} (under 1%: {})",
            verdict(refused * 100 < calls)
        );
    };
    scope(|scope| [RATE, 1].map(|rate| scope.spawn(move || run(rate))).len());
}

pub(crate) fn probes() {
    println!("\ncalls that reach a dead dependency in 16 s, from when all nodes are open");
    let run = |(kind, rate): (&str, u32), count: usize| {
        let Scene {
            nodes, dependency, ..
        } = &Scene::new(count, kind);
        dependency.cut_off(count);
        nodes.iter().for_each(|node| node.set_rate(RATE));
        last(nodes, "open");
        nodes.iter().for_each(|node| node.set_rate(rate));
        sleep(SECOND / 2);
        let before = dependency.failed_calls();
        sleep(COOLDOWN * 8);
        dependency.failed_calls() - before
    };
    let kinds = [("default", RATE), ("default", 1), ("adaptive", RATE)];
    let results = scope(|scope| {
        let runs = kinds.map(|kind| [1, 2, 20].map(|count| scope.spawn(move || run(kind, count))));
        runs.map(|runs| runs.map(|run| run.join().expect("no panic")))
    });
    for ((kind, rate), [one, two, twenty]) in kinds.into_iter().zip(results) {
        let is_met = two.max(twenty) <= 2 * one;
        println!(
            "  {kind} at {rate} calls/s: {one} from 1 node, {two} from 2, {twenty} from 20 (at most twice: {})",
            verdict(is_met)
        );
    }
}

pub(crate) fn store() {
    println!(
        "\nthe store is flushed, frozen for 3 s, and killed for 2 s, under 10 nodes at 200 calls/s each"
    );
    let Scene {
        nodes,
        server,
        dependency,
    } = &mut Scene::new(5, "default");
    nodes.extend(Process::start(5, "limited", server, dependency));
    nodes.iter().for_each(|node| node.set_rate(200));
    let rejoin = |what: &str| {
        let began = Instant::now();
        wait_until(|| nodes.iter().all(|node| node.counts().is_joined));
        println!("  all are back {:.1?} after the {what}", began.elapsed());
        sleep(SECOND);
    };
    sleep(SECOND);
    server.ask(&["FLUSHALL"]);
    sleep(SECOND * 2);
    server.freeze();
    sleep(SECOND * 3);
    server.thaw();
    rejoin("thaw");
    server.kill();
    sleep(SECOND * 2);
    server.run();
    rejoin("restart");
    for (kind, nodes) in ["breaker only", "with a shared rate limit"]
        .iter()
        .zip(nodes.chunks(5))
    {
        let counts: Vec<Counts> = nodes.iter().map(Process::counts).collect();
        let lost: u64 = counts
            .iter()
            .map(|counts| counts.failed + counts.refused)
            .sum();
        let calls = lost + counts.iter().map(|counts| counts.succeeded).sum::<u64>();
        let slowest = counts
            .iter()
            .map(|counts| counts.slowest)
            .max()
            .unwrap_or_default();
        println!(
            "  {kind}: {lost} of {calls} calls failed ({}); the slowest took {slowest:.1?}",
            verdict(lost == 0)
        );
    }
}
