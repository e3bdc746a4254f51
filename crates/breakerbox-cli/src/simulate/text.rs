//! Decodes users' text, and formats text and figures for tables, plots and messages.

use std::io::Read;

use breakerbox_config::Problem;

use crate::Failure;

/// Decodes UTF-8, or UTF-16 with a byte-order mark, to UTF-8.
pub(super) fn decoded(file: impl Read + Send) -> impl Read + Send {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file)
}

/// A count with its thousands marked. A small mean keeps one decimal.
pub(crate) fn count(count: f64) -> String {
    if count < 100.0 && count.fract() != 0.0 {
        return format!("{count:.1}");
    }
    let mut digits = format!("{count:.0}");
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

pub(super) fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.1}%", share * 100.0))
}

/// Seconds, to about three digits.
pub(super) fn time(seconds: f64) -> String {
    match seconds {
        0.0 => "0 s".into(),
        ..9.9995 => format!("{seconds:.3} s"),
        ..99.95 => format!("{seconds:.1} s"),
        _ => format!("{} s", count(seconds.round())),
    }
}

/// Whether a character could move the cursor, forge or reverse a line, or break an XML file.
pub(crate) fn is_unprintable(c: char) -> bool {
    let sets_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    c.is_control() || sets_direction || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// Escapes what a terminal or an XML file would not take as text.
pub(crate) fn printable(text: &str) -> String {
    let escape = |c: char| match is_unprintable(c) {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(escape).collect()
}

/// The first `limit` characters, printable.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

/// Prints the problems of some files, and fails if any is an error.
pub(super) fn show_problems(problems: &[Problem], files: &str) -> Result<(), Failure> {
    problems.iter().for_each(|problem| eprintln!("{problem}"));
    match problems.iter().any(Problem::is_error) {
        true => Err(Failure::Input(format!(
            "{files} has errors, so nothing was simulated"
        ))),
        false => Ok(()),
    }
}
