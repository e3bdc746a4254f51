//! The bounds on memory, on one thread so that its allocations can be counted.

use std::time::Duration;

use allocation_counter::measure;
use breakerbox::{Clock, ManualClock, Registry};

use super::history::MAX_SERIES;
use super::outages::{KEPT_IN_ALL, KEPT_PER_UNIT, Outage, Outages};
use super::series::ChartRange;
use super::{History, Sources};
use crate::events::EventLog;

const MB: i64 = 1_000_000;

fn name(index: usize) -> String {
    format!("tenant-{index:05}.example.com")
}

fn sources(breakers: usize, clock: &ManualClock) -> Sources {
    let registry = Registry::builder().capacity(20_000).clock(clock.clone());
    let registry = registry.build().unwrap();
    (0..breakers).for_each(|index| _ = registry.get(&name(index)));
    Sources {
        events: EventLog::attach(&registry),
        registry,
        watched: Vec::new(),
        routes: None,
    }
}

fn call_all(sources: &Sources) {
    for breaker in sources.registry.breakers() {
        _ = breaker.call(|| Ok::<_, ()>(()));
    }
}

fn outage(start: u64, seconds: u64) -> Outage {
    Outage {
        began: Duration::from_secs(start),
        until: Duration::from_secs(start + seconds),
        opening: Some("the circuit opened because too many calls failed".to_owned()),
        ..Outage::default()
    }
}

#[test]
fn ten_thousand_busy_breakers_with_outages_take_under_50_mb() {
    let clock = ManualClock::new();
    let sources = sources(10_000, &clock);
    call_all(&sources);
    let mut kept = None;
    let bytes = measure(|| {
        let history = kept.insert(History::new(&sources));
        for round in 0..12 {
            call_all(&sources);
            for index in (0..10_000).filter(|_| round >= 9) {
                history.outages.add(&name(index), outage(round * 100, 1));
            }
            clock.advance(Duration::from_secs(1));
            history.record(&sources, clock.now());
        }
    });
    println!("{} bytes, at most {}", bytes.bytes_current, bytes.bytes_max);
    assert!((28 * MB..50 * MB).contains(&bytes.bytes_current));
    assert!(kept.unwrap().outages.0.values().all(|own| own.len() == 2));
}

#[test]
fn breakers_that_are_idle_gone_or_too_many_have_no_series() {
    let clock = ManualClock::new();
    let sources = sources(MAX_SERIES + 1000, &clock);
    let mut history = History::new(&sources);
    let sample = |history: &mut History| {
        clock.advance(Duration::from_secs(1));
        measure(|| history.record(&sources, clock.now())).bytes_current
    };
    assert!(sample(&mut history) < MB);
    call_all(&sources);
    let bytes = sample(&mut history);
    assert!((28 * MB..31 * MB).contains(&bytes), "{bytes}");
    let units = [&history.units[&name(MAX_SERIES)], &history.all];
    let charts = serde_json::json!(units.map(|it| it.chart(ChartRange::Minutes)));
    assert_eq!(charts[0]["points"], serde_json::json!([]));
    assert_eq!(charts[1]["points"][1][0], 11_000.0);
    (1..MAX_SERIES + 1000).for_each(|index| _ = sources.registry.remove(&name(index)));
    assert!(sample(&mut history) < -28 * MB);
}

#[test]
fn flapping_pushes_out_neither_its_own_long_outage_nor_those_of_others() {
    let mut outages = Outages::default();
    outages.add("quiet", outage(0, 1));
    outages.add(&name(0), outage(0, 40));
    (1..100).for_each(|round| outages.add(&name(0), outage(round * 100, 2)));
    assert_eq!(outages.0[&name(0)].len(), KEPT_PER_UNIT);
    for round in 100..112 {
        (0..2000).for_each(|index| outages.add(&name(index), outage(round * 100, 2)));
        outages.prune();
    }

    assert_eq!(outages.0.values().flatten().count(), KEPT_IN_ALL);
    assert_eq!(outages.0["quiet"].len(), 1);
    assert_eq!(outages.0[&name(0)][0].length(), Duration::from_secs(40));
}

#[test]
fn outages_stay_bounded_as_names_come_and_go() {
    let mut outages = Outages::default();
    (0..KEPT_IN_ALL + 500).for_each(|index| outages.add(&name(index), outage(index as u64, 1)));
    outages.prune();
    let kept = [499, 500].map(|index| outages.0.contains_key(&name(index)));
    assert_eq!((kept, outages.0.len()), ([false, true], KEPT_IN_ALL));
}
