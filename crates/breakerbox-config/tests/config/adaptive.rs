//! Adaptive pipelines and bulkheads.

use breakerbox::{Bulkhead, ManualClock, Outcome, Settings};
use breakerbox_config::{Policies, Severity};

use crate::support::*;

fn policies(keys: &str) -> Policies {
    let text = format!("breakerbox.breakers.other: {{}}\nbreakerbox.pipelines.a: {{{keys}}}");
    clean(yaml(&text)).build().unwrap()
}

/// Whether it is adaptive, and the most calls that it allows.
fn bulkhead(policies: &Policies) -> Option<(bool, u32)> {
    let pipeline = policies.pipeline("a").unwrap();
    let describe = |it: &Bulkhead| (it.is_adaptive(), it.max_concurrent());
    pipeline.bulkhead().map(describe)
}

#[test]
fn an_adaptive_pipeline_gets_what_it_is_not_given() {
    let unlimited = Some((true, u32::MAX));
    for (keys, expected_bulkhead, expected_breaker) in [
        ("adaptive: true", unlimited, Some("a")),
        ("adaptive: false", None, None),
        ("adaptive: true, breaker: other", unlimited, Some("other")),
        ("adaptive: true, breaker: off", unlimited, None),
        ("adaptive: true, bulkhead: off", None, Some("a")),
        (
            "adaptive: true, bulkhead.max-concurrent: 3",
            Some((false, 3)),
            Some("a"),
        ),
        ("bulkhead: adaptive", unlimited, None),
        ("bulkhead: {adaptive: true, queue: 5}", unlimited, None),
        (
            "bulkhead: {adaptive: true, max-concurrent: 3}",
            Some((true, 3)),
            None,
        ),
    ] {
        let policies = policies(keys);
        assert_eq!(bulkhead(&policies), expected_bulkhead, "{keys}");
        let pipeline = policies.pipeline("a").unwrap();
        assert_eq!(
            pipeline.breaker().map(|it| it.name()),
            expected_breaker,
            "{keys}"
        );
        let breakers = 1 + usize::from(expected_breaker == Some("a"));
        assert_eq!(policies.registry().len(), breakers, "{keys}");
    }
}

#[test]
fn its_breaker_is_adaptive_unless_declared_and_others_can_share_it() {
    let config = clean(yaml(
        "breakerbox.breakers.declared.preset: hystrix
breakerbox.pipelines: {a.breaker: b, b.adaptive: true, declared.adaptive: true}",
    ));
    let policies = config.build().unwrap();
    let settings = |name| {
        policies
            .pipeline(name)
            .unwrap()
            .breaker()
            .unwrap()
            .settings()
    };
    assert_eq!(settings("a"), Settings::adaptive());
    assert_eq!(settings("declared"), Settings::hystrix());
}

#[test]
fn a_limit_from_another_dialect_is_kept_as_the_ceiling_until_it_is_turned_off() {
    for (keys, expected) in [
        ("adaptive: true", (false, 7)),
        ("bulkhead.adaptive: true", (true, 7)),
        (
            "bulkhead: {adaptive: true, max-concurrent: off}",
            (true, u32::MAX),
        ),
        ("bulkhead: adaptive", (true, u32::MAX)),
    ] {
        let text = format!(
            "resilience4j.bulkhead.instances.a.maxConcurrentCalls: 7\nbreakerbox.pipelines.a: {{{keys}}}"
        );
        let policies = clean(yaml(&text)).build().unwrap();
        assert_eq!(bulkhead(&policies), Some(expected), "{keys}");
    }
}

#[test]
fn pipelines_of_one_name_share_a_limit_that_follows_the_timer() {
    let clock = ManualClock::new();
    let config = clean(yaml("breakerbox.pipelines.a.adaptive: true"));
    let policies = config.build_with_timer(clock.clone()).unwrap();
    let (first, second) = (
        policies.pipeline("a").unwrap(),
        policies.pipeline("a").unwrap(),
    );
    let (first, second) = (first.bulkhead().unwrap(), second.bulkhead().unwrap());
    let blocking = policies.blocking_pipeline("a").unwrap();
    for _ in 0..500 {
        let in_flight = blocking.run(|| {
            clock.advance(ms(10));
            Ok::<_, ()>(second.in_flight())
        });
        assert_eq!(in_flight, Ok(1));
    }
    assert_eq!(second.limit(), None);
    assert_eq!(policies.registry().get("a").snapshot().total_successes, 500);

    // One worker is offered four times what it can do, which only the manual clock shows.
    let mut queue = std::collections::VecDeque::new();
    for _ in 0..300 {
        queue.extend((0..4).filter_map(|_| first.try_acquire().ok()));
        clock.advance(ms(10));
        queue.pop_front().unwrap().record(Outcome::Success);
    }
    assert!(second.limit().is_some_and(|limit| limit < 20), "{second:?}");
}

#[test]
fn mistakes_are_named() {
    for (keys, words) in [
        ("adaptive: maybe", "true"),
        ("bulkhead: adaptve", "write adaptive"),
        ("bulkhead.adaptive: false", "has no max-concurrent"),
        ("bulkhead.max-concurrent: off", "max-concurrent"),
        (
            "bulkhead: {adaptive: true, max-concurrent: 0}",
            "max-concurrent",
        ),
    ] {
        let config = yaml(&format!("breakerbox.pipelines.a: {{{keys}}}"));
        assert_problems(&config, &[(Severity::Error, 1, words)]);
    }
}
