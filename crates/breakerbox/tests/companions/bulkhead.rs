use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::thread;

use breakerbox::{Bulkhead, ManualClock, RejectedKind};

use crate::support::{Woken, drive, ms, poll};

#[test]
fn the_queue_is_bounded_and_fair() {
    let (clock, bulkhead) = (
        ManualClock::new(),
        Bulkhead::builder(1).queue(2).build().unwrap(),
    );
    let running = bulkhead.try_acquire().unwrap();
    let [mut first, mut second, mut third] =
        [(); 3].map(|()| Box::pin(bulkhead.acquire_async(&clock)));
    assert!(poll(first.as_mut()).is_pending() && poll(second.as_mut()).is_pending());
    assert!(
        matches!(poll(third.as_mut()), Poll::Ready(Err(e)) if e.kind() == RejectedKind::BulkheadFull)
    );

    drop(running);
    assert!(
        bulkhead.try_acquire().is_err(),
        "a newcomer jumped the queue"
    );
    assert!(poll(second.as_mut()).is_pending());
    assert!(poll(first.as_mut()).is_ready());
    assert!(poll(second.as_mut()).is_ready());
    assert_eq!((bulkhead.available(), bulkhead.waiting()), (1, 0));
}

#[test]
fn a_waiter_that_gives_up_passes_on_even_a_slot_that_it_was_just_handed() {
    let (clock, bulkhead) = (
        ManualClock::new(),
        Bulkhead::builder(1).queue(3).build().unwrap(),
    );
    let running = bulkhead.try_acquire().unwrap();
    let [mut early, mut handed, mut patient] =
        [(); 3].map(|()| Box::pin(bulkhead.acquire_async(&clock)));
    let woken = Arc::new(Woken::default());
    assert!(poll(early.as_mut()).is_pending() && poll(handed.as_mut()).is_pending());
    assert!(
        patient
            .as_mut()
            .poll(&mut Context::from_waker(&Waker::from(woken.clone())))
            .is_pending()
    );
    drop(early);
    drop(running);
    assert!(!woken.0.load(Relaxed));
    drop(handed);
    assert!(woken.0.load(Relaxed) && poll(patient.as_mut()).is_ready());
    assert_eq!(bulkhead.available(), 1);
}

#[test]
fn a_wait_ends_at_its_limit() {
    let (clock, bulkhead) = (
        ManualClock::new(),
        Bulkhead::builder(1)
            .queue(1)
            .max_wait(ms(3))
            .build()
            .unwrap(),
    );
    let running = bulkhead.acquire().unwrap();
    assert!(matches!(
        drive(&clock, bulkhead.acquire_async(&clock)),
        (Err(_), 3)
    ));
    assert!(bulkhead.acquire().is_err());
    drop(running);
    assert_eq!((bulkhead.available(), bulkhead.waiting()), (1, 0));
}

#[test]
fn threads_never_exceed_the_limit_or_lose_a_slot() {
    let (bulkhead, inside) = (
        Bulkhead::builder(2).queue(8).build().unwrap(),
        AtomicU32::new(0),
    );
    let work = || {
        for _ in 0..300 {
            let _permit = bulkhead.acquire().unwrap();
            assert!(inside.fetch_add(1, Relaxed) < 2);
            thread::yield_now();
            inside.fetch_sub(1, Relaxed);
        }
    };
    thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(bulkhead.available(), 2);
}

#[test]
fn invalid_settings_are_named() {
    assert_eq!(Bulkhead::new(0).unwrap_err().setting(), "max_concurrent");
    assert_eq!(
        Bulkhead::builder(1)
            .max_wait(ms(1))
            .build()
            .unwrap_err()
            .setting(),
        "queue"
    );
}
