//! What an adaptive limit learns from attempts that hold a slot while their target is not ready.

use std::future::Pending;
use std::task::{Context, Poll};

use breakerbox::adapter::{self, Permits, Start, Work};
use breakerbox::{Bulkhead, Judgement, ManualClock, Pipeline};

use crate::support::*;

struct NeverReady;

impl Work for NeverReady {
    type Value = ();
    type Error = ();
    type Future = Pending<Result<(), ()>>;
    type Target = ();

    fn target(&mut self) {}

    fn poll_ready((): &mut (), _: &mut Context<'_>) -> Poll<Result<(), ()>> {
        Poll::Pending
    }

    fn start(&mut self, (): (), _: Start<'_>) -> Self::Future {
        unreachable!("the target is never ready")
    }

    fn settle(&mut self, _: &mut Result<(), ()>, _: &mut Permits) -> Judgement {
        unreachable!("no attempt starts")
    }
}

#[test]
fn a_call_that_never_started_is_no_success_and_lifts_no_limit() {
    let clock = ManualClock::new();
    let bulkhead = Bulkhead::adaptive_builder()
        .clock(clock.clone())
        .build()
        .unwrap();
    let pipeline = Pipeline::builder()
        .bulkhead(bulkhead.clone())
        .build()
        .unwrap();
    let start = |_| {
        let mut call = Box::pin(adapter::run(&pipeline, None, NeverReady));
        assert!(poll(call.as_mut()).is_pending());
        call
    };
    let mut calls = Vec::from_iter((0..150).map(start));
    clock.advance(ms(61_000));
    assert_eq!(bulkhead.limit(), Some(151));

    calls.pop();
    assert_eq!((bulkhead.in_flight(), bulkhead.limit()), (149, Some(151)));
}
