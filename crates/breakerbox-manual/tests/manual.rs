//! The guide's programs print what the guide says, and every link in the manual leads somewhere.
//!
//! The commands and config files of the manual are tested beside the binary, in `breakerbox-cli`.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

thread_local! {
    /// Each program prints only on the thread of its own test.
    static PRINTED: RefCell<String> = const { RefCell::new(String::new()) };
}

macro_rules! println {
    ($($arguments:tt)*) => {{
        let line = format!($($arguments)*) + "\n";
        crate::PRINTED.with_borrow_mut(|printed| *printed += &line)
    }};
}

macro_rules! program {
    ($name:ident, $output:literal, $($item:item)*) => {
        mod $name {
            $($item)*

            #[test]
            fn prints_what_the_guide_says() {
                use std::process::{ExitCode, Termination};
                assert_eq!(main().report(), ExitCode::SUCCESS);
                crate::PRINTED.with_borrow(|printed| assert_eq!(printed, $output));
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/programs.rs"));

fn pages_in(folder: &Path, pages: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_string_lossy();
        if name.ends_with(".md") {
            pages.push(path);
        } else if path.is_dir() && !["target", "node_modules", ".git"].contains(&&*name) {
            pages_in(&path, pages);
        }
    }
}

/// The text outside the page's code blocks.
fn prose(page: &Path) -> String {
    let text = fs::read_to_string(page).unwrap();
    text.split("```").step_by(2).collect()
}

/// The anchors that GitHub gives the page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let is_kept = |it: &char| it.is_alphanumeric() || "-_ ".contains(*it);
        String::from_iter(words.chars().filter(is_kept)).replace(' ', "-")
    };
    let prose = prose(page);
    let headings = prose.lines().filter(|line| line.starts_with('#'));
    headings.map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut pages, mut broken, mut links) = (Vec::new(), Vec::new(), 0);
    pages_in(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."),
        &mut pages,
    );
    for page in &pages {
        for rest in prose(page).split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_anchor = || anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor);
            if !(link.contains("://") || target.exists() && has_anchor()) {
                broken.push(format!("{}: {link}", page.display()));
            }
            links += 1;
        }
    }
    assert!(links > 100, "the pages were not found");
    assert!(broken.is_empty(), "{broken:#?}");
}
