//! Schedules of delays.

use std::time::Duration;

use breakerbox::{Backoff, Jitter};

use crate::support::{ms, secs};

#[test]
fn the_default_doubles_from_200_ms_to_30_s() {
    assert_eq!(Backoff::default().jitter(), Jitter::Full);
    let plain = Backoff::default().with_jitter(Jitter::None);
    assert_eq!(
        [0, 1, 7, 8, u32::MAX].map(|n| plain.delay(n)),
        [200, 400, 25_600, 30_000, 30_000].map(ms)
    );
}

#[test]
fn each_jitter_fills_its_range() {
    let ranges = [
        (Jitter::Full, 0, 1000),
        (Jitter::Equal, 500, 1000),
        (Jitter::Proportional(0.2), 800, 1200),
    ];
    for (jitter, low, high) in ranges {
        let backoff = Backoff::constant(secs(1)).with_jitter(jitter);
        let delays: Vec<_> = (0..2000).map(|n| backoff.delay(n)).collect();
        assert!(
            (ms(low)..ms(low + 30)).contains(delays.iter().min().unwrap()),
            "{jitter:?}"
        );
        assert!(
            (ms(high - 30)..=ms(high)).contains(delays.iter().max().unwrap()),
            "{jitter:?}"
        );
    }
}

#[test]
fn delays_saturate() {
    assert_eq!(Backoff::exponential(secs(1)).delay(u32::MAX), Duration::MAX);
    assert_eq!(Backoff::constant(Duration::MAX).delay(3), Duration::MAX);
    assert_eq!(
        Backoff::exponential(Duration::ZERO).delay(u32::MAX),
        Duration::ZERO
    );
    for odd in [f64::NAN, f64::INFINITY, -1.0] {
        let backoff = Backoff::exponential(secs(1))
            .with_factor(odd)
            .with_max(secs(9));
        assert!(backoff.delay(3) <= secs(9));
    }
}
