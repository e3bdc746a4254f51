use std::fs;
use std::time::Duration;

use breakerbox_config::Severity::{Error, Warning};
use breakerbox_config::{Config, Loader};

use crate::support::*;

fn from_bytes(name: &str, bytes: &[u8]) -> Config {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    loader().file(path).load()
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let samples = [
        (
            "a.yml",
            "breakerbox:\n  # 熔断器\n  breakers:\n    订单:\n      cooldown: 7s # 等待\n      oops: 1\n",
            6,
        ),
        (
            "a.properties",
            "breakerbox.breakers.订单.cooldown=\\\n  7s\n# 熔断器\nbreakerbox.oops=1\n",
            4,
        ),
    ];
    for (name, text, line) in samples {
        for ending in ["\n", "\r\n", "\r"] {
            let text = text.replace('\n', ending);
            let marked = format!("\u{feff}{text}");
            let utf16 = |order: fn(u16) -> [u8; 2]| {
                marked.encode_utf16().flat_map(order).collect::<Vec<_>>()
            };
            for bytes in [
                text.into_bytes(),
                marked.clone().into_bytes(),
                utf16(u16::to_le_bytes),
                utf16(u16::to_be_bytes),
            ] {
                let config = from_bytes(name, &bytes);
                assert_eq!(config.breakers["订单"].settings.cooldown().base(), secs(7));
                assert_problems(&config, &[(Error, line, "oops")]);
            }
        }
    }
}

#[test]
fn another_encoding_matters_only_in_a_value_that_is_used() {
    for name in ["a.yml", "a.properties"] {
        // A comment in GBK, and a value in Latin-1.
        let other = b"# \xc8\xdb\xb6\xcf\ntitle: caf\xe9\nbreakerbox.breakers.a.min-requests: 4\n";
        assert_eq!(settings(from_bytes(name, other)).min_requests(), 4);
        let used = from_bytes(name, b"breakerbox.pipelines.a.breaker: caf\xe9");
        assert_problems(&used, &[(Error, 1, "save the file as UTF-8")]);
        assert_problems(
            &from_bytes(name, b"a\0:\0 \x001\0"),
            &[(Error, 0, "is not text")],
        );
    }
}

#[test]
fn a_missing_file_is_an_error_and_still_watched() {
    let config = loader().file("no/such.yml").load();
    assert_problems(&config, &[(Error, 0, "cannot be read")]);
    assert_eq!(config.files, ["no/such.yml"].map(std::path::PathBuf::from));
}

#[test]
fn overlays_merge_maps_and_problems_name_their_file() {
    let config = loader()
        .text(
            "base.yml",
            "breakerbox.breakers.a: {min-requests: broken, half-open-max: 7}",
        )
        .text(
            "more.properties",
            "breakerbox.breakers.a.minRequests=4\nbreakerbox.breakers.a.window=?",
        )
        .load();
    assert_problems(&config, &[(Error, 2, "is not a window")]);
    assert_eq!(config.problems[0].file, "more.properties");
    let settings = &config.breakers["a"].settings;
    assert_eq!((settings.min_requests(), settings.half_open_max()), (4, 7));
}

const PROFILED: &str = "
spring.profiles.group.live: [prod, eu]
breakerbox.breakers.a.cooldown: 1s
---
spring.config.activate.on-profile: default
breakerbox.breakers.a.cooldown: 2s
---
spring.profiles: test, staging
breakerbox.breakers.a.cooldown: 3s
---
spring.config.activate.on-profile: prod & !(eu | us)
breakerbox.breakers.a.cooldown: 4s
---
spring.config.activate.on-profile: [eu]
breakerbox.breakers.a.cooldown: 5s
---
spring.config.activate.on-cloud-platform: kubernetes
breakerbox.breakers.a.cooldown: 6s
";

#[track_caller]
fn cooldown(loader: Loader) -> Duration {
    settings(loader.load()).cooldown().base()
}

#[test]
fn profiles_gate_documents() {
    let base = loader().text("app.yml", PROFILED);
    assert_eq!(cooldown(base.clone()), secs(2));
    for (profile, seconds) in [("staging", 3), ("prod", 4), ("prod,us", 1), ("live", 5)] {
        assert_eq!(
            cooldown(base.clone().profile(profile)),
            secs(seconds),
            "{profile}"
        );
    }
    assert_eq!(
        base.clone().profile("live").load().profiles,
        ["live", "prod", "eu"]
    );
    assert_eq!(
        cooldown(base.environment([("KUBERNETES_SERVICE_HOST", "x")])),
        secs(6)
    );
}

#[test]
fn a_requested_profile_beats_the_environment_which_beats_the_files() {
    let files = loader()
        .text("app.yml", PROFILED)
        .text("b.yml", "spring.profiles.active: ${P:test}");
    assert_eq!(cooldown(files.clone()), secs(3));
    let environment = files.environment([("SPRING_PROFILES_ACTIVE", "prod")]);
    assert_eq!(cooldown(environment.clone()), secs(4));
    assert_eq!(cooldown(environment.profile("eu")), secs(5));
}

#[test]
fn a_profile_brings_its_file_in_before_any_overlay() {
    let folder = tempfile::tempdir().unwrap();
    let [base, profiled] = ["app.yml", "app-prod.properties"].map(|name| folder.path().join(name));
    fs::write(&base, "breakerbox.breakers.a.cooldown: 1s").unwrap();
    fs::write(&profiled, "breakerbox.breakers.a.cooldown=2s").unwrap();
    assert_eq!(cooldown(loader().file(&base)), secs(1));
    let prod = loader().file(&base).profile("prod");
    assert_eq!(prod.load().files, [base, profiled]);
    assert_eq!(cooldown(prod.clone()), secs(2));
    assert_eq!(
        cooldown(prod.text("o.yml", "breakerbox.breakers.a.cooldown: 3s")),
        secs(3)
    );
}

#[test]
fn profile_mistakes_are_reported() {
    let config = loader()
        .text("app.yml", "spring.config.activate.on-profile: a &")
        .profile("prd")
        .load();
    assert_problems(
        &config,
        &[
            (Warning, 0, "profile \"prd\""),
            (Error, 1, "not a profile expression"),
        ],
    );
}

#[test]
fn a_profile_in_another_case_is_warned_of_but_one_without_documents_is_not() {
    let active = |name| {
        yaml(&format!(
            "spring.profiles.active: {name}\n---\nspring.profiles: dev"
        ))
    };
    assert_problems(&active("DEV"), &[(Warning, 0, "the files have \"dev\"")]);
    clean(active("native"));
}
