//! The built-in scenarios of outages.

use super::model::{Cycle, Phase, Scenario};
use crate::simulate::traffic::SECOND;

pub(super) const SUITE: [&str; 7] = [
    "outage", "hang", "restart", "blips", "brownout", "noisy", "flapping",
];

/// The scenario called `name`: 30 healthy seconds, its trouble, and 70 healthy seconds.
pub(super) fn built_in(name: &str, rate: Option<f64>) -> Option<Scenario> {
    let healthy = |duration| Phase {
        duration,
        rate: rate.unwrap_or(Phase::USUAL.rate),
        ..Phase::USUAL
    };
    let failing = |failure_rate, duration| Phase {
        failure_rate,
        ..healthy(duration)
    };
    let outage = failing(1.0, 60 * SECOND);
    let (trouble, pause, times) = match name {
        "outage" => (outage, 0, 1),
        "hang" => (
            Phase {
                failure_latency: SECOND,
                ..outage
            },
            0,
            1,
        ),
        "restart" => (failing(1.0, 3 * SECOND), 27 * SECOND, 3),
        "blips" => (failing(1.0, SECOND / 10), 99 * SECOND / 10, 9),
        "brownout" => (failing(0.75, 60 * SECOND), 0, 1),
        "noisy" => (failing(0.25, 120 * SECOND), 0, 1),
        "flapping" => (failing(1.0, 8 * SECOND), 8 * SECOND, 6),
        _ => return None,
    };
    let cycle = |repeat, phases: &[Phase]| Cycle {
        repeat,
        phases: phases.into(),
    };
    let cycles = vec![
        cycle(1, &[healthy(30 * SECOND), trouble]),
        cycle(times - 1, &[healthy(pause), trouble]),
        cycle(1, &[healthy(70 * SECOND)]),
    ];
    Some(Scenario {
        cycles,
        callers: None,
        groups: Vec::new(),
    })
}
