//! The samples in `docs/reference/config.md`.

use breakerbox_gateway::GatewayConfig;

use crate::support::*;

pub(crate) fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = include_str!("../../../../docs/reference/config.md")
        .split("```")
        .skip(1)
        .step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn every_sample_builds_without_a_problem() {
    for language in ["yaml", "properties"] {
        assert!(!blocks(language).is_empty());
        for sample in blocks(language) {
            let config = clean(
                loader()
                    .text(format!("sample.{language}"), sample)
                    .load_gateway::<GatewayConfig>()
                    .base,
            );
            let policies = config.build().unwrap();
            for name in policies.pipeline_names() {
                policies.pipeline(name).unwrap();
            }
        }
    }
}

#[test]
fn the_sample_problem_is_a_real_one() {
    let config = yaml("breakerbox:\n  breakers:\n    orders: {threshold: 50}");
    assert_eq!(blocks("text"), [format!("{}\n", config.problems[0])]);
}
