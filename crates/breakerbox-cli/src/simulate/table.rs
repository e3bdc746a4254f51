//! The report as text.

use super::report::Section;
use super::score::{ReactionTimes, RunScore, Score};
use crate::text::{Table, count, percent, printable, shortened, time};

/// A column that appears only if it has a figure above zero: its heading, its figure, and whether the figure depends
/// on the outcomes of unknown calls.
type Optional = (&'static str, fn(&Score) -> u64, bool);
const OF_LOGS: [Optional; 5] = [
    ("endpoint openings", |it| it.endpoint_openings, true),
    ("instance openings", |it| it.instance_openings, true),
    ("charged to clients", |it| it.charged_to_clients, true),
    ("unknown let through", |it| it.unknown_admitted, false),
    ("unknown refused", |it| it.unknown_refused, false),
];
const INCOMPARABLE: &str = "\
Each would have let through requests that the server refused, and the log cannot tell how those would have ended.
To compare them, use the log of a single server that refused nothing. In breakerbox, the mode metrics-only gives such a log.";
const FAVOURED: &str = "\
Do not rank these breakers by good refused: any of the unknown calls may have been good.
The breaker that wrote the log looks best, since all of its own mistakes are among the unknown calls.";
const NO_CALLS: &str = "got no calls, so its row says nothing. The log has none of its routes, and a fallback's calls are not replayed.";

pub(super) fn render(traffic: &[Section], total: &Section, seed: u64) -> String {
    let sections = traffic.iter().chain((traffic.len() > 1).then_some(total));
    let mut blocks = Vec::from_iter(sections.map(section));
    if total.runs > 1 {
        blocks.push(format!("Means of {} runs, from seed {seed}.\n", total.runs));
    }
    blocks.join("\n")
}

/// What the traffic was, on one line.
pub(super) fn summary(section: &Section) -> String {
    let [duration, calls, failed] = section.traffic();
    let (duration, calls, failed) = (time(duration), count(calls), count(failed));
    format!("{calls} calls in {duration}, {failed} of them failing")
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
    let rows = section.rows.iter();
    let rows = Vec::from_iter(rows.filter_map(|it| Some((&it.name, it.score, it.load.as_ref()?))));
    let mean = |sum| count(section.mean(sum));
    let mean_time = |sum| time(section.mean_seconds(sum));
    let latency = |seconds: Option<f64>| seconds.map_or("-".into(), time);
    let mut table = Table::new(&rows, "policy", |(name, ..)| printable(name));
    table.column("goodput", |(.., load)| percent(load.goodput()));
    table.column("good", |(_, score, _)| mean(score.counts.good_admitted));
    table.column("failed", |(_, score, _)| mean(score.counts.failed_admitted));
    table.column("refused", |(_, score, _)| mean(score.counts.refused()));
    table.column("p50", |(.., load)| latency(load.latency(0.5)));
    table.column("p99", |(.., load)| latency(load.latency(0.99)));
    table.column("openings", |(_, score, _)| mean(score.openings));
    table.column("not closed", |(_, it, _)| mean_time(it.time_not_closed));
    for (number, (name, _)) in rows[0].2.groups.iter().enumerate() {
        table.column(&format!("{} served", printable(name)), |(.., load)| {
            let (_, counts) = load.groups[number];
            percent(counts.share(counts.good_admitted))
        });
    }
    table.text()
}

fn mistakes_table(section: &Section) -> String {
    let mean = |sum| count(section.mean(sum));
    let bound = |words: &str, is_bound| String::from(if is_bound { words } else { "" });
    let mut table = Table::new(&section.rows, "breaker", |row| printable(&row.name));
    table.column("failed let through", |RunScore { score, .. }| {
        bound("at least ", score.hidden_episodes > 0) + &mean(score.counts.failed_admitted)
    });
    table.column("good refused", |row| {
        let bound = bound("at least ", row.score.unknown_refused > 0);
        unless_hidden(row, bound + &mean(row.score.counts.good_refused))
    });
    table.column("openings", |it| unless_hidden(it, mean(it.score.openings)));
    table.column("not closed", |row @ RunScore { score, .. }| {
        let is_bound = score.unknown_refused > 0 && score.unknown_probes > 0;
        let time = time(section.mean_seconds(score.time_not_closed));
        unless_hidden(row, bound("at most ", is_bound) + &time)
    });
    if section.knows_truth {
        let waits = |waits: ReactionTimes| match (waits.mean(), waits.missed()) {
            (None, 0) => "-".into(),
            (None, _) => "never".into(),
            (Some(wait), 0) => time(wait),
            (Some(wait), missed) => format!("{} ({} missed)", time(wait), mean(missed)),
        };
        let regret = |row: &RunScore| format!("{:.2} s", section.mean_seconds(row.score.regret));
        table.column("time to open", |row| waits(row.score.to_open));
        table.column("time to recover", |row| waits(row.score.to_recover));
        table.column("regret", regret);
    }
    for (heading, figure, needs_outcomes) in OF_LOGS {
        if section.rows.iter().any(|row| figure(&row.score) > 0) {
            table.column(heading, |row| match needs_outcomes {
                true => unless_hidden(row, mean(figure(&row.score))),
                false => mean(figure(&row.score)),
            });
        }
    }
    table.text()
}

fn unless_hidden(row: &RunScore, cell: String) -> String {
    if is_hidden(row) { "?".into() } else { cell }
}

/// Whether the log hides what the breaker would have done. Without a breaker, there is nothing to hide.
fn is_hidden(row: &RunScore) -> bool {
    row.score.hidden_episodes > 0 && row.name != "none"
}

/// The notes below the table.
fn remarks(section: &Section) -> String {
    let mut lines = Vec::new();
    let (hidden, comparable): (Vec<_>, Vec<_>) = section.rows.iter().partition(|it| is_hidden(it));
    for row in comparable
        .iter()
        .filter(|it| it.score.endpoint_openings > 0)
    {
        let names = Vec::from_iter(row.endpoints_cut_off.iter().map(String::as_str)).join(", ");
        let (name, names) = (printable(&row.name), shortened(&names, 200));
        lines.push(format!("{name} cut off {names}\n"));
    }
    for row in &section.rows {
        if row.score.counts.all() == 0 && section.rows[0].score.counts.all() > 0 {
            lines.push(format!("{} {NO_CALLS}\n", printable(&row.name)));
        }
    }
    if comparable.iter().any(|row| row.score.unknown_refused > 0) {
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
