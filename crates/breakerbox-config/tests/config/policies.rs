use breakerbox::internals::report::Figures;
use breakerbox::{Clock, Error, ManualClock, Mode, Observable, RejectedKind, Settings, State};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn one_call_gives_a_pipeline_that_retries_times_out_and_opens() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("application.yml");
    let text = "resilience4j:
  circuitbreaker.instances.a: {slidingWindowSize: 2, recordExceptions: java.io.IOException}
  retry.instances.a: {maxAttempts: 3, waitDuration: 1s}
  timelimiter.instances.a.timeoutDuration: 2s";
    std::fs::write(&path, text).unwrap();
    let policies = breakerbox_config::load(path).unwrap();
    assert_eq!(policies.warnings().len(), 1);

    let start = tokio::time::Instant::now();
    let pipeline = policies.pipeline("a").unwrap();
    for _ in 0..2 {
        let result = pipeline.run(std::future::pending::<Result<(), ()>>).await;
        assert!(matches!(result, Err(Error::TimedOut(_))));
    }
    assert_eq!(start.elapsed(), secs(8 + 2));
    assert_eq!(policies.registry().get("a").state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn every_policy_follows_a_paused_clock_and_names_its_refusals() {
    let text = "breakerbox:
  breakers.a: {consecutive-failures: 1, cooldown: 1h}
  pipelines.a.rate-limiter: {permits: 2, period: 1h}";
    let pipeline = clean(yaml(text)).build().unwrap().pipeline("a").unwrap();
    let call = async || {
        let result = pipeline.run(|| async { Err::<(), _>("down") }).await;
        result.unwrap_err().to_string()
    };
    for _ in 0..2 {
        let seen = [call().await, call().await, call().await];
        assert_eq!(
            seen,
            ["down", r#"circuit open: "a""#, r#"rate limited: "a""#]
        );
        tokio::time::advance(secs(3600)).await;
    }
}

#[test]
fn a_pipeline_that_misses_its_breaker_by_a_slip_is_reported() {
    let with_pipeline = |rest: &str| {
        yaml(&format!(
            "breakerbox.breakers.orders.preset: adaptive\n{rest}"
        ))
    };
    for slip in [
        "breakerbox.pipelines.order.timeout: 1s",
        "breakerbox.pipelines.odrers.timeout: 1s",
        "breakerbox.pipelines.Orders.timeout: 1s",
        "resilience4j.retry.instances.ordes.maxAttempts: 2",
    ] {
        let warning = (
            breakerbox_config::Severity::Warning,
            2,
            "has no breaker; to use \"orders\"",
        );
        assert_problems(&with_pipeline(slip), &[warning]);
    }
    for meant in [
        "orders.timeout: 1s",
        "offers.timeout: 1s",
        "order.breaker: off",
        "order.breaker: orders",
    ] {
        clean(with_pipeline(&format!("breakerbox.pipelines.{meant}")));
    }
}

#[test]
fn the_pause_that_a_failure_may_ask_for_is_a_setting() {
    for (keys, limit) in [
        ("threshold: 0.4", 60),
        ("cooldown: 2s", 0),
        ("cooldown: 2s, max-retry-after: 5m", 300),
        ("max-retry-after: off", 0),
    ] {
        let settings = settings(yaml(&format!("breakerbox.breakers.a: {{{keys}}}")));
        assert_eq!(settings.max_retry_after(), secs(limit), "{keys}");
    }
}

#[test]
fn pipelines_of_one_name_share_their_state_and_the_timer() {
    let clock = ManualClock::new();
    let config = clean(yaml(
        "breakerbox.pipelines:
  limited.rate-limiter: {permits: 1, period: 1h}
  patient.retry: {retries: 2, backoff: 1h}",
    ));
    let policies = config.build_with_timer(clock.clone()).unwrap();
    let call = || {
        policies
            .blocking_pipeline("limited")
            .unwrap()
            .run(|| Ok::<_, ()>(()))
    };
    assert_eq!(call(), Ok(()));
    assert!(
        matches!(call(), Err(Error::Rejected(rejected)) if rejected.kind() == RejectedKind::RateLimited)
    );

    let failed = policies
        .blocking_pipeline("patient")
        .unwrap()
        .run(|| Err::<(), _>("down"));
    assert_eq!(
        (failed, clock.now()),
        (Err(Error::Inner("down")), secs(7_200))
    );
    assert_eq!(call(), Ok(()));
}

#[test]
fn the_registry_has_modes_defaults_and_a_capacity() {
    let config = clean(yaml(
        "breakerbox.registry: {defaults.preset: adaptive, capacity: 2, timed: true}
breakerbox.breakers.a.mode: forced-open",
    ));
    let policies = config.build().unwrap();
    let registry = policies.registry();
    assert_eq!(registry.get("a").mode(), Mode::ForcedOpen);
    assert_eq!(registry.get("b").settings(), Settings::adaptive());
    assert!(registry.get("c").latencies().is_some());
    assert_eq!(registry.len(), 2);
    assert_eq!(policies.pipeline_names().collect::<Vec<_>>(), ["a"]);
}

#[test]
fn files_with_errors_build_nothing() {
    let error = yaml("breakerbox.breakers.a:\n  threshold: 2\n  cooldown: 5\n  window: x")
        .build()
        .unwrap_err();
    assert_eq!(error.problems().len(), 3);
    let text = error.to_string();
    assert_eq!(
        text.lines().map(|line| &line[..17]).collect::<Vec<_>>(),
        ["app.yml:2: error:", "app.yml:4: error:"]
    );
}

#[test]
fn a_pipeline_that_cannot_be_had_says_why() {
    let policies = clean(yaml("breakerbox.pipelines.orders.timeout: 1s"))
        .build()
        .unwrap();
    assert!(
        policies
            .pipeline("order")
            .unwrap_err()
            .to_string()
            .ends_with("or use \"orders\"")
    );
    let blocking = policies.blocking_pipeline("orders").unwrap_err();
    assert!(
        blocking
            .to_string()
            .ends_with("set breakerbox.pipelines.orders.timeout to off")
    );
}

#[test]
fn public_types_cross_threads() {
    fn crosses<T: Send + Sync + Clone + 'static>() {}
    crosses::<breakerbox_config::Policies>();
    crosses::<breakerbox_config::Config>();
    crosses::<breakerbox_config::Loader>();
    crosses::<breakerbox_config::Error>();
}

#[tokio::test(start_paused = true)]
async fn pipelines_of_one_name_share_their_totals_and_listeners() {
    let text = "breakerbox.pipelines.a:
  deadline: 1m
  retry: {retries: 1, backoff: 0s}
  hedge: {delay: 1h}
  timeout: 1s";
    let policies = clean(yaml(text)).build().unwrap();
    let pipeline = policies.pipeline("a").unwrap();
    let (sender, events) = std::sync::mpsc::channel();
    policies.on_event(move |event| sender.send(event.to_string()).unwrap());
    _ = pipeline.run(std::future::pending::<Result<(), ()>>).await;

    let again = policies.pipeline("a").unwrap();
    assert_eq!(again.retry().unwrap().snapshot().failed_with_retry, 1);
    assert_eq!(again.hedge().unwrap().snapshot().backups, 2);
    assert_eq!(again.timeout().unwrap().snapshot().timed_out, 4);
    assert_eq!(again.deadline().unwrap().snapshot().failed, 1);
    let mut exported = Figures::default();
    policies.add_figures(&mut exported);
    let of_kind = |kind| exported.policies.iter().filter(move |it| it.kind == kind);
    assert_eq!(of_kind("timeout").next().unwrap().get("timed_out"), Some(4));
    let budgets = of_kind("budget").map(|it| it.reporter.name());
    assert_eq!(Vec::from_iter(budgets), ["a", "a/hedge"]);
    let first = Vec::from_iter(events.try_iter().take(4));
    let expected = [
        r#""a": timed out after 1s"#,
        r#""a": backing up attempt 1 (timeout)"#,
        r#""a": timed out after 1s"#,
        r#""a": retrying in 0ns after attempt 1 (timeout)"#,
    ];
    assert_eq!(first, expected);
}
