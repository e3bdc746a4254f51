//! Every `breakerbox` command in the manual's `sh` blocks is a valid call.

use std::fs;
use std::path::Path;

use clap::Parser;

use crate::Cli;

#[test]
fn the_manuals_commands_are_understood() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages_of = |part| fs::read_dir(project.join("docs").join(part)).unwrap();
    let pages = ["guide", "reference", "design"]
        .into_iter()
        .flat_map(pages_of);
    let pages = pages.map(|page| page.unwrap().path());
    let mut commands = 0;
    for page in pages.chain([project.join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let blocks = text
            .split("```")
            .filter_map(|block| block.strip_prefix("sh\n"));
        for line in blocks
            .flat_map(str::lines)
            .filter(|it| it.starts_with("breakerbox "))
        {
            let words = line.split_whitespace();
            let words = words.take_while(|word| !["#", "|", ">", "&"].contains(word));
            if let Err(error) = Cli::try_parse_from(words) {
                panic!("{}: {line}\n{error}", page.display());
            }
            commands += 1;
        }
    }
    assert!(commands > 10, "the commands were not found");
}
