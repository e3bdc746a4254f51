//! The samples and transcripts in the manual are what the command reads and prints.

use crate::support::Folder;

const SIMULATE: &str = include_str!("../../../../docs/reference/simulate.md");
const ADAPTIVE: &str = include_str!("../../../../docs/design/adaptive.md");

fn block<'a>(page: &'a str, language: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_examples_run() {
    let folder = Folder::new()
        .with("deploy.yml", block(SIMULATE, "yaml"))
        .with("calls.csv", block(SIMULATE, "csv"))
        .with("access.log", block(SIMULATE, "text"))
        .with("app.yml", block(ADAPTIVE, "yaml"));
    let help = folder.text("--help");
    for line in block(SIMULATE, "sh").lines() {
        let command = line.split('#').next().unwrap().trim();
        assert!(help.contains(command), "{command}");
        // The overload group takes long without optimisation, and has tests of its own.
        let command = command.replace("overload health", "few-calls steady");
        let command = command.replace('\'', "");
        folder.text(command.strip_prefix("breakerbox simulate").unwrap());
    }
    let is_current =
        folder.read("flapping.svg") == include_str!("../../../../docs/images/flapping.svg");
    assert!(
        is_current,
        "draw it again: breakerbox simulate flapping --plot docs/images/flapping.svg"
    );
}

#[test]
fn the_sample_with_workers_is_the_built_in_surge() {
    let (_, section) = SIMULATE.split_once("## Overload").unwrap();
    let folder = Folder::new().with("s.yml", block(section, "yaml"));
    let total = |traffic| folder.total(&format!("{traffic} --preset none"));
    assert_eq!(total("s.yml"), total("surge"));
}

#[test]
fn the_transcript_is_current() {
    let (command, output) = block(SIMULATE, "console").split_once('\n').unwrap();
    assert_eq!(
        Folder::new().text(command.strip_prefix("$ breakerbox simulate").unwrap()),
        output
    );
}
