//! One node, as a process of its own. It takes orders on its input and reports on its output.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use breakerbox::{Backoff, Breaker, Jitter, Rate, RateLimiter, Reason, Registry, Settings};
use breakerbox_fleet::{Fleet, FleetRateLimiter};

use crate::wait_until;

pub(crate) const COOLDOWN: Duration = Duration::from_secs(2);

static RATE: AtomicU64 = AtomicU64::new(0);
static RATE_LIMITED: AtomicU64 = AtomicU64::new(0);
static SLOWEST_MICROS: AtomicU64 = AtomicU64::new(0);

pub(crate) fn run(arguments: &[String]) {
    let [url, dependency, number, kind] = arguments else {
        panic!("a node takes the store's URL, the dependency, its number and its kind");
    };
    let settings = match kind.as_str() {
        "adaptive" => Settings::adaptive(),
        _ => Settings::default().with_cooldown(COOLDOWN),
    };
    let registry = Registry::builder()
        .configure("db", settings)
        .build()
        .expect("valid settings");
    registry.subscribe(|t| {
        println!(
            "{} {}",
            t.to,
            if t.reason == Reason::Fleet {
                "fleet"
            } else {
                "own"
            }
        )
    });
    let fleet = Fleet::builder(url).attach(&registry).expect("a valid URL");
    wait_until(|| fleet.is_store_reachable());

    let local = RateLimiter::builder(Rate::per_second(1_000_000))
        .build_keyed(1)
        .expect("a valid rate");
    let limiter = (kind == "limited").then(|| fleet.rate_limiter("api", local));
    let stream = TcpStream::connect(dependency).expect("the dependency listens");
    let (number, breaker) = (number.parse().expect("a number"), registry.get("db"));
    std::thread::spawn(move || make_calls(stream, number, &breaker, limiter));
    println!("ready");

    for order in std::io::stdin().lines().map_while(Result::ok) {
        if let Ok(rate) = order.parse() {
            RATE.store(rate, SeqCst);
            continue;
        }
        let seen = registry.get("db").snapshot();
        let refused = seen.total_rejected + RATE_LIMITED.load(SeqCst);
        let (slowest, is_joined) = (
            SLOWEST_MICROS.load(SeqCst),
            u8::from(fleet.is_store_reachable()),
        );
        println!(
            "counts {} {} {refused} {slowest} {is_joined}",
            seen.total_successes, seen.total_failures
        );
    }
}

fn make_calls(
    mut stream: TcpStream,
    number: u8,
    breaker: &Breaker,
    limiter: Option<FleetRateLimiter>,
) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .expect("a runtime");
    loop {
        let rate = RATE.load(SeqCst) as u32;
        let gap = Duration::from_secs(1)
            .checked_div(rate)
            .unwrap_or(Duration::from_millis(20));
        std::thread::sleep(
            Backoff::constant(gap)
                .with_jitter(Jitter::Proportional(0.5))
                .delay(0),
        );
        if rate == 0 {
            continue;
        }
        let began = Instant::now();
        if let Some(limiter) = &limiter
            && runtime
                .block_on(limiter.try_acquire("all", 1))
                .result
                .is_err()
        {
            RATE_LIMITED.fetch_add(1, SeqCst);
            continue;
        }
        let _ = breaker.call(|| {
            let mut answer = [0];
            let sent = stream
                .write_all(&[number])
                .and_then(|()| stream.read_exact(&mut answer));
            (sent.is_ok() && answer == [1]).then_some(()).ok_or(())
        });
        SLOWEST_MICROS.fetch_max(began.elapsed().as_micros() as u64, SeqCst);
    }
}
