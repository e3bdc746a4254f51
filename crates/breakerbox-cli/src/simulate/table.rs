//! The report as text.

use super::report::{PolicyRow, ScoreReport, Section};
use crate::text::{Table, count, percent, printable, shortened, time};

/// A column that appears only if it has a figure above zero: its heading, its figure, and whether the figure depends
/// on the outcomes of unknown calls.
type Optional = (&'static str, fn(&PolicyRow) -> f64, bool);
const OF_LOGS: [Optional; 5] = [
    ("endpoint openings", |row| row.endpoint_openings, true),
    ("instance openings", |row| row.instance_openings, true),
    ("charged to clients", |row| row.charged_to_clients, true),
    ("unknown let through", |row| row.unknown_let_through, false),
    ("unknown refused", |row| row.unknown_refused, false),
];
const INCOMPARABLE: &str = "\
Each would have let through requests that the server refused, and the log cannot tell how those would have ended.
To compare them, use the log of a single server that refused nothing. In breakerbox, the mode metrics-only gives such a log.";
const FAVOURED: &str = "\
Do not rank these breakers by good refused: any of the unknown calls may have been good.
The breaker that wrote the log looks best, since all of its own mistakes are among the unknown calls.";
const NO_CALLS: &str = "got no calls, so its row says nothing. The log has none of its routes, and a fallback's calls are not replayed.";

pub(super) fn render(report: &ScoreReport) -> String {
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
    let table = match section.has_workers() {
        true => goodput_table(section),
        false => mistakes_table(section),
    };
    text + "\n" + &table + &remarks(section)
}

fn goodput_table(section: &Section) -> String {
    let rows = section.breakers.iter();
    let rows = Vec::from_iter(rows.filter_map(|row| Some((row, row.load.as_ref()?))));
    let latency = |seconds: Option<f64>| seconds.map_or("-".into(), time);
    let mut table = Table::new(&rows, "policy", |(row, _)| printable(&row.name));
    table.column("goodput", |(_, load)| percent(load.goodput));
    table.column("good", |(_, load)| count(load.good_replies));
    table.column("failed", |(row, _)| count(row.failed_let_through));
    let refused = |row: &PolicyRow| count(row.good_refused + row.failed_refused);
    table.column("refused", |(row, _)| refused(row));
    table.column("p50", |(_, load)| latency(load.latency_p50_s));
    table.column("p99", |(_, load)| latency(load.latency_p99_s));
    table.column("openings", |(row, _)| count(row.openings));
    table.column("not closed", |(row, _)| time(row.time_not_closed_s));
    for (number, group) in rows[0].1.groups.iter().enumerate() {
        let heading = format!("{} served", printable(&group.name));
        table.column(&heading, |(_, load)| percent(load.groups[number].served));
    }
    table.text()
}

fn mistakes_table(section: &Section) -> String {
    let at_least = |is_bound, cell| {
        if is_bound {
            format!("at least {cell}")
        } else {
            cell
        }
    };
    let mut table = Table::new(&section.breakers, "breaker", |row| printable(&row.name));
    table.column("failed let through", |row| {
        at_least(!row.comparable, count(row.failed_let_through))
    });
    table.column("good refused", |row| {
        let refused = count(row.good_refused);
        unless_hidden(row, at_least(row.unknown_refused > 0.0, refused))
    });
    table.column("openings", |row| unless_hidden(row, count(row.openings)));
    table.column("not closed", |row| {
        let is_bound = row.unknown_refused > 0.0 && row.unknown_probes > 0.0;
        let bound = if is_bound { "at most " } else { "" };
        unless_hidden(row, format!("{bound}{}", time(row.time_not_closed_s)))
    });
    if let Some(troubles) = section.troubles {
        table.column("time to open", |row| {
            wait(
                row.time_to_open_s,
                row.troubles_caught.map(|it| troubles - it),
            )
        });
        table.column("time to recover", |row| {
            wait(row.time_to_recover_s, row.troubles_not_recovered)
        });
        let regret = |row: &PolicyRow| format!("{:.2} s", row.regret_s.unwrap_or_default());
        table.column("regret", regret);
    }
    for (heading, figure, needs_outcomes) in OF_LOGS {
        if section.breakers.iter().any(|row| figure(row) > 0.0) {
            table.column(heading, |row| match needs_outcomes {
                true => unless_hidden(row, count(figure(row))),
                false => count(figure(row)),
            });
        }
    }
    table.text()
}

fn unless_hidden(row: &PolicyRow, cell: String) -> String {
    if is_hidden(row) { "?".into() } else { cell }
}

/// Whether the log hides what the breaker would have done. Without a breaker, there is nothing to hide.
fn is_hidden(row: &PolicyRow) -> bool {
    !row.comparable && row.name != "none"
}

/// The notes below the table.
fn remarks(section: &Section) -> String {
    let mut lines = Vec::new();
    let (hidden, comparable): (Vec<_>, Vec<_>) =
        section.breakers.iter().partition(|it| is_hidden(it));
    for row in comparable.iter().filter(|it| it.endpoint_openings > 0.0) {
        let names = Vec::from_iter(row.endpoints_cut_off.iter().map(String::as_str)).join(", ");
        let (name, names) = (printable(&row.name), shortened(&names, 200));
        lines.push(format!("{name} cut off {names}\n"));
    }
    for row in &section.breakers {
        if row.calls == 0.0 && section.calls > 0.0 {
            lines.push(format!("{} {NO_CALLS}\n", printable(&row.name)));
        }
    }
    if comparable.iter().any(|row| row.unknown_refused > 0.0) {
        lines.push(format!("{FAVOURED}\n"));
    }
    if !hidden.is_empty() {
        let names = Vec::from_iter(hidden.iter().map(|row| printable(&row.name))).join(", ");
        lines.push(format!(
            "No comparison can be made for {names}.\n{INCOMPARABLE}\n"
        ));
    }
    let gap = if lines.is_empty() { "" } else { "\n" };
    gap.to_owned() + &lines.concat()
}

/// The mean of the waits that ended, and how many did not.
fn wait(mean: Option<f64>, missed: Option<f64>) -> String {
    match (mean, missed.filter(|missed| *missed > 0.0)) {
        (None, None) => "-".into(),
        (None, Some(_)) => "never".into(),
        (Some(mean), None) => time(mean),
        (Some(mean), Some(missed)) => format!("{} ({} missed)", time(mean), count(missed)),
    }
}
