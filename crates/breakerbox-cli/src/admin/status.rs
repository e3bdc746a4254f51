//! `breakerbox status`: the dashboard's view, as a table or as JSON.

use breakerbox_admin::internals::json::{Card, OutageSummary, StatusReport};

use super::client::{AdminAddress, AdminClient};
use crate::output::{CommandError, print};
use crate::text::{Table, count, is_unprintable, printable};

const HELP: &str = "\
Examples:
  breakerbox status --admin 127.0.0.1:9090
  breakerbox status --json | jq '.routes[] | select(.level == \"bad\") | .name'

The token is read from BREAKERBOX_ADMIN_TOKEN, or else from BREAKERBOX_ADMIN_READ_ONLY_TOKEN.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct StatusArgs {
    #[command(flatten)]
    target: AdminAddress,

    /// Print the admin port's whole answer as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &StatusArgs) -> Result<(), CommandError> {
    let (view, json) = AdminClient::at(&args.target)?.status()?;
    // JSON leaves some control characters as they are, and terminals obey them.
    let escape = |c: char| match c != '\n' && is_unprintable(c) {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.to_string(),
    };
    let text: String = match args.json {
        true => format!("{json:#}\n").chars().map(escape).collect(),
        false => lines(&view).iter().map(|it| printable(it) + "\n").collect(),
    };
    print(&text)
}

fn lines(view: &StatusReport) -> Vec<String> {
    let mut lines = vec![view.headline.clone(), view.detail.clone()];
    lines.retain(|it| !it.is_empty());
    lines.extend(view.fleet.iter().map(|it| match it.store_reachable {
        true => format!(
            "Nodes in the fleet: {}. The counts are this node's.",
            it.nodes
        ),
        false => "The fleet's store cannot be reached.".to_owned(),
    }));

    let short_name = |it: &Card| printable(if is_long(&it.name) { "" } else { &it.name });
    let mut table = Table::new(&view.routes, &view.unit, short_name);
    table.text_column("state", |it| printable(&it.state));
    table.column("served", |it| count(it.traffic.recent.served as f64));
    table.column("failed", |it| count(it.traffic.recent.failed as f64));
    table.column("refused", |it| count(it.traffic.recent.refused as f64));
    table.column("retries", |it| count(it.traffic.recent.retries as f64));
    lines.extend([String::new(), table.lines.remove(0) + "  (last 10 s)"]);
    for (route, row) in view.routes.iter().zip(table.lines) {
        lines.extend(is_long(&route.name).then(|| route.name.clone()));
        lines.push(row);
        lines.extend(details(route).map(|it| format!("  {}", it.trim_end())));
    }

    if !view.outages.is_empty() {
        lines.extend([String::new(), "Outages".to_owned()]);
        lines.extend(view.outages.iter().flat_map(outage));
    }
    if view.omitted_outages > 0 {
        lines.push(format!("  and {} more", view.omitted_outages));
    }
    lines
}

/// A long name gets a line of its own above its row, so that it does not widen every row.
fn is_long(name: &str) -> bool {
    name.chars().count() > 40
}

fn details(route: &Card) -> impl Iterator<Item = String> {
    let summary = Some(route.summary.clone()).filter(|it| !it.is_empty());
    let reasons = route.reasons.iter().map(|it| {
        let (recent, total) = (count(it.recent as f64), count(it.total as f64));
        format!("{recent} {} ({total} in all): {}", it.outcome, it.text)
    });
    let parts = (route.parts.iter())
        .map(|it| format!("{} {}: {}. {}", it.kind, it.name, it.state, it.text));
    summary.into_iter().chain(reasons).chain(parts)
}

fn outage(it: &OutageSummary) -> [String; 2] {
    let (name, title, cost) = (&it.name, &it.title, &it.cost);
    let at = jiff::Timestamp::from_millisecond(it.at).unwrap_or_default();
    let seconds = count(it.length_ms.div_ceil(1_000) as f64);
    let unit = if it.ongoing { "s so far" } else { "s" };
    [
        format!("  {at:.0}  {name}: {title}, {seconds} {unit}; {cost}"),
        format!("    {}", it.cause),
    ]
}
