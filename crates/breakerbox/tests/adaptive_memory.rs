//! What a healthy call through the adaptive limit allocates, seen by a counting allocator.
#![cfg(not(breakerbox_loom))]

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use allocation_counter::measure;
use breakerbox::{Bulkhead, ManualClock, Outcome, Pipeline};

const CALLS: u32 = 5_000;

#[test]
fn the_bulkhead_allocates_nothing() {
    let clock = ManualClock::new();
    let manual = Bulkhead::adaptive_builder().clock(clock.clone());
    for bulkhead in [Bulkhead::adaptive(), manual.build().unwrap()] {
        let allocated = measure(|| {
            for _ in 0..CALLS {
                let permits = [(); 2].map(|()| bulkhead.try_acquire().unwrap());
                clock.advance(Duration::from_millis(10));
                let [recorded, _dropped] = permits;
                recorded.record(Outcome::Success);
            }
        });
        assert_eq!(allocated.count_total, 0);
    }
}

#[test]
fn an_adaptive_pipeline_allocates_nothing() {
    let clock = ManualClock::new();
    let builder = Pipeline::builder().adaptive().timer(clock.clone());
    let blocking = builder.clone().build_blocking().unwrap();
    let pipeline = builder.build().unwrap();
    let work = || {
        clock.advance(Duration::from_millis(10));
        Ok::<_, ()>(())
    };
    let allocated = measure(|| {
        for _ in 0..CALLS {
            assert_eq!(blocking.run(work), Ok(()));
            let call = pin!(pipeline.run(|| async { work() }));
            let polled = call.poll(&mut Context::from_waker(Waker::noop()));
            assert_eq!(polled, Poll::Ready(Ok(())));
        }
    });
    assert_eq!(allocated.count_total, 0);
}
