use std::cell::Cell;
use std::task::Waker;
use std::time::Duration;

use breakerbox::{Clock, ManualClock, Timer};

use super::*;

#[test]
fn a_moving_deadline_passes_on_time_and_sets_few_sleeps() {
    let (clock, sleeps) = (ManualClock::new(), Cell::new(0));
    let (mut timer, start) = (ResettableTimer::default(), clock.now());
    // Each row has the time, the deadline, whether the deadline has passed, and the sleeps so far.
    for (now, deadline, has_passed, sleeps_so_far) in [
        (0, 10, false, 1),
        (5, 15, false, 1),
        (10, 15, false, 2),
        (11, 12, false, 3),
        (12, 12, true, 3),
        (13, 20, false, 4),
        (30, 25, true, 5),
    ] {
        let at = |seconds| start + Duration::from_secs(seconds);
        clock.advance(at(now) - clock.now());
        let sleep_until = |end| {
            sleeps.update(|count| count + 1);
            clock.sleep_until(end)
        };
        let cx = &mut Context::from_waker(Waker::noop());
        let polled = timer.poll(cx, at(deadline), sleep_until);
        assert_eq!(
            (polled.is_ready(), sleeps.get()),
            (has_passed, sleeps_so_far),
            "at {now}"
        );
    }
}
