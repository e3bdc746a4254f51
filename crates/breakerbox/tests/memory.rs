//! What a breaker allocates, seen by a counting allocator.
#![cfg(not(breakerbox_loom))]

use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use allocation_counter::measure;
use breakerbox::{Breaker, ManualClock, Outcome, Rate, RateLimiter, Registry, Settings, Window};

fn every_form_of_call(breaker: &Breaker, result: Result<(), ()>) {
    let _ = breaker.call(|| result);
    let _ =
        pin!(breaker.call_async(async { result })).poll(&mut Context::from_waker(Waker::noop()));
    let _ = breaker
        .try_acquire()
        .map(|permit| permit.record(Outcome::of(&result)));
    let _ = breaker.try_acquire_owned().map(drop);
}

#[test]
fn no_call_allocates() {
    let hour = Duration::from_secs(3600);
    let fixed = Settings::default().with_window(Window::fixed(Duration::from_secs(1)));
    for settings in [
        Settings::default(),
        Settings::resilience4j(),
        Settings::adaptive(),
        Settings::consecutive(5, hour),
        fixed,
    ] {
        for (timed, clock) in [
            (false, None),
            (true, None),
            (false, Some(ManualClock::new())),
        ] {
            let builder = Breaker::builder()
                .settings(settings.clone().with_cooldown(hour))
                .timed(timed);
            let breaker = clock
                .iter()
                .cloned()
                .fold(builder, |builder, clock| builder.clock(clock));
            let breaker = breaker.build().unwrap();
            let closed = measure(|| {
                for n in 0..3000 {
                    every_form_of_call(&breaker, if n % 100 == 99 { Err(()) } else { Ok(()) });
                    clock
                        .iter()
                        .for_each(|clock| clock.advance(Duration::from_millis(10)));
                }
            });
            while breaker.snapshot().retry_after.is_none() {
                every_form_of_call(&breaker, Err(()));
            }
            let open = measure(|| (0..100).for_each(|_| every_form_of_call(&breaker, Ok(()))));
            assert_eq!(
                (closed.count_total, open.count_total),
                (0, 0),
                "{settings:?}"
            );
        }
    }
}

#[test]
fn an_idle_default_breaker_takes_at_most_a_kibibyte() {
    let mut breaker = None;
    let heap = measure(|| breaker = Some(Breaker::new())).bytes_current;
    let bytes = heap as usize + size_of::<Breaker>();
    println!("an idle default breaker takes {bytes} bytes");
    assert!((100..=1024).contains(&bytes), "{bytes} bytes");
}

/// Feeds `keys` distinct keys to `feed`, and expects memory to stop growing after the first 20,000.
fn assert_levels_off(keys: u32, mut feed: impl FnMut(&str)) {
    let filled = measure(|| (0..20_000).for_each(|n| feed(&format!("{n:08}")))).bytes_current;
    let growth = measure(|| (20_000..keys).for_each(|n| feed(&format!("{n:08}")))).bytes_max;
    assert!(
        growth < filled as u64 / 2,
        "{filled} bytes, and then {growth} more"
    );
}

fn flood_a_registry(keys: u32) {
    let registry = Registry::builder().capacity(1000).build().unwrap();
    assert_levels_off(keys, |key| {
        registry.get(key).call(|| Ok::<_, ()>(())).unwrap()
    });
    assert_eq!(registry.len(), 1000);
}

#[test]
fn a_registry_stays_at_its_capacity() {
    flood_a_registry(100_000);
}

#[test]
#[ignore = "takes minutes without optimisation; CI runs it with --release"]
fn a_registry_stays_at_its_capacity_under_ten_million_keys() {
    flood_a_registry(10_000_000);
}

#[test]
fn a_keyed_rate_limiter_stays_at_its_capacity() {
    let limiter = RateLimiter::builder(Rate::per_second(1))
        .build_keyed(1000)
        .unwrap();
    assert_levels_off(100_000, |key| limiter.try_acquire(key, 1).unwrap());
    assert_eq!(limiter.len(), 1000);
}
