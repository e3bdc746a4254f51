//! The well-behaved clients: what each kind asks for, and what it may get.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{MissedTickBehavior, interval};

use super::Stage;
use crate::Result;
use crate::client::Client;
use crate::client::Outcome::{self, Closed, Cut, Fixed, Status, Whole};
use crate::client::Protocol::{self, Fresh, Grpc, Http2, Http10, KeepAlive, WebSocket};
use crate::order::{KB, MB, Order};
use crate::verdict::{Check, Verdict};

pub type Tally = BTreeMap<Outcome, u64>;

pub struct Kind {
    pub name: &'static str,
    protocol: Protocol,
    path: &'static str,
    clients: u32,
    /// For all its clients together. One that waits for a reply sends nothing.
    per_second: u32,
    order: fn() -> Order,
    expected: Expected,
}

/// The outcomes besides `Whole`.
struct Expected {
    must: &'static [Outcome],
    may: &'static [Outcome],
}

const FAILURES: &[Outcome] = &[
    Status(500),
    Status(502),
    Status(503),
    Status(504),
    Cut,
    Closed,
];
/// Whatever befalls other routes, and through every reload.
const FLAWLESS: Expected = Expected {
    must: &[],
    may: &[],
};
const FLAKY: Expected = Expected {
    must: &[Status(503)],
    may: FAILURES,
};
const FLAKY_STREAM: Expected = Expected {
    must: &[Status(503), Cut],
    may: FAILURES,
};
const BALANCED: Expected = Expected {
    must: &[],
    may: FAILURES,
};
/// Once a reply has begun, no fallback can replace it.
const RESCUED: Expected = Expected {
    must: &[],
    may: &[Cut, Closed],
};
const EXCUSED: Expected = Expected {
    must: &[Fixed],
    may: &[Cut, Closed],
};
const LIMITED: Expected = Expected {
    must: &[Status(429)],
    may: &[],
};
const CROWDED: Expected = Expected {
    must: &[Status(503)],
    may: &[],
};

fn small() -> Order {
    Order::new(0, fastrand::usize(2..4 * KB))
}

fn post() -> Order {
    Order::new(fastrand::usize(1..64 * KB), KB)
}

fn upload() -> Order {
    Order {
        is_streamed: fastrand::bool(),
        ..Order::new(fastrand::usize(1..2 * MB), KB)
    }
}

fn download() -> Order {
    Order::new(0, fastrand::usize(2..2 * MB))
}

fn stream() -> Order {
    Order::new(0, 128 * KB).streamed(20)
}

fn call() -> Order {
    Order::new(KB, 40 * KB).streamed(5)
}

fn slow() -> Order {
    small().delayed(50)
}

fn slow_post() -> Order {
    post().delayed(50)
}

fn sometimes_slow() -> Order {
    if fastrand::u8(..20) == 0 {
        slow()
    } else {
        small()
    }
}

const fn kind(
    name: &'static str,
    protocol: Protocol,
    path: &'static str,
    (clients, per_second): (u32, u32),
    order: fn() -> Order,
    expected: Expected,
) -> Kind {
    Kind {
        name,
        protocol,
        path,
        clients,
        per_second,
        order,
        expected,
    }
}

