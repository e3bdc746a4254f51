//! Decodes users' text, and formats text and figures for tables, plots and messages.

use std::io::Read;
use std::iter::once;

/// Decodes UTF-8, or UTF-16 with a byte-order mark, to UTF-8.
pub(crate) fn decoded(file: impl Read + Send) -> impl Read + Send {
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

pub(crate) fn percent(share: impl Into<Option<f64>>) -> String {
    (share.into()).map_or("-".into(), |share| format!("{:.1}%", share * 100.0))
}

/// Seconds, to about three digits.
pub(crate) fn time(seconds: f64) -> String {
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

/// A table with a line for each of `rows`, which is built column by column.
pub(crate) struct Table<'a, R> {
    rows: &'a [R],
    /// The headings, and then the rows.
    pub(crate) lines: Vec<String>,
}

impl<'a, R> Table<'a, R> {
    /// Starts the table with a column of names.
    pub(crate) fn new(rows: &'a [R], heading: &str, name: impl Fn(&R) -> String) -> Self {
        let lines = vec![String::new(); rows.len() + 1];
        let mut table = Self { rows, lines };
        table.add(heading, name, |cell, width| format!("{cell:width$}"));
        table
    }

    /// Adds a column that is aligned left.
    pub(crate) fn text_column(&mut self, heading: &str, cell: impl Fn(&R) -> String) {
        self.add(heading, cell, |cell, width| format!("  {cell:width$}"));
    }

    /// Adds a column that is aligned right.
    pub(crate) fn column(&mut self, heading: &str, cell: impl Fn(&R) -> String) {
        self.add(heading, cell, |cell, width| format!("  {cell:>width$}"));
    }

    fn add(&mut self, heading: &str, cell: impl Fn(&R) -> String, pad: fn(&str, usize) -> String) {
        let cells = Vec::from_iter(once(heading.into()).chain(self.rows.iter().map(cell)));
        let width = (cells.iter().map(|it| it.chars().count())).fold(0, usize::max);
        for (line, cell) in self.lines.iter_mut().zip(cells) {
            *line += &pad(&cell, width);
        }
    }

    pub(crate) fn text(&self) -> String {
        self.lines.join("\n") + "\n"
    }
}
