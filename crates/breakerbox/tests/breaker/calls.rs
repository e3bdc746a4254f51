//! The forms of a call, its errors, and timed breakers.

use std::error::Error as StdError;
use std::future::{Ready, ready};
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

use breakerbox::{
    Breaker, Error, ManualClock, Mode, Outcome, OwnedPermit, Permit, Registry, Rejected,
    RejectedKind, State,
};

use crate::support::{Rig, fragile, ms, poll, secs};

#[test]
fn the_types_cross_threads() {
    fn shareable<T: Send + Sync + Unpin>() {}
    shareable::<(
        Breaker,
        Registry,
        Permit<'_>,
        OwnedPermit,
        Rejected,
        Error<String>,
    )>();
}

#[test]
fn a_rejection_does_not_make_the_call_and_says_when_to_return() {
    let rig = Rig::new(fragile());
    rig.fail(1);
    rig.clock.advance(secs(2));
    let Err(Error::Rejected(rejected)) = rig.breaker.call(|| -> Result<(), ()> { unreachable!() })
    else {
        panic!("the call was admitted");
    };
    assert_eq!(
        (rejected.kind(), rejected.retry_after()),
        (RejectedKind::CircuitOpen, Some(secs(3)))
    );
    assert_eq!(rejected.to_string(), r#"circuit open: "orders""#);
    let states = [State::Closed, State::Open, State::HalfOpen];
    assert_eq!(
        states.map(|state| state.to_string()),
        ["closed", "open", "half-open"]
    );
}

#[test]
fn results_need_no_bounds_and_may_borrow() {
    struct Opaque<'a>(&'a str, Rc<()>);
    let text = String::from("mine");
    let result = Breaker::new().call(|| Ok::<_, Opaque<'_>>(Opaque(&text, Rc::new(()))));
    assert!(matches!(result, Ok(Opaque("mine", shared)) if Rc::strong_count(&shared) == 1));
}

#[test]
fn errors_merge_into_boxed_errors() {
    let breaker = Breaker::new();
    let failing = || Err::<(), Box<dyn StdError + Send + Sync>>("refused".into());
    assert_eq!(
        breaker
            .call(failing)
            .map_err(Error::merge)
            .unwrap_err()
            .to_string(),
        "refused"
    );
    breaker.set_mode(Mode::ForcedOpen);
    assert!(
        breaker
            .call(failing)
            .map_err(Error::merge)
            .unwrap_err()
            .is::<Rejected>()
    );
    let plain: Box<dyn StdError> = Error::Inner(std::io::Error::other("refused")).into();
    assert_eq!(plain.to_string(), "refused");
}

#[test]
fn an_async_call_acquires_on_its_first_poll() {
    struct Request;
    impl IntoFuture for Request {
        type Output = Result<u32, ()>;
        type IntoFuture = Ready<Self::Output>;
        fn into_future(self) -> Self::IntoFuture {
            ready(Ok(7))
        }
    }
    let breaker = Breaker::new();
    breaker.set_mode(Mode::ForcedOpen);
    let call = pin!(breaker.call_async(Request));
    drop(breaker.call_async(Request));
    breaker.reset();
    assert_eq!(poll(call), Poll::Ready(Ok(7)));
    let seen = breaker.snapshot();
    assert_eq!(
        (
            seen.total_successes,
            seen.total_rejected,
            seen.total_ignored
        ),
        (1, 0, 0)
    );
}

#[tokio::test]
async fn an_async_call_can_be_spawned_even_if_its_error_is_not_send() {
    let breaker = Breaker::new();
    let task = tokio::spawn(async move {
        let call = async {
            tokio::task::yield_now().await;
            Err::<(), Box<dyn StdError>>("not found".into())
        };
        let failed = breaker
            .call_async_with(call, |_| Outcome::Success)
            .await
            .is_err();
        (failed, breaker.successes())
    });
    assert_eq!(task.await.unwrap(), (true, 1));
}

#[test]
fn only_a_timed_breaker_keeps_durations_and_concurrency() {
    assert_eq!(
        (
            Breaker::new().snapshot().timings,
            Breaker::new().latencies()
        ),
        (None, None)
    );

    let clock = ManualClock::new();
    let breaker = Breaker::builder()
        .clock(clock.clone())
        .timed(true)
        .build()
        .unwrap();
    let [good, bad, mut stream, ignored] = [(); 4].map(|()| breaker.try_acquire().unwrap());
    assert_eq!(breaker.snapshot().timings.unwrap().in_flight, 4);
    clock.advance(ms(10));
    good.record(Outcome::Success);
    stream.confirm();
    clock.advance(ms(90));
    ignored.record(Outcome::Ignore);
    clock.advance(ms(900));
    bad.record(Outcome::Failure);
    stream.record(Outcome::Failure);

    let timings = breaker.snapshot().timings.unwrap();
    assert_eq!(timings.in_flight, 0);
    assert_eq!(
        [
            timings.success_time,
            timings.ignored_time,
            timings.failure_time
        ],
        [20, 100, 1000].map(ms)
    );
    let latencies = breaker.latencies().unwrap();
    assert_eq!(latencies.count(), 3);
    assert!(latencies.quantile(0.5).unwrap().abs_diff(ms(10)) < ms(1));
    assert!(latencies.quantile(1.0).unwrap().abs_diff(secs(1)) < ms(63));
    assert_eq!(latencies.since(&latencies).quantile(0.5), None);
}
