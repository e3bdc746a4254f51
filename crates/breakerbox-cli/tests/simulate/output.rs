use crate::support::{Folder, assert_near, figure};

#[test]
fn the_table_has_a_row_for_each_breaker_and_a_total() {
    let text = Folder::new().text("outage noisy --preset none,default --rate 20");
    let rows: Vec<Vec<_>> = text
        .lines()
        .map(|line| {
            line.split("  ")
                .map(str::trim)
                .filter(|cell| !cell.is_empty())
                .collect()
        })
        .collect();
    assert_eq!(
        rows[2],
        [
            "breaker",
            "failed let through",
            "good refused",
            "openings",
            "not closed",
            "time to open",
            "time to recover",
            "regret"
        ]
    );
    assert_eq!(rows[3][2..7], ["0", "0", "0 s", "never", "-"]);
    let titles: Vec<_> = text
        .lines()
        .filter_map(|line| Some(line.split_once(':')?.0))
        .collect();
    assert_eq!(titles, ["outage", "noisy", "total"]);
}

#[test]
fn the_plot_shows_the_circuit_open_when_it_was() {
    let folder = Folder::new();
    let total = folder.total("outage --preset resilience4j --plot out.svg");
    let text = folder.read("out.svg");
    let svg = roxmltree::Document::parse(&text).unwrap();
    // Areas are stacked, so the one for open also covers closed; the latter shows the gap.
    let area = svg
        .descendants()
        .find(|node| node.has_tag_name("title") && node.text() == Some("closed"))
        .unwrap();
    let steps = area
        .parent()
        .unwrap()
        .attribute("d")
        .unwrap()
        .split('H')
        .skip(2);
    let seconds: Vec<_> = steps
        .map(|step| (step.split('V').next().unwrap().parse::<f64>().unwrap() - 70.0) * 0.16)
        .collect();
    assert_near(
        seconds[0],
        30.0 + figure(&total, "resilience4j", "time_to_open_s"),
        0.3,
    );
    assert_near(
        *seconds.iter().rfind(|at| **at < 159.0).unwrap(),
        90.0 + figure(&total, "resilience4j", "time_to_recover_s"),
        0.3,
    );
}

#[test]
fn names_stay_text_in_the_plot_and_the_table() {
    let folder = Folder::new().with(
        "app.yml",
        "resilience4j.circuitbreaker.instances:\n  \"[<b>&\\e]\": {slidingWindowSize: 5}",
    );
    let table = folder.text("outage --rate 5 --config app.yml --plot out.svg");
    assert!(table.contains("<b>&\\u{1b}"), "{table}");
    let text = folder.read("out.svg");
    let svg = roxmltree::Document::parse(&text).unwrap();
    assert!(
        svg.descendants()
            .any(|node| node.text() == Some("<b>&\\u{1b}"))
    );
}

#[test]
fn the_plot_of_any_length_of_time_is_small_and_whole() {
    let folder = Folder::new()
        .with("one.csv", "time,status\n1700000000,500")
        .with("idle.yml", "version: 1\nphases: [{duration: 1s, rate: 0}]")
        .with(
            "year.yml",
            "version: 1\nphases: [{duration: 365d, rate: 0.001, failure-rate: 0.5}]",
        );
    for traffic in ["one.csv", "idle.yml", "year.yml"] {
        folder.text(&format!("{traffic} --plot out.svg"));
        let text = folder.read("out.svg");
        roxmltree::Document::parse(&text).unwrap();
        assert!(
            text.len() < 500_000 && !text.contains("NaN") && !text.contains("inf"),
            "{traffic}"
        );
    }
}

#[test]
fn a_plot_that_cannot_be_written_loses_no_result() {
    let output = Folder::new().run("outage --rate 5 --plot no/such/folder.svg");
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stdout).unwrap().contains("regret"));
}
