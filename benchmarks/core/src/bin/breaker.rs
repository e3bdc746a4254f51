//! The cost of a call through breakerbox's breaker and through other crates'.

use std::fmt;
use std::hint::black_box;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use breakerbox::{Breaker, Outcome, Registry, Settings, State, Window};
use circuitbreaker_rs::DefaultPolicy;
use failsafe::CircuitBreaker as _;
use failsafe::{backoff, failure_policy};
use harness::{Contender, compare, scaling};
use recloser::Recloser;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Debug)]
struct Down;

impl fmt::Display for Down {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("down")
    }
}

impl std::error::Error for Down {}

/// The guarded call. The compiler cannot see its result.
#[inline]
fn work<const FAIL_EVERY: u64>(n: u64) -> Result<u64, Down> {
    let fails = FAIL_EVERY > 0 && n % FAIL_EVERY.max(1) == FAIL_EVERY - 1;
    if black_box(fails) { Err(Down) } else { Ok(n) }
}

/// A contender that makes each call through `$breaker.call`, and checks that it was treated as the
/// case says: a breaker that opened by mistake would be timed on the wrong path.
macro_rules! calls {
    ($name:expr, $breaker:expr, $work:expr, $rejected:pat, $open:expr) => {{
        let breaker = $breaker;
        Contender::new($name, move |n| {
            let rejected = matches!(breaker.call(|| $work(n)), Err($rejected));
            assert!(rejected == $open);
        })
    }};
}

fn breaker(settings: Settings) -> Breaker {
    Breaker::builder()
        .settings(settings)
        .build()
        .expect("the settings are valid")
}

fn ours<const FAIL_EVERY: u64>(name: &str, breaker: Breaker) -> Contender<'_> {
    calls!(
        name,
        breaker,
        work::<FAIL_EVERY>,
        breakerbox::Error::Rejected(_),
        false
    )
}

fn circuitbreaker_rs() -> circuitbreaker_rs::CircuitBreaker<DefaultPolicy, Down> {
    circuitbreaker_rs::CircuitBreaker::<DefaultPolicy, Down>::builder()
        .cooldown(HOUR)
        .build()
}

fn circuitbreaker_rs_calls<const FAIL_EVERY: u64>() -> Contender<'static> {
    use circuitbreaker_rs::BreakerError::Open;
    calls!(
        "circuitbreaker-rs",
        circuitbreaker_rs(),
        work::<FAIL_EVERY>,
        Open,
        false
    )
}

fn recloser() -> Recloser {
    Recloser::custom()
        .closed_len(100)
        .error_rate(0.5)
        .open_wait(HOUR)
        .build()
}

fn time_window<const FAIL_EVERY: u64>(case: &str, target: [f64; 2]) {
    let peer = failsafe::Config::new().build();
    let contenders = [
        ours::<FAIL_EVERY>("breakerbox", Breaker::new()),
        calls!(
            "failsafe, default policy",
            peer,
            work::<FAIL_EVERY>,
            failsafe::Error::Rejected,
            false
        ),
        circuitbreaker_rs_calls::<FAIL_EVERY>(),
    ];
    compare(case, Some(target), &contenders);
}

fn count_window<const FAIL_EVERY: u64>(case: &str, target: [f64; 2]) {
    let settings = Settings::default()
        .with_window(Window::count(100))
        .with_min_requests(100);
    let contenders = [
        ours::<FAIL_EVERY>("breakerbox", breaker(settings)),
        calls!(
            "recloser",
            recloser(),
            work::<FAIL_EVERY>,
            recloser::Error::Rejected,
            false
        ),
    ];
    compare(case, Some(target), &contenders);
}

