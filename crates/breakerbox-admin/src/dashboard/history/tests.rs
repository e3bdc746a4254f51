//! The bounds on memory, on one thread so that its allocations can be counted.

use std::collections::BTreeMap;

use allocation_counter::measure;
use breakerbox::{Breaker, Clock, ManualClock, Reason};

use super::outages::{KEPT_IN_ALL, KEPT_PER_BREAKER};
use super::traffic::MAX_SERIES;
use super::*;

const MB: i64 = 1_000_000;

fn breakers(count: usize, clock: &ManualClock) -> Vec<Breaker> {
    let builder = Breaker::builder().clock(clock.clone());
    let named = |index| {
        builder
            .clone()
            .name(format!("tenant-{index:05}.example.com"))
    };
    (0..count).map(|it| named(it).build().unwrap()).collect()
}

fn outage(outages: &mut Outages, breaker: &Breaker, start: u64, seconds: u64) {
    let [start, end] = [start, start + seconds].map(Duration::from_secs);
    outages.begin(breaker, Some(Reason::FailureRate), Duration::ZERO, start);
    outages.end(breaker, Reason::ProbesSucceeded, end);
}

#[test]
fn ten_thousand_busy_breakers_with_outages_take_under_40_mb() {
    let clock = ManualClock::new();
    let breakers = breakers(10_000, &clock);
    let mut kept = None;
    let bytes = measure(|| {
        let (mut traffic, mut outages) = (Traffic::new(&[], clock.now()), Outages::default());
        for round in 0..4 {
            for breaker in &breakers {
                _ = breaker.call(|| Ok::<_, ()>(()));
                outage(&mut outages, breaker, round * 100, 1);
            }
            clock.advance(Duration::from_secs(1));
            traffic.record(&breakers, &BTreeMap::new(), clock.now());
        }
        kept = Some((traffic, outages));
    });
    println!("{} bytes, at most {}", bytes.bytes_current, bytes.bytes_max);
    assert!((28 * MB..40 * MB).contains(&(bytes.bytes_max as i64)));
    let (_, outages) = kept.unwrap();
    assert!(outages.all().all(|(_, own)| own.len() == 2));
}

#[test]
fn breakers_that_are_idle_gone_or_too_many_have_no_series() {
    let clock = ManualClock::new();
    let breakers = breakers(MAX_SERIES + 1000, &clock);
    let mut traffic = Traffic::new(&[], clock.now());
    let mut sample = |breakers: &[Breaker], calls| {
        for breaker in breakers.iter().filter(|_| calls) {
            _ = breaker.call(|| Ok::<_, ()>(()));
        }
        clock.advance(Duration::from_secs(1));
        let bytes = measure(|| traffic.record(breakers, &BTreeMap::new(), clock.now()));
        let last = traffic.chart_of(breakers.last().unwrap(), Range::Minutes);
        let charts = serde_json::json!([last, traffic.chart_of_all(Range::Minutes)]);
        (bytes.bytes_current, charts)
    };
    assert!(sample(&breakers, false).0 < 3 * MB);
    let (bytes, charts) = sample(&breakers, true);
    assert_eq!(bytes, 2880 * MAX_SERIES as i64);
    assert_eq!(charts[0]["points"], serde_json::json!([]));
    assert_eq!(charts[1]["points"][1][0], 11_000.0);
    assert_eq!(sample(&breakers[..1], false).0, 2880 - bytes);
}

#[test]
fn flapping_pushes_out_neither_its_own_long_outage_nor_those_of_others() {
    let breakers = breakers(2001, &ManualClock::new());
    let (quiet, flapping) = breakers.split_first().unwrap();
    let mut outages = Outages::default();
    outage(&mut outages, quiet, 0, 1);
    outage(&mut outages, &flapping[0], 0, 40);
    (1..100).for_each(|round| outage(&mut outages, &flapping[0], round * 100, 2));
    assert_eq!(outages.of(flapping[0].name()).len(), KEPT_PER_BREAKER);
    for round in 100..112 {
        (flapping.iter()).for_each(|breaker| outage(&mut outages, breaker, round * 100, 2));
    }

    let count: usize = outages.all().map(|(_, own)| own.len()).sum();
    assert_eq!(count, KEPT_IN_ALL);
    assert_eq!(outages.of(quiet.name()).len(), 1);
    let oldest = outages.of(flapping[0].name())[0];
    assert_eq!(oldest.length(Duration::MAX), Duration::from_secs(40));
}

#[test]
fn outages_stay_bounded_as_names_come_and_go() {
    let breakers = breakers(KEPT_IN_ALL + 500, &ManualClock::new());
    let mut outages = Outages::default();
    let bytes = measure(|| {
        outages.begin(&breakers[0], None, Duration::ZERO, Duration::ZERO);
        (breakers[1..].iter()).for_each(|breaker| outage(&mut outages, breaker, 0, 1));
    });
    println!("{} bytes, at most {}", bytes.bytes_current, bytes.bytes_max);
    assert!((bytes.bytes_max as i64) < 12 * MB);
    let kept = [0, 500, 501].map(|index| outages.of(breakers[index].name()).len());
    assert_eq!((kept, outages.all().count()), ([1, 0, 1], KEPT_IN_ALL));
}
