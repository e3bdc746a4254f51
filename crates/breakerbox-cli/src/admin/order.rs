//! `breakerbox open`, `disable` and `reset`, which override or reset one breaker of a running gateway.

use std::collections::BTreeSet;

use breakerbox_admin::internals::json::{CardPart, StatusReport};
use hyper::StatusCode;
use serde_json::json;

use super::client::{AdminAddress, AdminClient};
use crate::output::{CommandError, print};
use crate::text::printable;

const HELP: &str = "\
Examples:
  breakerbox open orders                     refuse every request of a breaker or route
  breakerbox open orders@10.0.0.7:8080       take one instance out
  breakerbox reset 'orders GET /pdf/{id}'    let an endpoint that is cut off back in

`breakerbox status` shows the names. The token is read from BREAKERBOX_ADMIN_TOKEN.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct OrderArgs {
    /// A breaker; or a route, an endpoint or an instance's address that has one breaker
    name: String,

    /// Take NAME as a breaker's name, though a route has the same name
    #[arg(long)]
    breaker: bool,

    #[command(flatten)]
    target: AdminAddress,
}

/// `update` is the admin API's word for the order.
pub(crate) fn run(args: &OrderArgs, update: &str) -> Result<(), CommandError> {
    let (admin, name) = (AdminClient::at(&args.target)?, args.name.as_str());
    let (view, _) = admin.status()?;
    let breaker = match args.breaker {
        true => name,
        false => breaker_of(name, &view).map_err(|it| CommandError::Input(printable(&it)))?,
    };
    let order = json!({"name": breaker, "updateState": update});
    let reply = admin.ask("/actuator/circuitbreakers", Some(order))?;
    let reply = reply.ok_or_else(|| CommandError::Input(printable(&unknown(name, &view))))?;
    let state = reply["currentState"].as_str();
    let state = state.ok_or_else(|| admin.wrong_server(StatusCode::OK))?;
    let state = state.to_lowercase().replace('_', " ");
    let mut told = format!("The breaker {breaker} is now {state}.");
    let sharing = parts(&view).filter(|it| it.2 == breaker).map(|it| it.0);
    let sharing = Vec::from_iter(BTreeSet::from_iter(sharing));
    if sharing.len() > 1 {
        told += &format!(" These {}s share it: {}.", view.unit, sharing.join(", "));
    }
    print(&(printable(&told) + "\n"))
}

/// Lists each part that has a breaker, as the route's name, the part and the breaker's name.
fn parts(view: &StatusReport) -> impl Iterator<Item = (&str, &CardPart, &str)> {
    view.routes.iter().flat_map(|route| {
        (route.parts.iter()).filter_map(|it| Some((&*route.name, it, it.breaker.as_deref()?)))
    })
}

/// Resolves `name` to one breaker. An unlisted name is returned as it is, since a breaker may still have it.
fn breaker_of<'a>(name: &'a str, view: &'a StatusReport) -> Result<&'a str, String> {
    // A name may have been copied from `status`, with its escapes.
    let is_named = |text: &str| text == name || printable(text) == name;
    let mut found = BTreeSet::new();
    for (route, part, breaker) in parts(view) {
        let is_routes = part.kind == "circuit" && is_named(route);
        if is_routes && is_named(breaker) {
            return Ok(breaker);
        }
        let address = part.name.rsplit_once('@').map(|it| it.1);
        if is_routes || is_named(breaker) || is_named(&part.name) || address == Some(name) {
            found.insert(breaker);
        }
    }
    match Vec::from_iter(found)[..] {
        [] => Ok(name),
        [only] => Ok(only),
        ref several => Err(format!(
            "{name:?} leads to several breakers; name one of {several:?}, with --breaker"
        )),
    }
}

fn unknown(name: &str, view: &StatusReport) -> String {
    let instances = parts(view).filter(|(route, part, _)| {
        let service = part.name.rsplit_once('@').map(|it| it.0);
        part.kind == "instance" && (*route == name || service == Some(name))
    });
    let instances = Vec::from_iter(BTreeSet::from_iter(instances.map(|it| it.2)));
    let unit = &view.unit;
    if !instances.is_empty() {
        format!("{name:?} has no circuit breaker of its own; its instances are {instances:?}")
    } else if view.routes.iter().any(|it| it.name == name) {
        format!("the {unit} {name:?} has no circuit breaker of its own")
    } else {
        format!(
            "no breaker, route or instance is named {name:?}; `breakerbox status` shows the names"
        )
    }
}
