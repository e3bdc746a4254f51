use std::time::Duration;

use breakerbox_config::{Config, Loader, Severity};

/// A loader that does not see the process's environment.
pub(crate) fn loader() -> Loader {
    Loader::new().environment([("", ""); 0])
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

/// What `check --json` prints.
pub(crate) fn json(text: &str) -> serde_json::Value {
    let config: breakerbox_gateway::GatewayConfig = loader().text("app.yml", text).load_gateway();
    serde_json::from_str(&config.to_json()).unwrap()
}