#[rustfmt::skip]
pub static KINDS: &[Kind] = &[
    kind("keep-alive",        KeepAlive, "/steady",    (20, 500), small,          FLAWLESS),
    kind("fresh",             Fresh,     "/steady",    (4, 80),   small,          FLAWLESS),
    kind("upload",            KeepAlive, "/steady",    (2, 4),    upload,         FLAWLESS),
    kind("download",          KeepAlive, "/steady",    (2, 4),    download,       FLAWLESS),
    kind("HTTP/2",            Http2,     "/steady-h2", (10, 200), small,          FLAWLESS),
    kind("HTTP/2 upload",     Http2,     "/steady-h2", (2, 4),    upload,         FLAWLESS),
    kind("WebSocket",         WebSocket, "/steady",    (4, 10),   stream,         FLAWLESS),
    kind("TLS",               KeepAlive, "/tls",       (5, 50),   post,           FLAWLESS),
    kind("TLS WebSocket",     WebSocket, "/tls",       (2, 4),    stream,         FLAWLESS),
    kind("beside a cookie",   KeepAlive, "/cookies",   (4, 40),   slow_post,      FLAWLESS),
    kind("moving",            KeepAlive, "/moving",    (4, 40),   slow_post,      FLAWLESS),
    kind("flaky",             KeepAlive, "/flaky",     (10, 250), small,          FLAKY),
    kind("flaky upload",      Fresh,     "/flaky",     (2, 20),   post,           FLAKY),
    kind("flaky stream",      KeepAlive, "/flaky",     (8, 30),   stream,         FLAKY_STREAM),
    kind("flaky HTTP/1.0",    Http10,    "/flaky",     (8, 30),   stream,         FLAKY_STREAM),
    kind("flaky HTTP/2",      Http2,     "/flaky",     (8, 30),   stream,         FLAKY_STREAM),
    kind("flaky WebSocket",   WebSocket, "/flaky",     (4, 10),   stream,         FLAKY),
    kind("flaky h2c stream",  KeepAlive, "/flaky-h2",  (8, 30),   stream,         FLAKY_STREAM),
    kind("flaky gRPC",        Grpc,      "/flaky-h2",  (8, 100),  call,           FLAKY_STREAM),
    kind("retry",             KeepAlive, "/retry",     (8, 150),  small,          BALANCED),
    kind("retry with a body", Http2,     "/retry",     (4, 50),   post,           BALANCED),
    kind("hedge",             KeepAlive, "/hedge",     (10, 200), sometimes_slow, BALANCED),
    kind("fallback route",    KeepAlive, "/fallback",  (5, 100),  post,           RESCUED),
    kind("fixed reply",       KeepAlive, "/fixed",     (5, 100),  small,          EXCUSED),
    kind("rate limit",        KeepAlive, "/limited",   (4, 100),  small,          LIMITED),
    kind("bulkhead",          KeepAlive, "/bulkhead",  (10, 100), slow,           CROWDED),
];

impl Kind {
    /// Runs its clients until the stage stops.
    pub async fn run(&'static self, stage: Arc<Stage>) -> Result<Tally> {
        let mut first = Client::new(stage.gateway.port, self.protocol);
        let mut clients = Vec::new();
        for _ in 0..self.clients {
            clients.push(tokio::spawn(
                self.repeat(first.sibling().await?, Arc::clone(&stage)),
            ));
        }
        drop(first);
        let mut total = Tally::new();
        for client in clients {
            for (outcome, count) in client.await? {
                *total.entry(outcome).or_default() += count;
            }
        }
        Ok(total)
    }

    async fn repeat(&self, mut client: Client, stage: Arc<Stage>) -> Tally {
        let period = Duration::from_secs(self.clients.into()) / self.per_second;
        tokio::time::sleep(period.mul_f64(fastrand::f64())).await;
        let mut turns = interval(period);
        turns.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut tally = Tally::new();
        while stage.is_running() {
            turns.tick().await;
            let order = (self.order)();
            let outcome = client.place(self.path, order).await;
            let Expected { must, may } = self.expected;
            if outcome != Whole && !must.contains(&outcome) && !may.contains(&outcome) {
                let check = if matches!(outcome, Outcome::Forged(_)) {
                    Check::Bodies
                } else {
                    Check::Answers
                };
                let at = stage.began.elapsed();
                stage.verdict.fail(
                    check,
                    format!("{} at {at:.1?}: {outcome:?} for {order:?}", self.name),
                );
            }
            *tally.entry(outcome).or_default() += 1;
        }
        tally
    }

    pub fn check_coverage(&self, tally: &Tally, verdict: &Verdict) {
        for outcome in self.expected.must.iter().chain([&Whole]) {
            verdict.require(
                Check::Coverage,
                tally.contains_key(outcome),
                format!("{} was never {outcome:?}", self.name),
            );
        }
    }
}
