//! Each stated limit of a file may be reached, and not passed.

use breakerbox_config::Config;

use crate::support::{lines, loader};

fn load(name: &str, text: String) -> Config {
    loader().text(name, text).load()
}

#[track_caller]
fn assert_limit(limit: usize, refusal: &str, name: &str, text: impl Fn(usize) -> String) {
    assert_eq!(load(name, text(limit)).problems.first(), None);
    let problems = load(name, text(limit + 1)).problems;
    let is_refused = problems
        .iter()
        .any(|problem| problem.message.contains(refusal));
    assert!(is_refused, "no {refusal:?} in {:?}", problems.first());
}

/// The instance `a` reaches the config `c0` through `links` keys.
fn chain(module: &str, links: usize) -> String {
    let prefix = format!("resilience4j.{module}");
    lines(links - 1, |n| {
        format!("{prefix}.configs.c{}.baseConfig=c{n}", n + 1)
    }) + &format!("{prefix}.instances.a.baseConfig=c{}\n", links - 1)
}

#[test]
fn a_chain_of_base_configs() {
    for (module, end) in [
        ("circuitbreaker", "c0.failureRateThreshold=25"),
        ("retry", "c0.maxAttempts=2"),
        (
            "retry",
            "c0.maxAttempts=2\nresilience4j.retry.configs.default.waitDuration=1s",
        ),
    ] {
        assert_limit(32, "more than 32", "a.properties", |links| {
            format!(
                "{}resilience4j.{module}.configs.{end}",
                chain(module, links)
            )
        });
    }
}

#[test]
fn the_longest_chain_is_inherited_to_its_end() {
    let ends = "resilience4j.retry.configs.c0.maxAttempts=2\n\
                resilience4j.retry.configs.default.waitDuration=7s";
    let [short, long] = [1, 32].map(|links| load("a.properties", chain("retry", links) + ends));
    assert_eq!(format!("{long:?}"), format!("{short:?}"));
}

#[test]
fn size_and_values() {
    assert_limit(8 << 20, "8 MB", "a.properties", |bytes| "#".repeat(bytes));
    assert_limit(250_000, "250000 values", "a.properties", |values| {
        "a\n".repeat(values)
    });
}

#[test]
fn nesting_of_keys() {
    assert_limit(64, "limit of 64", "a.yml", |depth| {
        "{a: ".repeat(depth) + "1" + &"}".repeat(depth)
    });
    assert_limit(64, "limit of 64", "a.yml", |depth| {
        lines(depth, |n| " ".repeat(n) + "a:")
    });
    assert_limit(64, "limit of 64", "a.properties", |depth| {
        vec!["a"; depth].join(".")
    });
}

#[test]
fn placeholders() {
    let key = "breakerbox.breakers.a.min-requests";
    assert_limit(32, "deeper than 32", "a.properties", |depth| {
        format!("{key}={}1{}", "${x:".repeat(depth), "}".repeat(depth))
    });
    assert_limit(32, "deeper than 32", "a.properties", |depth| {
        format!("{key}=${{p{depth}}}\np1=1\n")
            + &lines(depth - 1, |n| format!("p{}=${{p{}}}", n + 2, n + 1))
    });
    assert_limit(1 << 20, "longer than 1 MB", "a.properties", |bytes| {
        format!("{key}=${{p}}\np=1{}", " ".repeat(bytes - 1))
    });
}

#[test]
fn maven_tokens() {
    assert_limit(16, "not valid YAML", "a.yml", |tokens| {
        let text = lines(tokens, |n| format!("k{n}: @v@"));
        let padding = "#".repeat((512 << 10) - text.len());
        text + &padding
    });
}

#[test]
fn profiles() {
    assert_limit(64, "more than 64", "a.yml", |count| {
        "spring.profiles.active:\n".to_owned() + &lines(count, |n| format!("- p{n}"))
    });
    assert_limit(16, "not a profile expression", "a.properties", |depth| {
        format!(
            "spring.profiles={}a{}",
            "(".repeat(depth),
            ")".repeat(depth)
        )
    });
}

#[test]
fn problems_are_said_to_be_left_out_only_if_some_are() {
    for (count, is_cut) in [(5_000, false), (5_001, true)] {
        let problems = load("a.properties", lines(count, |n| format!("hystrix.k{n}=1"))).problems;
        assert_eq!(problems.len(), count);
        assert_eq!(problems[0].message.contains("only the first"), is_cut);
    }
}
