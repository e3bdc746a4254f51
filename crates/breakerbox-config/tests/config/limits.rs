use breakerbox_config::Config;
use breakerbox_gateway::GatewayConfig;

use crate::support::*;

#[track_caller]
fn assert_refused(config: Config, part: &str) {
    let found = config
        .problems
        .iter()
        .any(|problem| problem.is_error() && problem.message.contains(part));
    assert!(found, "no {part:?} in {:#?}", config.problems.first());
}

#[test]
fn size() {
    assert_refused(yaml(&"#".repeat((8 << 20) + 1)), "limit of 8 MB");
    assert_refused(properties(&"a\n".repeat(250_001)), "250000 values");
}

#[test]
fn nesting() {
    let dotted = |depth: usize| format!("{}a: 1", "a.".repeat(depth - 1));
    clean(yaml(&dotted(64)));
    for text in [
        dotted(65),
        "[".repeat(100_000),
        "- ".repeat(100_000),
        "{a: ".repeat(100_000),
    ] {
        assert_refused(yaml(&text), "limit of 64");
    }
    assert_refused(properties(&dotted(100_000)), "limit of 64");
    let chain = lines(100, |n| format!("a{}: &a{} [*a{n}]", n + 1, n + 1));
    assert_refused(yaml(&format!("a0: &a0 x\n{chain}")), "limit of 64");
}

#[test]
fn alias_expansion() {
    let doubling = lines(40, |n| format!("a{}: &a{} [*a{n}, *a{n}]", n + 1, n + 1));
    assert_refused(yaml(&format!("a0: &a0 x\n{doubling}")), "aliases expanded");
    let long_keys = lines(10_000, |n| format!("b{n}: {{*long : 1}}"));
    assert_refused(
        yaml(&format!("a: &long {}\n{long_keys}", "x".repeat(1 << 20))),
        "aliases expanded",
    );
}

#[test]
fn placeholder_expansion() {
    let used = |keys: String| properties(&format!("breakerbox.breakers.a.window=${{p0}}\n{keys}"));
    assert_refused(
        used(lines(40, |n| format!("p{n}=${{p{}}}", n + 1))),
        "deeper than 32",
    );
    let fanned = |last: &str| {
        lines(20, |n| {
            format!("p{n}={}", format!("${{p{}}}", n + 1).repeat(10))
        }) + "p20="
            + last
    };
    assert_refused(used(fanned(&"x".repeat(1_000))), "longer than 1 MB");
    assert_refused(used(fanned("")), "past 64 MB");
}

#[test]
fn profiles_and_bases() {
    assert_refused(
        yaml(&format!(
            "spring.profiles.active:\n{}",
            lines(65, |n| format!("- p{n}"))
        )),
        "more than 64",
    );
    assert_refused(
        yaml(&format!("spring.profiles: '{}a'", "(".repeat(100_000))),
        "not a profile expression",
    );
    let chain = lines(40, |n| {
        format!("resilience4j.retry.configs.c{}.baseConfig=c{n}", n + 1)
    });
    assert_refused(
        properties(&format!(
            "resilience4j.retry.configs.c0.maxAttempts=2\n{chain}"
        )),
        "more than 32",
    );
}

#[test]
fn routes_filters_and_expressions() {
    let routes = |list: String| {
        loader()
            .text("app.yml", format!("breakerbox.routes:\n{list}"))
            .load_gateway::<GatewayConfig>()
            .base
    };
    assert_refused(routes("- uri: no://op\n".repeat(10_001)), "10000 routes");
    assert_refused(
        routes(format!(
            "- uri: no://op\n  filters:\n{}",
            "  - StripPrefix\n".repeat(101)
        )),
        "100 items",
    );
    assert_refused(
        routes("- {uri: no://op, predicates: ['Query=a,(x{1000}){1000}']}".into()),
        "size limit",
    );
}

#[test]
fn a_flood_of_warnings_hides_no_error() {
    let unknown = lines(6_000, |n| format!("hystrix.k{n}=1"));
    let config = properties(&format!("{unknown}breakerbox.breakers.a.threshold=7"));
    assert_eq!(config.problems.len(), 5_002);
    assert!(
        config.problems[0]
            .message
            .contains("only the first 5000 warnings")
    );
    assert_refused(config, "is not a rate");
}

#[test]
fn compiled_patterns_have_a_budget_in_which_equal_ones_count_once() {
    let routes = |pattern: fn(usize) -> String| {
        let route = |n| {
            format!(
                "- {{id: r{n}, uri: no://op, predicates: ['Header=A,{}']}}",
                pattern(n)
            )
        };
        let text = format!("breakerbox.routes:\n{}", lines(1_000, route));
        loader()
            .text("app.yml", text)
            .load_gateway::<GatewayConfig>()
    };
    let distinct = routes(|n| format!(r"t{n}-\p{{L}}{{1,16}}"));
    assert_eq!(distinct.base.problems.len(), 1);
    assert_refused(distinct.base, "over their limit of 128 MB");
    assert_eq!(routes(|_| r"t-\p{L}{1,16}".into()).routes.len(), 1_000);
}

#[test]
fn an_inherited_placeholder_counts_once_however_many_instances_there_are() {
    let instances = lines(1_000, |n| {
        format!("resilience4j.retry.instances.r{n}.waitDuration=1s")
    });
    let config = crate::support::clean(properties(&format!(
        "long={}4\nresilience4j.retry.configs.default.maxAttempts=${{long}}\n{instances}",
        "0".repeat(100_000),
    )));
    assert_eq!(config.pipelines["r999"].retry.as_ref().unwrap().retries, 3);
}