fn streak() {
    let locking = circuit_breaker::CircuitBreaker::new(5, HOUR);
    let policy = failure_policy::consecutive_failures(5, backoff::constant(HOUR));
    let peer = failsafe::Config::new().failure_policy(policy).build();
    let contenders = [
        ours::<0>("breakerbox", breaker(Settings::consecutive(5, HOUR))),
        calls!(
            "failsafe, consecutive",
            peer,
            work::<0>,
            failsafe::Error::Rejected,
            false
        ),
        Contender::new("circuit_breaker", |n| {
            assert!(locking.execute(|| work::<0>(n)).is_ok())
        }),
        // It has no clock and cannot be shared, so this is the least that a breaker can cost.
        Contender::per_thread("reliakit-circuit, one for each thread", || {
            let mut unshared = reliakit_circuit::CircuitBreaker::new(5, 1000);
            move |n| {
                assert!(black_box(&mut unshared).allow(0));
                match work::<0>(n) {
                    Ok(_) => unshared.on_success(),
                    Err(Down) => unshared.on_failure(0),
                }
            }
        }),
    ];
    compare("failure streak", Some([3.0, 6.0]), &contenders);
}

fn rejecting() {
    let (ours, peer, other) = (
        breaker(Settings::default().with_cooldown(HOUR)),
        recloser(),
        circuitbreaker_rs(),
    );
    for n in 0..200 {
        let _ = (
            ours.call(|| work::<1>(n)),
            peer.call(|| work::<1>(n)),
            other.call(|| work::<1>(n)),
        );
    }
    assert_eq!(ours.state(), State::Open);
    let contenders = [
        calls!(
            "breakerbox",
            ours,
            work::<0>,
            breakerbox::Error::Rejected(_),
            true
        ),
        calls!("recloser", peer, work::<0>, recloser::Error::Rejected, true),
        calls!(
            "circuitbreaker-rs",
            other,
            work::<0>,
            circuitbreaker_rs::BreakerError::Open,
            true
        ),
    ];
    compare("rejecting while open", Some([3.0, 3.0]), &contenders);
}

fn other_forms() {
    let (shared, counter) = (Breaker::new(), AtomicU64::new(0));
    let timed = Breaker::builder()
        .timed(true)
        .build()
        .expect("the defaults are valid");
    let contenders = [
        ours::<0>("call", shared.clone()),
        Contender::new("call_async", |n| {
            let call = pin!(shared.call_async(async { work::<0>(n) }));
            assert!(
                call.poll(&mut Context::from_waker(Waker::noop()))
                    .is_ready()
            );
        }),
        Contender::new("try_acquire, record", |n| {
            shared
                .try_acquire()
                .expect("closed")
                .record(Outcome::of(&work::<0>(n)));
        }),
        Contender::new("try_acquire_owned, record", |n| {
            shared
                .try_acquire_owned()
                .expect("closed")
                .record(Outcome::of(&work::<0>(n)));
        }),
        ours::<0>(
            "call, resilience4j() (slow calls on)",
            breaker(Settings::resilience4j()),
        ),
        ours::<0>("call, timed", timed),
        Contender::new("floor: one shared atomic add", |_| {
            counter.fetch_add(1, Ordering::Relaxed);
        }),
        Contender::new("floor: Instant::now", |_| {
            black_box(Instant::now());
        }),
    ];
    compare("other forms, time window", None, &contenders);
}

fn by_key() {
    for (case, keys) in [
        ("by key: Registry::get, call", 1),
        ("by key, among 100", 100),
    ] {
        let registry = Registry::new();
        let names = Vec::from_iter((0..keys).map(|key| format!("orders{key}")));
        let call = Contender::new(case, |n| {
            let breaker = registry.get(black_box(&names[n as usize % keys]));
            assert!(breaker.call(|| work::<0>(n)).is_ok());
        });
        scaling(1.5, call);
    }
}

fn main() {
    time_window::<0>("time window, all succeed", [7.0, 12.0]);
    time_window::<100>("time window, 1% fail", [5.0, 8.0]);
    count_window::<0>("count window of 100, all succeed", [2.5, 15.0]);
    count_window::<100>("count window of 100, 1% fail", [1.5, 2.0]);
    streak();
    rejecting();
    other_forms();
    by_key();
}
