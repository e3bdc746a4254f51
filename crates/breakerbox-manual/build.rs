//! Turns each Rust program of the guide into a test, which compares what the program prints with the
//! `text` block that follows the program.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

const GUIDE: &str = "../../docs/guide";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={GUIDE}");
    let mut tests = String::new();
    for entry in fs::read_dir(GUIDE)? {
        let path = entry?.path();
        let page = path.file_stem().ok_or("a page has no name")?;
        let page = page.to_string_lossy().replace('-', "_");
        let text = fs::read_to_string(&path)?.replace("\r\n", "\n");
        for (number, rest) in text.split("```rust\n").enumerate().skip(1) {
            let no_output = || format!("program {number} of {page} is not followed by its output");
            let (program, rest) = rest.split_once("```\n").ok_or_else(no_output)?;
            let rest = rest.strip_prefix("\n```text\n").ok_or_else(no_output)?;
            let (output, _) = rest.split_once("```").ok_or_else(no_output)?;
            tests += &format!("program! {{ page_{page}_{number}, {output:?},\n{program}}}\n");
        }
    }
    let folder = env::var("OUT_DIR")?;
    Ok(fs::write(Path::new(&folder).join("programs.rs"), tests)?)
}
