//! Prints the public items of a crate, one a line, from the JSON that rustdoc wrote for it.

use std::error::Error;

/// Auto traits that the crates make no promise about.
const UNPROMISED: [&str; 3] = [
    "::Freeze for ",
    "::UnsafeUnpin for ",
    "::StructuralPartialEq for ",
];

fn main() -> Result<(), Box<dyn Error>> {
    let json = std::env::args()
        .nth(1)
        .ok_or("usage: list-api CRATE.json")?;
    let api = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .build()?;
    for item in api.items().map(ToString::to_string) {
        if !UNPROMISED.iter().any(|name| item.contains(name)) {
            println!("{item}");
        }
    }
    Ok(())
}
