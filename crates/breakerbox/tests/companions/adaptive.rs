//! The adaptive limit, before a dependency whose calls take 10 ms when they have a worker. The
//! simulator's tests have whole scenarios, and these tests check the limit's promises one by one.

use std::collections::VecDeque;
use std::future::{pending, ready};
use std::pin::{Pin, pin};
use std::task::Poll;

use breakerbox::{
    Breaker, Bulkhead, Clock, Error, ManualClock, Outcome, Pipeline, Registry, RejectedKind,
    Settings, State, Timer,
};

use crate::support::{ms, poll};

type Call<'a> = Pin<Box<dyn Future<Output = Result<(), Error<()>>> + 'a>>;

#[derive(Clone, Copy, Default)]
struct Load {
    /// Calls every 10 ms.
    rate: u64,
    /// The length of the dependency's queue, if it is bounded. Calls beyond it fail at once.
    queue: Option<u64>,
    is_dead: bool,
    hangs: bool,
}

#[derive(Debug, Default)]
struct Seen {
    good: u64,
    failed: u64,
    limited: u64,
    cut_off: u64,
}

const WORKERS: u64 = 10;
const HEALTHY: Load = Load {
    rate: 6,
    queue: None,
    is_dead: false,
    hangs: false,
};

struct Rig<'a> {
    clock: &'a ManualClock,
    pipeline: &'a Pipeline,
    calls: Vec<Call<'a>>,
    /// When each call that the dependency has taken will be done.
    work: VecDeque<u64>,
}

impl Rig<'_> {
    fn play(&mut self, load: Load, millis: u64) -> Seen {
        let (clock, mut seen) = (self.clock, Seen::default());
        for _ in 0..millis {
            let now = clock.now().as_millis() as u64;
            self.calls.retain_mut(|call| seen.add(poll(call.as_mut())));
            self.work.retain(|done| *done > now);
            for _ in (now * load.rate / 10)..((now + 1) * load.rate / 10) {
                let turn = self.work.iter().rev().nth(WORKERS as usize - 1);
                let done = turn.map_or(now, |free| *free) + 10;
                let is_shed = load
                    .queue
                    .is_some_and(|queue| self.work.len() as u64 >= WORKERS + queue);
                let fails = load.is_dead || is_shed;
                let mut call: Call<'_> = Box::pin(self.pipeline.run(move || async move {
                    match (fails, load.hangs) {
                        (true, _) => return Err(()),
                        (_, true) => pending().await,
                        _ => clock.sleep_until(ms(done)).await,
                    }
                    Ok(())
                }));
                if seen.add(poll(call.as_mut())) {
                    self.work.extend((!load.hangs).then_some(done));
                    self.calls.push(call);
                }
            }
            clock.advance(ms(1));
        }
        seen
    }

    fn limit(&self) -> Option<u32> {
        self.pipeline.bulkhead().unwrap().limit()
    }
}

impl Seen {
    /// Returns whether the call is still running.
    fn add(&mut self, polled: Poll<Result<(), Error<()>>>) -> bool {
        *match polled {
            Poll::Pending => return true,
            Poll::Ready(Ok(())) => &mut self.good,
            Poll::Ready(Err(Error::Rejected(rejected))) => match rejected.kind() {
                RejectedKind::BulkheadFull => &mut self.limited,
                _ => &mut self.cut_off,
            },
            Poll::Ready(Err(_)) => &mut self.failed,
        } += 1;
        false
    }
}

