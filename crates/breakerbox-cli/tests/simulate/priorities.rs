//! Scenarios that mix priorities and senders. The seeds are fixed, so nothing here is chance.

use crate::support::{Folder, figure};

#[test]
fn important_calls_and_modest_senders_are_served_and_goodput_stays() {
    let report = Folder::new().json("surge priorities --preset adaptive-pipeline,sized-bulkhead");
    let [surge, mixed @ ..] = &report["traffic"].as_array().unwrap()[..] else {
        panic!("there is no traffic");
    };
    assert_eq!(mixed.len(), 3);
    for (section, least) in mixed.iter().zip([0.99, 0.99, 0.95]) {
        for row in section["breakers"].as_array().unwrap() {
            let (policy, groups) = (
                row["name"].as_str().unwrap(),
                row["groups"].as_array().unwrap(),
            );
            let (last, important) = groups.split_last().unwrap();
            assert!(last["served"].as_f64() < Some(0.2), "{row}");
            assert!(
                important
                    .iter()
                    .all(|it| it["served"].as_f64() >= Some(least)),
                "{row}"
            );
            assert!(figure(section, policy, "goodput") >= figure(surge, policy, "goodput") - 0.03);
        }
    }
}

#[test]
fn groups_that_are_unclear_are_refused() {
    for (groups, words) in [
        ("[{name: a}, {name: b}]", "has no rate"),
        ("[{name: a, rate: 5}]", "not for the last group"),
        ("[{rate: 5}, {name: normal}]", "name of an earlier group"),
        ("[{priority: urgent}]", "critical, normal, low"),
        ("[{name: a, sender: 5}]", "sender"),
    ] {
        let text =
            format!("{{version: 1, workers: 5, groups: {groups}, phases: [{{duration: 1s}}]}}");
        Folder::new()
            .with("a.yml", text)
            .assert_refuses("a.yml", 1, &[words]);
    }
}
