use std::time::Duration;

use breakerbox::{
    Bulkhead, Hedge, ManualClock, Pipeline, PipelineBuilder, Rate, RateLimiter, Registry, Retry,
    RetryBudget, State,
};

use crate::metrics::{assert_lines, assert_promtool_accepts};
use crate::support::{AWKWARD_NAMES, Site};

const HOUR: Duration = Duration::from_secs(3600);

fn everything(clock: &ManualClock) -> PipelineBuilder {
    let retry = Retry::builder().retries(1).backoff(Duration::ZERO);
    let limiter = RateLimiter::builder(Rate::new(5, HOUR)).clock(clock.clone());
    Pipeline::builder()
        .deadline(2 * HOUR)
        .retry(
            retry
                .budget(RetryBudget::new(7, 0.1).unwrap())
                .build()
                .unwrap(),
        )
        .hedge(Hedge::new(HOUR))
        .rate_limiter(limiter.build().unwrap())
        .bulkhead(Bulkhead::new(3).unwrap())
        .timeout(HOUR)
        .timer(clock.clone())
}

/// One call that succeeds, one whose four attempts fail, and one over the rate limit.
async fn exercise(pipeline: &Pipeline) {
    for result in [Ok(()), Err(()), Ok(())] {
        _ = pipeline.run(|| async { result }).await;
    }
}

#[tokio::test]
async fn each_policy_has_resilience4js_names_and_our_own() {
    let pipeline = everything(&ManualClock::new()).name("db").adaptive();
    let pipeline = pipeline.build().unwrap();
    let site = Site::start_with(Registry::builder(), |it| it.watch(pipeline.clone())).await;
    exercise(&pipeline).await;
    let _held = pipeline.bulkhead().unwrap().try_acquire();

    let scrape = site.get("/metrics").await.text;
    let theirs = [
        r#"retry_calls_total{kind="successful_without_retry",name="db"} 1"#,
        r#"retry_calls_total{kind="successful_with_retry",name="db"} 0"#,
        r#"retry_calls_total{kind="failed_without_retry",name="db"} 1"#,
        r#"retry_calls_total{kind="failed_with_retry",name="db"} 1"#,
        r#"bulkhead_available_concurrent_calls{name="db"} 2"#,
        r#"bulkhead_max_allowed_concurrent_calls{name="db"} 3"#,
        r#"ratelimiter_available_permissions{name="db"} 0"#,
        r#"ratelimiter_waiting_threads{name="db"} 0"#,
        r#"timelimiter_calls_total{kind="successful",name="db"} 1"#,
        r#"timelimiter_calls_total{kind="failed",name="db"} 4"#,
        r#"timelimiter_calls_total{kind="timeout",name="db"} 0"#,
        r#"circuitbreaker_calls_seconds_count{kind="failed",name="db"} 4"#,
    ];
    assert_lines(&scrape, "resilience4j_", &theirs);
    let ours = [
        r#"retry_retries_total{name="db"} 1"#,
        r#"retry_gave_up_total{name="db"} 1"#,
        r#"hedge_calls_total{name="db"} 4"#,
        r#"hedge_backups_total{name="db"} 2"#,
        r#"hedge_backups_won_total{name="db"} 0"#,
        r#"budget_attempts_total{kind="permitted",name="db"} 1"#,
        r#"budget_attempts_total{kind="rejected",name="db"} 0"#,
        r#"budget_available_tokens{name="db"} 6"#,
        r#"budget_max_tokens{name="db"} 7"#,
        r#"budget_available_tokens{name="db/hedge"} 98"#,
        r#"ratelimiter_calls_total{kind="permitted",name="db"} 5"#,
        r#"ratelimiter_calls_total{kind="rejected",name="db"} 1"#,
        r#"bulkhead_calls_total{kind="permitted",name="db"} 6"#,
        r#"bulkhead_in_flight_calls{name="db"} 1"#,
        r#"bulkhead_waiting_calls{name="db"} 0"#,
        r#"deadline_calls_total{kind="failed",name="db"} 2"#,
    ];
    assert_lines(&scrape, "breakerbox_", &ours);
}

