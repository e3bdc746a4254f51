//! `breakerbox status`: the dashboard's view, as a table or as JSON.

use super::view::{Outage, RouteStatus, View};
use super::{Admin, AdminAddress};
use crate::simulate::table::aligned;
use crate::simulate::text::{count, is_unprintable, printable};
use crate::{Failure, print};

const HELP: &str = "\
Examples:
  breakerbox status --admin 127.0.0.1:9090
  breakerbox status --json | jq '.routes[] | select(.level == \"bad\") | .name'

The token is read from BREAKERBOX_ADMIN_TOKEN, or else from BREAKERBOX_ADMIN_READ_ONLY_TOKEN.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Args {
    #[command(flatten)]
    target: AdminAddress,

    /// Print the admin port's whole answer as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<(), Failure> {
    let (view, json) = Admin::at(&args.target)?.view()?;
    if !args.json {
        return print(&String::from_iter(
            lines(&view).iter().map(|it| printable(it) + "\n"),
        ));
    }
    // JSON leaves some control characters as they are, and terminals obey them.
    let escape = |c: char| match c != '\n' && is_unprintable(c) {
        true => format!("\\u{:04x}", u32::from(c)),
        false => c.to_string(),
    };
    print(&String::from_iter(
        format!("{json:#}\n").chars().map(escape),
    ))
}

fn lines(view: &View) -> Vec<String> {
    let mut lines = vec![view.headline.clone(), view.detail.clone()];
    lines.extend(
        view.fleet
            .as_ref()
            .map(|fleet| match fleet.store_reachable {
                true => format!(
                    "Nodes in the fleet: {}. The counts are this node's.",
                    fleet.nodes
                ),
                false => "The fleet's store cannot be reached.".to_owned(),
            }),
    );
    lines.retain(|it| !it.is_empty());

    let headings = [
        &*view.unit,
        "state",
        "served",
        "failed",
        "refused",
        "retries",
    ];
    let mut rows = vec![headings.map(String::from).to_vec()];
    rows.extend(view.routes.iter().map(cells));
    // The table puts every column but the first flush right, and words read better flush left.
    let width = rows.iter().map(|it| it[1].len()).max().unwrap_or(0);
    for row in &mut rows {
        row[1] = format!("{:width$}", row[1]);
    }
    let table = aligned(&rows);
    let mut rows = table.lines().map(String::from);
    lines.extend([
        String::new(),
        rows.next().unwrap_or_default() + "  (last 10 s)",
    ]);
    for (route, row) in view.routes.iter().zip(rows) {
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

fn cells(route: &RouteStatus) -> Vec<String> {
    let recent = &route.recent;
    let counts = [recent.served, recent.failed, recent.refused, recent.retries];
    let name = if is_long(&route.name) {
        ""
    } else {
        &route.name
    };
    let texts = [printable(name), printable(&route.state)];
    texts.into_iter().chain(counts.map(count)).collect()
}

fn details(route: &RouteStatus) -> impl Iterator<Item = String> {
    let summary = Some(route.summary.clone()).filter(|it| !it.is_empty());
    let reasons = route.reasons.iter().map(|it| {
        let (recent, total) = (count(it.recent), count(it.total));
        format!("{recent} {} ({total} in all): {}", it.outcome, it.text)
    });
    let parts = (route.parts.iter())
        .map(|it| format!("{} {}: {}. {}", it.kind, it.name, it.state, it.text));
    summary.into_iter().chain(reasons).chain(parts)
}

fn outage(outage: &Outage) -> [String; 2] {
    let Outage {
        name,
        title,
        cause,
        cost,
        ..
    } = outage;
    let at = jiff::Timestamp::from_millisecond(outage.at).unwrap_or_default();
    let seconds = count((outage.length_ms / 1e3).ceil());
    let unit = if outage.ongoing { "s so far" } else { "s" };
    [
        format!("  {at:.0}  {name}: {title}, {seconds} {unit}; {cost}"),
        format!("    {cause}"),
    ]
}
