//! The report as text.

use super::report::{LoadRow, Report, Row, Section};
use super::text::{count, percent, printable, shortened, time};

const COUNTS: [&str; 5] = [
    "breaker",
    "failed let through",
    "good refused",
    "openings",
    "not closed",
];
const AGAINST_TRUTH: [&str; 3] = ["time to open", "time to recover", "regret"];
const UNDER_LOAD: [&str; 9] = [
    "policy",
    "goodput",
    "good",
    "failed",
    "refused",
    "p50",
    "p99",
    "openings",
    "not closed",
];

/// A column that appears only if it has a figure above zero: its heading, its figure, and whether the figure depends
/// on the outcomes of unknown calls.
type Optional = (&'static str, fn(&Row) -> f64, bool);
const OF_LOGS: [Optional; 5] = [
    ("endpoint openings", |row| row.endpoint_openings, true),
    ("instance openings", |row| row.instance_openings, true),
    ("charged to clients", |row| row.charged_to_clients, true),
    ("unknown let through", |row| row.unknown_let_through, false),
    ("unknown refused", |row| row.unknown_refused, false),
];
const UNKNOWN: &str = "?";
const INCOMPARABLE: &str = "\
Each would have let through requests that the server refused, and the log cannot tell how those would have ended.
To compare them, use the log of a single server that refused nothing. In breakerbox, the mode metrics-only gives such a log.";
const FAVOURED: &str = "\
Do not rank these breakers by good refused: any of the unknown calls may have been good.
The breaker that wrote the log looks best, since all of its own mistakes are among the unknown calls.";
const NO_CALLS: &str = "got no calls, so its row says nothing. The log has none of its routes, and a fallback's calls are not replayed.";

pub(super) fn render(report: &Report) -> String {
    let total = (report.traffic.len() > 1).then_some(&report.total);
    let mut blocks: Vec<_> = report.traffic.iter().chain(total).map(section).collect();
    if report.runs > 1 {
        blocks.push(format!(
            "Means of {} runs, from seed {}.\n",
            report.runs, report.seed
        ));
    }
    blocks.join("\n")
}

/// What the traffic was, on one line.
pub(super) fn summary(section: &Section) -> String {
    let (calls, failed) = (count(section.calls), count(section.failed_calls));
    format!(
        "{calls} calls in {}, {failed} of them failing",
        time(section.duration_s)
    )
}

fn section(section: &Section) -> String {
    let mut text = format!("{}: {}\n", printable(&section.name), summary(section));
    text.extend(section.notes.iter().map(|note| format!("  {note}\n")));
    let headings = match (section.has_workers(), section.troubles) {
        (true, _) => UNDER_LOAD.to_vec(),
        (false, Some(_)) => [&COUNTS[..], &AGAINST_TRUTH].concat(),
        (false, None) => COUNTS.to_vec(),
    };
    let groups = section.breakers[0]
        .load
        .iter()
        .flat_map(|load| &load.groups);
    let served = groups.map(|group| format!("{} served", printable(&group.name)));
    let headings = headings.into_iter().map(String::from).chain(served);
    let mut rows: Vec<Vec<_>> = vec![headings.collect()];
    rows.extend(section.breakers.iter().map(|row| match &row.load {
        Some(load) => load_cells(row, load),
        None => cells(row, section.troubles),
    }));
    for (heading, figure, needs_outcomes) in OF_LOGS {
        if section.breakers.iter().any(|row| figure(row) > 0.0) {
            rows[0].push(heading.into());
            for (cells, row) in rows[1..].iter_mut().zip(&section.breakers) {
                let is_known = !(needs_outcomes && is_hidden(row));
                cells.push(if is_known {
                    count(figure(row))
                } else {
                    UNKNOWN.into()
                });
            }
        }
    }
    text + "\n" + &aligned(&rows) + &remarks(section)
}

/// Whether the log hides what the breaker would have done. Without a breaker, there is nothing to hide.
fn is_hidden(row: &Row) -> bool {
    !row.comparable && row.name != "none"
}

/// The notes below the table.
fn remarks(section: &Section) -> String {
    let mut text = String::new();
    let (comparable, others): (Vec<_>, Vec<_>) =
        section.breakers.iter().partition(|row| !is_hidden(row));
    for row in comparable.iter().filter(|it| it.endpoint_openings > 0.0) {
        let names = Vec::from_iter(row.endpoints_cut_off.iter().map(String::as_str)).join(", ");
        text += &format!(
            "\n{} cut off {}",
            printable(&row.name),
            shortened(&names, 200)
        );
    }
    for row in section
        .breakers
        .iter()
        .filter(|it| it.calls == 0.0 && section.calls > 0.0)
    {
        text += &format!("\n{} {NO_CALLS}", printable(&row.name));
    }
    if comparable.iter().any(|row| row.unknown_refused > 0.0) {
        text += &format!("\n{FAVOURED}");
    }
    if !others.is_empty() {
        let names = Vec::from_iter(others.iter().map(|row| printable(&row.name))).join(", ");
        text += &format!("\nNo comparison can be made for {names}.\n{INCOMPARABLE}");
    }
    if text.is_empty() { text } else { text + "\n" }
}

fn load_cells(row: &Row, load: &LoadRow) -> Vec<String> {
    let latency = |seconds: Option<f64>| seconds.map_or("-".into(), time);
    let mut cells = vec![
        printable(&row.name),
        percent(load.goodput),
        count(load.good_replies),
        count(row.failed_let_through),
        count(row.good_refused + row.failed_refused),
        latency(load.latency_p50_s),
        latency(load.latency_p99_s),
        count(row.openings),
        time(row.time_not_closed_s),
    ];
    cells.extend(load.groups.iter().map(|group| percent(group.served)));
    cells
}

fn cells(row: &Row, troubles: Option<f64>) -> Vec<String> {
    let mut cells = vec![
        printable(&row.name),
        count(row.failed_let_through),
        count(row.good_refused),
        count(row.openings),
        time(row.time_not_closed_s),
    ];
    if !row.comparable {
        cells[1].insert_str(0, "at least ");
    }
    if is_hidden(row) {
        cells[2..].fill(UNKNOWN.into());
    } else if row.unknown_refused > 0.0 {
        cells[2].insert_str(0, "at least ");
        if row.unknown_probes > 0.0 {
            cells[4].insert_str(0, "at most ");
        }
    }
    if let (Some(troubles), Some(caught), Some(not_recovered), Some(regret)) = (
        troubles,
        row.troubles_caught,
        row.troubles_not_recovered,
        row.regret_s,
    ) {
        cells.push(wait(row.time_to_open_s, troubles - caught));
        cells.push(wait(row.time_to_recover_s, not_recovered));
        cells.push(format!("{regret:.2} s"));
    }
    cells
}

/// The mean of the waits that ended, and how many did not.
fn wait(mean: Option<f64>, missed: f64) -> String {
    match (mean, missed > 0.0) {
        (None, false) => "-".into(),
        (None, true) => "never".into(),
        (Some(mean), false) => time(mean),
        (Some(mean), true) => format!("{} ({} missed)", time(mean), count(missed)),
    }
}

/// Lays out a table, with the first column aligned left and the others aligned right.
pub(crate) fn aligned(rows: &[Vec<String>]) -> String {
    let widest = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .fold(0, usize::max)
    };
    let widths: Vec<_> = (0..rows[0].len()).map(widest).collect();
    let pad = |(column, cell): (usize, &String)| match column {
        0 => format!("{cell:<0$}", widths[0]),
        _ => format!("  {cell:>0$}", widths[column]),
    };
    rows.iter()
        .map(|row| row.iter().enumerate().map(pad).collect::<String>() + "\n")
        .collect()
}
