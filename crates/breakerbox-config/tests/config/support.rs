use std::time::Duration;

use breakerbox::Settings;
use breakerbox_config::{Config, Loader, Severity};
use breakerbox_gateway::GatewayConfig;
use serde_json::Value;

/// A loader that does not see the process's environment.
pub(crate) fn loader() -> Loader {
    Loader::new().environment([("", ""); 0])
}

pub(crate) fn yaml(text: &str) -> Config {
    loader().text("app.yml", text).load()
}

pub(crate) fn properties(text: &str) -> Config {
    loader().text("app.properties", text).load()
}

/// What `check --json` prints.
pub(crate) fn json(text: &str) -> Value {
    serde_json::from_str(
        &loader()
            .text("app.yml", text)
            .load_gateway::<GatewayConfig>()
            .to_json(),
    )
    .unwrap()
}

#[track_caller]
pub(crate) fn clean(config: Config) -> Config {
    assert_problems(&config, &[]);
    config
}

/// The settings of the breaker `a`, from files without a problem.
#[track_caller]
pub(crate) fn settings(config: Config) -> Settings {
    clean(config).breakers["a"].settings.clone()
}

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Expects exactly these problems, each as its severity, line and a part of its message.
#[track_caller]
pub(crate) fn assert_problems(config: &Config, expected: &[(Severity, usize, &str)]) {
    let found = &config.problems;
    let fits = found.len() == expected.len()
        && expected.iter().all(|(severity, line, part)| {
            found.iter().any(|problem| {
                (problem.severity, problem.line.unwrap_or(0)) == (*severity, *line)
                    && problem.message.contains(part)
            })
        });
    assert!(fits, "expected {expected:#?}, found {found:#?}");
}

pub(crate) fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}
