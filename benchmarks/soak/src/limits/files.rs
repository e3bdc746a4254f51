//! The limits on config files. Each file is given to a running gateway, which must reject it, say
//! why, and go on with the one that it has.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{Bench, answer, lines};
use crate::Result;
use crate::gateway::{Gateway, eventually};
use crate::order::{MB, Order};
use crate::verdict::ensure;
use crate::wire;

pub async fn run(bench: &Bench<'_>) -> Result<()> {
    for (limit, text, reason) in oversized() {
        let gateway = &bench.start("")?;
        let probe = async {
            let took = reload(gateway, &bench.config(&text), "rejected").await?;
            eventually(|| async {
                let log = gateway.log()?;
                ensure!(
                    log.contains(reason),
                    "no {reason:?} in the log: {:.600}",
                    log
                );
                Ok(())
            })
            .await?;
            Ok(took)
        };
        bench.probe(gateway, &format!("file: {limit}"), probe).await;
    }
    let gateway = &bench.start("")?;
    bench
        .probe(
            gateway,
            "file: 20,000 routes, applied",
            most_routes(bench, gateway),
        )
        .await;
    Ok(())
}

async fn reload(gateway: &Gateway, config: &str, result: &str) -> Result<Duration> {
    gateway.rewrite(config);
    let began = Instant::now();
    gateway.signal(Signal::HUP)?;
    eventually(|| gateway.has_reloaded(result, 0.0)).await?;
    Ok(began.elapsed())
}

fn routes(prefix: &str, count: usize) -> String {
    lines(count, |n| {
        format!("- {{id: {prefix}{n}, uri: 'no://op', predicates: [Path=/{prefix}/{n}]}}")
    })
}

async fn most_routes(bench: &Bench<'_>, gateway: &Gateway) -> Result<Duration> {
    let lists = format!(
        "{}spring.cloud.gateway.routes:\n{}",
        routes("own", 9_998),
        routes("spring", 10_000)
    );
    let took = reload(gateway, &bench.config(&lists), "applied").await?;
    answer(
        gateway.port,
        wire::head("/spring/9999", Order::default(), ""),
        Some(200),
    )
    .await?;
    Ok(took)
}

/// Each limit, the text that passes it, and a part of the error.
fn oversized() -> Vec<(&'static str, String, &'static str)> {
    let used = |keys: String| format!("breakerbox.breakers.a.window: ${{p0}}\n{keys}");
    let fanned = |last: &str| {
        let keys = lines(20, |n| {
            format!("p{n}: {}", format!("${{p{}}}", n + 1).repeat(10))
        });
        used(format!("{keys}p20: '{last}'"))
    };
    let doubling = lines(40, |n| format!("a{0}: &a{0} [*a{n}, *a{n}]", n + 1));
    let long_keys = lines(10_000, |n| format!("b{n}: {{*long : 1}}"));
    let bases = lines(40, |n| {
        format!("resilience4j.retry.configs.c{}.baseConfig: c{n}", n + 1)
    });
    let route_with = |list: &str, item: &str| {
        format!(
            "- uri: no://op\n  {list}:\n{}",
            format!("  - {item}\n").repeat(101)
        )
    };
    vec![
        (
            "128 MB of patterns",
            lines(1_000, |n| {
                format!("- {{uri: no://op, predicates: ['Header=A,t{n}-\\p{{L}}{{1,16}}']}}")
            }),
            "limit of 128 MB",
        ),
        ("8 MB", "#".repeat(100 * MB), "limit of 8 MB"),
        (
            "250,000 values",
            format!("a: [{}]", "1,".repeat(500_000)),
            "250000 values",
        ),
        (
            "1,000,000 YAML nodes",
            format!("a: [{}]", "1,".repeat(4_000_000)),
            "1000000 YAML nodes",
        ),
        (
            "values by aliases",
            format!("a0: &a0 x\n{doubling}"),
            "aliases expanded",
        ),
        (
            "32 MB by aliases",
            format!("a: &long {}\n{long_keys}", "x".repeat(MB)),
            "aliases expanded",
        ),
        (
            "nesting of keys",
            format!("a: {}", "{a: ".repeat(MB)),
            "limit of 64",
        ),
        (
            "nesting of placeholders",
            used(lines(40, |n| format!("p{n}: ${{p{}}}", n + 1))),
            "deeper than 32",
        ),
        (
            "1 MB from placeholders",
            fanned(&"x".repeat(1_000)),
            "longer than 1 MB",
        ),
        ("64 MB from placeholders", fanned(""), "past 64 MB"),
        (
            "Maven tokens",
            lines(10_000, |n| format!("k{n}: @token@")),
            "quote",
        ),
        (
            "64 profiles",
            format!(
                "spring.profiles.active:\n{}",
                lines(65, |n| format!("- p{n}"))
            ),
            "more than 64",
        ),
        (
            "a profile expression",
            format!(
                "---\nspring.profiles: '{}a{}'",
                "(".repeat(MB),
                ")".repeat(MB)
            ),
            "not a profile expression",
        ),
        (
            "a chain of baseConfig",
            format!("resilience4j.retry.configs.c0.maxAttempts: 2\n{bases}"),
            "more than 32",
        ),
        (
            "10,000 routes in a list",
            routes("own", 9_999),
            "10000 routes",
        ),
        (
            "100 predicates",
            route_with("predicates", "Method=GET"),
            "100 items",
        ),
        (
            "100 filters",
            route_with("filters", "StripPrefix"),
            "100 items",
        ),
        (
            "10,000 origins",
            format!(
                "breakerbox.cors.allowed-origins:\n{}",
                lines(100_000, |n| format!("- http://{n}"))
            ),
            "10000 items",
        ),
        (
            "100 paths with CORS",
            format!(
                "breakerbox.cors:\n{}",
                lines(100_000, |n| format!("  /{n}: {{max-age: 1}}"))
            ),
            "100 paths",
        ),
        (
            "1,000 public paths",
            format!(
                "breakerbox.jwt.public-paths:\n{}",
                lines(100_000, |n| format!("- /{n}"))
            ),
            "1000 items",
        ),
        (
            "5,000 paths to import",
            format!(
                "spring.config.import:\n{}",
                lines(100_000, |n| format!("- optional:{n}.yml"))
            ),
            "5000 paths",
        ),
        (
            "a regular expression",
            "- {uri: 'no://op', predicates: ['Query=a,(x{1000}){1000}']}".into(),
            "size limit",
        ),
        (
            "5,000 problems",
            lines(100_000, |n| format!("breakerbox.k{n}: 1")),
            "only the first 5000",
        ),
    ]
}
