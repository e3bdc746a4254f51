//! What one attempt means by itself.

use std::time::Duration;

use breakerbox::RetryDecision::{After, Retry, Stop};
use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::Blame::{Caller, Connection, Deadline, Nobody, Server};
use breakerbox_tower::internals::{AttemptFault, HttpAttempt, ResponseHead};
use http::{HeaderMap, StatusCode};

#[test]
fn each_ending_has_its_blame_and_may_or_may_not_be_repeated() {
    const GRPC: (&str, &str) = ("content-type", "application/grpc");
    let pause = After(Duration::from_secs(7));
    // The blame is for a plain attempt, one that its client held up, and one past its deadline.
    for (ending, headers, blames, retry) in [
        (Ok(200), &[][..], [Nobody; 3], Stop),
        (Ok(404), &[], [Nobody; 3], Stop),
        (Ok(429), &[("retry-after", "7")], [Nobody; 3], pause),
        (Ok(500), &[], [Server, Caller, Deadline], Retry),
        (
            Ok(503),
            &[("retry-after", "7")],
            [Server, Caller, Deadline],
            pause,
        ),
        (Ok(501), &[], [Caller; 3], Stop),
        (Ok(505), &[], [Caller; 3], Stop),
        (Ok(508), &[], [Server, Caller, Deadline], Stop),
        (Ok(200), &[GRPC, ("grpc-status", "5")], [Nobody; 3], Stop),
        (
            Ok(200),
            &[GRPC, ("grpc-status", "4")],
            [Server, Caller, Deadline],
            Retry,
        ),
        (Ok(200), &[GRPC], [Server, Caller, Deadline], Retry),
        (
            Err(AttemptFault::Transport),
            &[],
            [Server, Caller, Deadline],
            Retry,
        ),
        (Err(AttemptFault::Unreachable), &[], [Connection; 3], Retry),
        (Err(AttemptFault::Local), &[], [Caller; 3], Stop),
    ] {
        let headers = HeaderMap::from_iter(
            headers
                .iter()
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())),
        );
        let plain = HttpAttempt::new(
            ending.map(|it| ResponseHead::new(StatusCode::from_u16(it).unwrap(), &headers)),
        );
        let attempts = [
            plain,
            HttpAttempt {
                is_held_up: true,
                ..plain
            },
            HttpAttempt {
                is_past_deadline: true,
                ..plain
            },
        ];
        let verdicts = attempts.map(|it| it.judge(&HttpClassifier::new()));
        assert_eq!(verdicts.map(|it| it.blame), blames, "{plain:?}");
        assert_eq!(verdicts[0].for_repeats.retry, retry, "{plain:?}");
    }
}

#[test]
fn an_unsupported_request_is_a_failure_if_its_status_is_listed() {
    let (status, headers) = (StatusCode::NOT_IMPLEMENTED, HeaderMap::new());
    let listed = HttpClassifier::new().with_failure_statuses([status]);
    assert_eq!(
        HttpAttempt::new(Ok(ResponseHead::new(status, &headers)))
            .judge(&listed)
            .blame,
        Server
    );
}