/// Runs `test` after two healthy seconds.
fn with_rig(timeout: Option<u64>, test: impl FnOnce(&mut Rig<'_>)) {
    let clock = &ManualClock::new();
    let builder = Pipeline::builder().adaptive().timer(clock.clone());
    let builder = timeout
        .into_iter()
        .fold(builder, |builder, limit| builder.timeout(ms(limit)));
    let pipeline = &builder.build().unwrap();
    let (calls, work) = Default::default();
    let mut rig = Rig {
        clock,
        pipeline,
        calls,
        work,
    };
    let seen = rig.play(HEALTHY, 2000);
    assert_eq!(
        (seen.limited + seen.cut_off + seen.failed, rig.limit()),
        (0, None)
    );
    test(&mut rig);
}

#[test]
fn a_surge_is_limited_and_not_cut_off_and_the_limit_goes_with_it() {
    for queue in [None, Some(10)] {
        with_rig(Some(100), |rig| {
            let seen = rig.play(
                Load {
                    rate: 40,
                    queue,
                    ..HEALTHY
                },
                5000,
            );
            assert!(
                seen.good > 4750 && seen.limited > 5000,
                "{queue:?}: {seen:?}"
            );
            assert_eq!(seen.cut_off, 0, "{queue:?}");
            assert!(rig.limit().is_some_and(|limit| limit <= 25));
            rig.play(HEALTHY, 1000);
            assert_eq!(rig.limit(), None);
        });
    }
}

#[test]
fn a_dependency_that_sheds_a_surge_without_a_queue_is_neither_limited_nor_cut_off() {
    with_rig(Some(100), |rig| {
        let surge = Load {
            rate: 40,
            queue: Some(0),
            ..HEALTHY
        };
        let seen = rig.play(surge, 20_000);
        assert!(seen.good > 19_900, "{seen:?}");
        assert_eq!((seen.limited, seen.cut_off), (0, 0));
    });
}

#[test]
fn a_dead_dependency_opens_the_circuit_even_in_a_surge() {
    for rate in [6, 40] {
        with_rig(Some(100), |rig| {
            rig.play(Load { rate, ..HEALTHY }, 1000);
            let seen = rig.play(
                Load {
                    rate,
                    is_dead: true,
                    ..HEALTHY
                },
                2000,
            );
            assert!(seen.cut_off > 190 * rate, "{seen:?}");
        });
    }
}

#[test]
fn after_an_outage_traffic_returns_as_fast_as_it_can_be_served_and_no_faster() {
    with_rig(Some(100), |rig| {
        rig.play(
            Load {
                is_dead: true,
                ..HEALTHY
            },
            2000,
        );
        let seen = rig.play(
            Load {
                rate: 100,
                ..HEALTHY
            },
            3000,
        );
        // The cooldown has jitter, so the circuit stays open for a different time in each run. Ten
        // calls arrive in a millisecond, and the dependency can serve one of them.
        let open_millis = seen.cut_off / 10;
        assert!(open_millis < 250, "{seen:?}");
        assert!(seen.good + open_millis > 2850, "{seen:?}");
        // Only the calls of the first moments, before the limit, time out.
        assert!(seen.failed < 200, "{seen:?}");
    });
}

#[test]
fn calls_that_hang_with_no_timeout_do_not_pile_up_or_block_a_recovery() {
    with_rig(None, |rig| {
        let hang = Load {
            hangs: true,
            rate: 1,
            ..HEALTHY
        };
        rig.play(hang, 20_000);
        assert!(rig.calls.len() < 150, "{} calls hang", rig.calls.len());
        rig.play(HEALTHY, 5000);
        let seen = rig.play(HEALTHY, 1000);
        assert_eq!((seen.good, seen.limited), (600, 0));
    });
}

#[test]
fn calls_that_once_hung_do_not_spoil_a_later_surge() {
    with_rig(None, |rig| {
        rig.play(
            Load {
                hangs: true,
                rate: 1,
                ..HEALTHY
            },
            3000,
        );
        let hung = rig.calls.len();
        rig.play(HEALTHY, 3000);
        let seen = rig.play(
            Load {
                rate: 40,
                ..HEALTHY
            },
            4000,
        );
        assert!(seen.good > 3700 && rig.calls.len() < hung + 30, "{seen:?}");
    });
}

#[test]
fn a_burst_that_the_timeout_has_room_for_is_not_refused() {
    for (timeout, is_refused) in [(5000, false), (100, true)] {
        with_rig(Some(timeout), |rig| {
            let seen = rig.play(
                Load {
                    rate: 20,
                    ..HEALTHY
                },
                500,
            );
            assert_eq!(seen.limited > 0, is_refused);
        });
    }
}

#[test]
fn batches_are_left_alone_and_come_back_whole_after_an_outage() {
    let (clock, mut rng) = (ManualClock::new(), fastrand::Rng::with_seed(1));
    let pipeline = Pipeline::builder()
        .adaptive()
        .timer(clock.clone())
        .build()
        .unwrap();
    for second in 0..60 {
        let (mut seen, start) = (Seen::default(), clock.now());
        let is_dead = (30..35).contains(&second);
        let mut calls = Vec::from_iter((0..200).map(|_| {
            let (clock, done) = (&clock, start + ms(rng.u64(10..100)));
            Box::pin(pipeline.run(move || async move {
                clock.sleep_until(done).await;
                if is_dead { Err(()) } else { Ok(()) }
            }))
        }));
        while !calls.is_empty() {
            calls.retain_mut(|call| seen.add(poll(call.as_mut())));
            clock.advance(ms(2));
        }
        clock.advance(start + ms(1000) - clock.now());
        assert!(
            seen.good == 200 || (30..50).contains(&second),
            "{second} s: {seen:?}"
        );
    }
}

#[test]
fn a_fixed_number_of_callers_may_keep_a_queue() {
    let clock = ManualClock::new();
    let bulkhead = Bulkhead::adaptive_builder()
        .clock(clock.clone())
        .build()
        .unwrap();
    let mut running = VecDeque::new();
    for callers in [5, 100] {
        for _ in 0..5000 {
            while running.len() < callers {
                running.push_back(bulkhead.try_acquire().unwrap());
            }
            clock.advance(ms(1));
            running.pop_front().unwrap().record(Outcome::Success);
        }
    }
    assert_eq!(bulkhead.limit(), None);
}

#[test]
fn bursts_after_long_pauses_and_calls_that_are_slow_from_the_start_are_left_alone() {
    for (calls, latency) in [(300, 10), (300, 40_000)] {
        let clock = ManualClock::new();
        let bulkhead = Bulkhead::adaptive_builder()
            .clock(clock.clone())
            .build()
            .unwrap();
        for _ in 0..5 {
            let start = |_| {
                clock.advance(ms(latency) / calls);
                bulkhead.try_acquire().unwrap()
            };
            for permit in Vec::from_iter((0..calls).map(start)) {
                clock.advance(ms(latency) / calls);
                drop(permit);
            }
            clock.advance(ms(3_600_000));
        }
        assert_eq!(bulkhead.limit(), None);
    }
}

#[test]
fn it_keeps_its_ceiling_and_serves_its_queue() {
    let clock = ManualClock::new();
    let builder = Bulkhead::builder(2).adaptive().queue(1);
    let bulkhead = builder.clock(clock.clone()).build().unwrap();
    let [first, _second] = [(); 2].map(|()| bulkhead.try_acquire().unwrap());
    let mut waiter = pin!(bulkhead.acquire_async(&clock));
    assert!(poll(waiter.as_mut()).is_pending());
    assert!(matches!(
        poll(pin!(bulkhead.acquire_async(&clock))),
        Poll::Ready(Err(_))
    ));
    assert_eq!((bulkhead.limit(), bulkhead.in_flight()), (Some(2), 2));
    first.record(Outcome::Failure);
    assert!(matches!(poll(waiter), Poll::Ready(Ok(_))));
}

#[test]
fn adaptive_adds_only_what_was_not_given_and_works_blocking_and_by_key() {
    let given = Pipeline::builder()
        .breaker(Breaker::new())
        .bulkhead(Bulkhead::new(3).unwrap());
    let given = given.adaptive().build().unwrap();
    assert_eq!(given.breaker().unwrap().settings(), Settings::default());
    assert!(!given.bulkhead().unwrap().is_adaptive());

    let clock = ManualClock::new();
    let blocking = Pipeline::builder()
        .adaptive()
        .timer(clock.clone())
        .build_blocking()
        .unwrap();
    (0..8).for_each(|_| _ = blocking.run(|| Err::<(), _>(())));
    assert_eq!(blocking.breaker().unwrap().state(), State::Open);
    clock.advance(ms(100));
    assert_eq!(blocking.run(|| Ok::<_, ()>(1)), Ok(1));

    let chosen = Registry::builder()
        .defaults(Settings::hystrix())
        .build()
        .unwrap();
    for (registry, settings) in [
        (Registry::new(), Settings::adaptive()),
        (chosen, Settings::hystrix()),
    ] {
        let hosts = Pipeline::builder()
            .adaptive()
            .build_keyed(registry)
            .unwrap();
        let [one, other] = ["one", "other"].map(|key| hosts.get(key));
        let _slot = one.bulkhead().unwrap().try_acquire().unwrap();
        assert_eq!(other.bulkhead().unwrap().in_flight(), 0);
        assert!(other.bulkhead().unwrap().is_adaptive());
        assert!(poll(pin!(other.run(|| ready(Ok::<_, ()>(()))))).is_ready());
        assert_eq!(other.breaker().unwrap().settings(), settings);
    }
}

#[cfg(feature = "tokio")]
#[tokio::test]
async fn blocking_calls_that_hang_leave_most_threads_free() {
    let pipeline = Pipeline::builder().adaptive().build().unwrap();
    let gate = std::sync::Arc::new(std::sync::RwLock::new(()));
    let call = || {
        let gate = gate.clone();
        Box::pin(pipeline.run_blocking(move || gate.read().map(drop).map_err(drop)))
    };
    let mut calls = Vec::from_iter((0..600).map(|_| call()));
    {
        let _closed = gate.write().unwrap();
        calls.retain_mut(|call| poll(call.as_mut()).is_pending());
        assert_eq!(calls.len(), 128);
        let async_call = poll(pin!(pipeline.run(|| ready(Ok::<_, ()>(())))));
        assert_eq!(async_call, Poll::Ready(Ok(())));
    }
    for call in calls {
        call.await.unwrap();
    }
    call().await.unwrap();
}
