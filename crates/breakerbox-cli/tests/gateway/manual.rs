//! The manual's YAML samples are whole files without errors.

use crate::support::run;

#[test]
fn every_sample_passes_check() {
    for page in [
        "gateway",
        "access",
        "discovery",
        "filters",
        "fleet",
        "spring-cloud-gateway",
    ] {
        let text = std::fs::read_to_string(format!(
            "{}/../../docs/reference/{page}.md",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        let samples: Vec<_> = text
            .split("```yaml\n")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap())
            .collect();
        assert!(!samples.is_empty(), "{page}");

        for sample in samples {
            let checked = run("check 0.yml", &[sample]);
            assert_eq!(checked.status, 0, "{page}: {}{}", checked.out, checked.err);
        }
    }
}

#[test]
fn the_example_is_the_manuals_and_has_no_problem() {
    let read = |path| {
        std::fs::read_to_string(format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let example = read("examples/gateway.yml");
    assert!(read("docs/reference/gateway.md").contains(&example));
    assert_no_problem(&example);
}

#[test]
fn the_sample_in_the_help_has_no_problem() {
    let help = run("gateway --help", &[]).out;
    let sample = &help[help.find("  breakerbox:\n").unwrap()..];
    assert_no_problem(sample.split("\n\n").next().unwrap());
}

fn assert_no_problem(yaml: &str) {
    let report: serde_json::Value =
        serde_json::from_str(&run("check --json 0.yml", &[yaml]).out).unwrap();
    assert_eq!(report["problems"], serde_json::json!([]));
    assert_eq!(report["routes"].as_array().unwrap().len(), 1);
}