#[tokio::test]
async fn one_name_is_one_series_and_nothing_counts_twice() {
    let shared = Pipeline::builder()
        .name("db")
        .bulkhead(Bulkhead::new(3).unwrap());
    let [one, other] = [shared.clone(), shared].map(|it| it.build_blocking().unwrap());
    let apart = Bulkhead::builder(10).name("db").build().unwrap();
    let site = Site::start_with(Registry::builder(), |admin| {
        let admin = admin.watch(one.clone()).watch(one.clone());
        let admin = admin.watch(other.clone()).watch(apart.clone());
        admin.watch(Bulkhead::adaptive())
    });
    let site = site.await;
    _ = [one, other].map(|it| it.run(|| Ok::<_, ()>(())));
    _ = apart.try_acquire();

    let scrape = site.get("/metrics").await.text;
    let lines = [
        r#"breakerbox_bulkhead_calls_total{kind="permitted",name="db"} 3"#,
        r#"resilience4j_bulkhead_max_allowed_concurrent_calls{name="db"} 13"#,
        r#"breakerbox_bulkhead_in_flight_calls{name=""} 0"#,
    ];
    assert_lines(&scrape, "", &lines);
    // The adaptive one has no limit to show.
    assert_eq!(scrape.matches("concurrent_calls{").count(), 2, "{scrape}");
}

