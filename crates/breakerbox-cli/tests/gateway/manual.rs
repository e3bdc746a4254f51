//! The manual's YAML samples are whole files without errors.

use crate::check::run;

#[test]
fn every_sample_passes_check() {
    for page in ["gateway", "filters", "fleet", "spring-cloud-gateway"] {
        let text = std::fs::read_to_string(format!(
            "{}/../../docs/{page}.md",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap();
        let samples: Vec<_> = text
            .split("```yaml\n")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap())
            .collect();
        assert!(!samples.is_empty(), "{page}");
        // The page on moving over shows one application's file, and then an overlay for it.
        let sets = if page == "spring-cloud-gateway" {
            samples.chunks(2)
        } else {
            samples.chunks(1)
        };
        for files in sets {
            let checked = run(["check 0.yml", "check 0.yml 1.yml"][files.len() - 1], files);
            assert_eq!(checked.status, 0, "{page}: {}{}", checked.out, checked.err);
        }
    }
}
