//! Mangled files must never panic, and whatever loads without an error must build.
//!
//! For a longer run, set `BREAKERBOX_FUZZ_ROUNDS`.

use std::panic::catch_unwind;

use breakerbox_gateway::GatewayConfig;
use fastrand::Rng;

use crate::manual::blocks;
use crate::support::loader;

const SEEDS: [(&str, &str); 2] = [
    ("seed.yml", include_str!("samples/shop.yml")),
    ("seed.properties", include_str!("samples/shop.properties")),
];

const PIECES: &[&str] = &[
    "${",
    "}",
    "{",
    "{*",
    "[",
    "]",
    "(",
    ")",
    ":",
    ": ",
    "=",
    ",",
    ".",
    "..",
    "/",
    "*",
    "**",
    "?",
    "#",
    "!",
    "&",
    "|",
    "@",
    "@x@",
    "$",
    "$1",
    "\\",
    "\\u",
    "\\uD800",
    "\\Q",
    "\\p{",
    "%",
    "%2e",
    ";",
    "'",
    "\"",
    "-",
    "- ",
    "\n",
    "\r",
    "\t",
    " ",
    "\n---\n",
    "\n#---\n",
    "&a ",
    "*a",
    "<<: ",
    "é",
    "熔",
    "😀",
    "\u{a0}",
    "\u{feff}",
    "[0]",
    "[18446744073709551615]",
    "${a:b}",
    "${shop.wait}",
];

const VALUES: &[&str] = &[
    "",
    "0",
    "1",
    "-1",
    "100",
    "4294967295",
    "9223372036854775807",
    "1e308",
    "NaN",
    "0.0000001",
    "1ns",
    "7304484d",
    "PT0S",
    "off",
    "true",
    "{}",
    "[]",
    "[a, b]",
    "{a: 1}",
    "default",
    "adaptive",
    "16777216TB",
    "é",
];

fn mangle(text: &str, rng: &mut Rng) -> String {
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    for _ in 0..rng.usize(1..5) {
        let (index, other) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
        let line = lines[index].clone();
        let mut cut = || line.floor_char_boundary(rng.usize(..=line.len()));
        let (from, to) = (cut(), cut());
        let value_start = line.rfind([' ', '=']).map_or(0, |at| at + 1);
        let piece = rng.choice(PIECES).unwrap();
        match rng.u8(..8) {
            0 => lines.swap(index, other),
            1 => lines[index].replace_range(from.min(to)..from.max(to), ""),
            2 => lines[index].insert_str(from, piece),
            3 | 4 => lines[index].insert_str(from.max(value_start), piece),
            5 => lines[index].clear(),
            _ => lines[index].replace_range(value_start.., rng.choice(VALUES).unwrap()),
        }
    }
    lines.join("\n")
}

/// Returns whether the file had no error.
fn exercise(name: &str, text: &str) -> bool {
    let config = loader().text(name, text).load_gateway::<GatewayConfig>();
    serde_json::from_str::<serde_json::Value>(&config.to_json()).unwrap();
    assert!(!config.to_string().is_empty());
    for problem in &config.base.problems {
        assert!(!problem.message.contains(char::is_control) && problem.line != Some(0));
    }
    for breaker in config.base.breakers.values() {
        breaker.settings.validate().unwrap();
    }
    assert_eq!(config.base.build().is_err(), config.base.has_errors());
    !config.base.has_errors()
}

#[test]
fn mangled_files_never_panic() {
    let rounds =
        std::env::var("BREAKERBOX_FUZZ_ROUNDS").map_or(1_500, |rounds| rounds.parse().unwrap());
    let small = blocks("yaml").into_iter().map(|text| ("sample.yml", text));
    let small: Vec<_> = small
        .chain(
            blocks("properties")
                .into_iter()
                .map(|text| ("sample.properties", text)),
        )
        .collect();
    assert!(SEEDS.iter().all(|(name, text)| exercise(name, text)));
    let mut sound = 0;
    for seed in 0..rounds {
        let mut rng = Rng::with_seed(seed);
        let (name, text) = *rng
            .choice(if seed % 3 == 0 { &small[..] } else { &SEEDS })
            .unwrap();
        let text = mangle(text, &mut rng);
        let outcome = catch_unwind(|| exercise(name, &text));
        sound += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}:\n{text}")));
    }
    assert!(
        sound > rounds / 20,
        "only {sound} files got past the parsers"
    );
}