#[tokio::test]
async fn a_breaker_is_not_hidden_by_another_of_its_name() {
    let keyed = |registry| Pipeline::builder().build_keyed_blocking(registry).unwrap();
    let timed = || Registry::builder().clock(ManualClock::new()).timed(true);
    let [reads, writes] = [timed(), timed()].map(|it| keyed(it.build().unwrap()));
    let site = Site::start_with(Registry::builder(), |admin| {
        (admin.watch(reads.clone()).watch(writes.clone())).watch(writes.clone())
    });
    let site = site.await;
    for (name, good, bad) in [("a", &reads, &writes), ("b", &writes, &reads)] {
        _ = good.get(name).run(|| Ok::<_, ()>(()));
        _ = bad.get(name).run(|| Ok::<_, ()>(()));
        while !matches!(
            bad.get(name).run(|| Err::<(), _>(())),
            Err(breakerbox::Error::Rejected(_))
        ) {}
        let lines = [
            format!(r#"state{{name="{name}",state="open"}} 1"#),
            format!(r#"state{{name="{name}",state="closed"}} 0"#),
            format!(r#"calls_seconds_count{{kind="successful",name="{name}"}} 2"#),
            format!(r#"calls_seconds_sum{{kind="successful",name="{name}"}} 0"#),
            format!(r#"not_permitted_calls_total{{kind="not_permitted",name="{name}"}} 1"#),
        ];
        let (scrape, lines) = (
            site.get("/metrics").await.text,
            lines.each_ref().map(|it| &**it),
        );
        assert_lines(&scrape, "resilience4j_circuitbreaker_", &lines);
    }
}

#[tokio::test]
async fn a_keyed_pipeline_has_the_series_of_the_keys_that_are_kept() {
    let registry = Registry::builder().capacity(3).build().unwrap();
    let hosts = everything(&ManualClock::new())
        .build_keyed(registry)
        .unwrap();
    let site = Site::start_with(Registry::builder(), |admin| admin.watch(hosts.clone())).await;
    let mut sizes = Vec::new();
    for host in 0..20 {
        exercise(&hosts.get(&format!("host{host}"))).await;
        let scrape = site.get("/metrics").await.text;
        let line = format!(r#"breakerbox_retry_retries_total{{name="host{host}"}} 1"#);
        assert_lines(&scrape, "", &[&line]);
        sizes.push(scrape.lines().count());
    }
    assert!(sizes[1] < sizes[2] && sizes[2..].iter().all(|size| *size == sizes[2]));
}

#[tokio::test]
async fn a_card_shows_its_pipelines_limit_and_refusals() {
    let registry = Registry::new();
    let builder = Pipeline::builder().bulkhead(Bulkhead::new(1).unwrap());
    let one = builder.clone().breaker(registry.get("a")).build_blocking();
    let (one, keyed) = (
        one.unwrap(),
        builder.build_keyed_blocking(registry).unwrap(),
    );
    let site = Site::start_with(Registry::builder(), |admin| {
        (admin.watch(one.clone()).watch(one.clone())).watch(keyed.clone())
    });
    let site = site.await;
    for (name, pipeline) in [("a", one), ("b", keyed.get("b"))] {
        let _held = pipeline.bulkhead().unwrap().try_acquire();
        assert!(pipeline.run(|| Ok::<_, ()>(())).is_err());
        let card = &site.status(&format!("filter={name}")).await["routes"][0];
        assert_eq!(card["parts"][0]["text"], "1 in flight, of at most 1.");
        assert_eq!(card["reasons"][0]["reason"], "bulkhead");
        assert_eq!(card["total"]["refused"], 1);
        // The key's breaker is in another registry, and takes no orders here.
        assert_eq!(card["parts"][1]["breaker"].is_null(), name == "b");
    }
}

#[tokio::test]
async fn pipelines_of_one_name_list_each_shared_breaker_and_bulkhead_once() {
    let [first, second] = [Registry::new().get("a"), Registry::new().get("a")];
    let builder = Pipeline::builder().bulkhead(Bulkhead::new(1).unwrap());
    let [a, b, c] = [first.clone(), second, first]
        .map(|it| builder.clone().breaker(it).build_blocking().unwrap());
    let site = Site::start_with(Registry::builder(), |admin| {
        admin.watch(a).watch(b).watch(c)
    })
    .await;
    let status = site.status("").await;
    let parts = status["routes"][0]["parts"].as_array().unwrap();
    let kinds = Vec::from_iter(parts.iter().map(|part| part["kind"].as_str().unwrap()));
    assert_eq!(kinds, ["circuit", "circuit", "limit"]);
}

#[tokio::test]
async fn a_pipeline_counts_each_call_once_as_its_caller_saw_it() {
    let mut site = Site::start().await;
    let retry = Retry::builder().clock(ManualClock::new()).build().unwrap();
    let limiter = RateLimiter::builder(Rate::new(6, HOUR)).build().unwrap();
    let pipeline = Pipeline::builder()
        .name("orders")
        .retry(retry)
        .rate_limiter(limiter);
    let pipeline = pipeline
        .breaker(site.registry.get("db"))
        .build_blocking()
        .unwrap();
    let admin = breakerbox_admin::Admin::builder(site.registry.clone());
    site.admin = admin.watch(pipeline.clone()).build().unwrap();

    // Each first attempt fails, so the six permits serve three calls.
    let mut results = [Err(()), Ok(())].into_iter().cycle();
    let served = (0..15).filter(|_| pipeline.run(|| results.next().unwrap()).is_ok());
    assert_eq!(served.count(), 3);
    site.pass(1).await;
    let status = site.status("").await;
    let expected = serde_json::json!({"served": 3, "failed": 0, "refused": 12, "retries": 3, "fallbacks": 0, "failedFallbacks": 0});
    assert_eq!([&status["total"], &status["recent"]], [&expected; 2]);
    assert_eq!(status["headline"], "1 pipeline rate limited");
    assert_eq!(status["routes"].as_array().unwrap().len(), 1);
    assert_eq!(status["outages"][0]["cost"], "0 failed, 12 refused (80%)");
}

#[tokio::test]
#[ignore = "needs promtool; .ci/dashboard runs it"]
async fn promtool_accepts_every_policy() {
    let hosts = everything(&ManualClock::new()).build_keyed(Registry::new());
    let hosts = hosts.unwrap();
    let site = Site::start_with(Registry::builder(), |admin| admin.watch(hosts.clone())).await;
    for name in AWKWARD_NAMES {
        exercise(&hosts.get(name)).await;
    }
    assert_promtool_accepts(&site.get("/metrics").await.text);
}

#[cfg(feature = "metrics")]
mod facade {
    use std::collections::BTreeSet;

    use breakerbox::Mode;
    use breakerbox_admin::MetricsPublisher;
    use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

    use super::*;

    fn publish(publisher: &mut MetricsPublisher, recorder: &PrometheusRecorder) -> String {
        ::metrics::with_local_recorder(recorder, || publisher.publish());
        recorder.handle().render()
    }

    fn samples(scrape: &str) -> BTreeSet<&str> {
        let is_sample = |line: &&str| !line.is_empty() && !line.starts_with('#');
        scrape.lines().filter(is_sample).collect()
    }

    #[tokio::test]
    async fn it_gets_the_figures_of_a_scrape_even_if_its_recorder_comes_late() {
        let clock = ManualClock::new();
        let registry = Registry::builder().timed(true).clock(clock.clone());
        let hosts = everything(&clock).build_keyed(registry.build().unwrap());
        let hosts = hosts.unwrap();
        let site = Site::start_with(Registry::builder(), |it| it.watch(hosts.clone())).await;
        let mut publisher = MetricsPublisher::new(Registry::new()).watch(hosts.clone());
        exercise(&hosts.get("a")).await;
        publisher.publish();
        exercise(&hosts.get("b")).await;

        let published = publish(&mut publisher, &PrometheusBuilder::new().build_recorder());
        let scrape = site.get("/metrics").await.text;
        assert!(samples(&scrape).len() > 80);
        assert_eq!(samples(&published), samples(&scrape));
    }

    #[test]
    fn a_key_that_is_gone_shows_no_state_and_counts_on_when_it_is_back() {
        let (registry, recorder) = (Registry::new(), PrometheusBuilder::new().build_recorder());
        let hosts = Pipeline::builder().bulkhead(Bulkhead::new(2).unwrap());
        let hosts = hosts.build_keyed_blocking(registry.clone()).unwrap();
        let mut publisher = MetricsPublisher::new(registry.clone()).watch(hosts.clone());
        let call = || _ = hosts.get("a").run(|| Ok::<_, ()>(()));
        (0..3).for_each(|_| call());
        registry.get("a").set_mode(Mode::ForcedOpen);
        let state = r#"resilience4j_circuitbreaker_state{name="a",state="forced_open"} "#;
        assert_lines(&publish(&mut publisher, &recorder), state, &["1"]);

        registry.remove("a");
        let scrape = publish(&mut publisher, &recorder);
        assert_lines(&scrape, state, &["0"]);
        assert_lines(
            &scrape,
            "breakerbox_bulkhead_",
            &[r#"in_flight_calls{name="a"} NaN"#],
        );

        (0..5).for_each(|_| call());
        publish(&mut publisher, &recorder);
        // This time it is back before it is missed.
        registry.remove("a");
        call();
        let lines = [
            r#"calls_total{kind="permitted",name="a"} 9"#,
            r#"in_flight_calls{name="a"} 0"#,
        ];
        assert_lines(
            &publish(&mut publisher, &recorder),
            "breakerbox_bulkhead_",
            &lines,
        );
    }
}

#[tokio::test]
async fn the_dashboard_shows_the_settings_of_the_policies_beside_a_breaker() {
    let breaker = breakerbox::Breaker::builder().name("db").build().unwrap();
    let pipeline = everything(&ManualClock::new())
        .breaker(breaker)
        .build()
        .unwrap();
    let site = Site::start_with(Registry::builder(), |it| it.watch(pipeline)).await;
    let data = site.get("/status?cards=1&breaker=db").await.text;
    for setting in [
        r#"["Rate limiter","permits 5; period 3600 s; burst 5; max wait 0 ms"]"#,
        "budget (tokens 7; per success 0.1); max retry after 30 s",
        r#"["Timeout","3600 s"]"#,
    ] {
        assert!(data.contains(setting), "{data}");
    }
}

#[tokio::test]
async fn the_breaker_of_a_watched_pipeline_is_listed_controlled_and_heard() {
    let pipeline = Pipeline::builder().name("db").adaptive().build().unwrap();
    let unnamed = Pipeline::builder().adaptive().build().unwrap();
    let keyed = Pipeline::builder().build_keyed(Registry::new()).unwrap();
    keyed.get("a key of another registry");
    let site = Site::start_with(Registry::builder(), |admin| {
        let admin = admin.watch(pipeline.clone()).watch(pipeline.clone());
        admin.watch(unnamed).watch(keyed)
    })
    .await;
    let listed = site.get("/actuator/circuitbreakers").await.json();
    assert_eq!(listed["circuitBreakers"]["db"]["state"], "CLOSED");
    assert_eq!(site.registry.len(), 1);

    let (own, heard) = std::sync::mpsc::channel();
    let of_registry = own.clone();
    (pipeline.breaker().unwrap()).subscribe(move |t| own.send(t.to).unwrap());
    (site.registry).subscribe(move |t| of_registry.send(t.to).unwrap());
    assert_eq!(site.update("db", "FORCE_OPEN").await.status, 200);
    assert!(pipeline.run(|| async { Ok::<_, ()>(()) }).await.is_err());
    assert_eq!(Vec::from_iter(heard.try_iter()), [State::Open; 2]);
    let events = site.get("/actuator/circuitbreakerevents/db").await.json();
    assert_eq!(events["circuitBreakerEvents"].as_array().unwrap().len(), 1);
}
