//! `breakerbox open`, `disable` and `reset`: the dashboard's orders to one breaker.

use std::collections::BTreeSet;

use hyper::StatusCode;
use serde_json::json;

use super::view::View;
use super::{Admin, Target};
use crate::simulate::text::printable;
use crate::{Failure, print};

const HELP: &str = "\
Examples:
  breakerbox open orders                     refuse every request of a breaker or route
  breakerbox open orders@10.0.0.7:8080       take one instance out
  breakerbox reset 'orders GET /pdf/{id}'    let an endpoint that is cut off back in

`breakerbox status` shows the names. The token is read from BREAKERBOX_ADMIN_TOKEN.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Args {
    /// A breaker; or a route, an endpoint or an instance's address that has one breaker
    name: String,

    #[command(flatten)]
    target: Target,
}

/// `update` is the admin API's word for the order.
pub(crate) fn run(args: &Args, update: &str) -> Result<(), Failure> {
    let admin = Admin::at(&args.target)?;
    let give = |name: &str| {
        let order = json!({"name": name, "updateState": update});
        admin.ask("/actuator/circuitbreakers", Some(order))
    };
    let reply = match give(&args.name)? {
        Err(refusal) if refusal.status == StatusCode::NOT_FOUND => {
            give(breaker_of(&args.name, &admin.view()?.0)?)?
        }
        reply => reply,
    };
    let reply = reply.map_err(|refusal| admin.explain(refusal))?;
    let told = reply["circuitBreakerName"]
        .as_str()
        .zip(reply["currentState"].as_str());
    let (name, state) = told.ok_or_else(|| admin.is_other_server(StatusCode::OK))?;
    let state = state.to_lowercase().replace('_', " ");
    print(&(printable(&format!("The breaker {name} is now {state}.")) + "\n"))
}

/// The one breaker of the route, endpoint or instance that has this name.
fn breaker_of<'a>(name: &str, view: &'a View) -> Result<&'a str, Failure> {
    let is_named =
        |text: &str| text == name || text.rsplit_once('@').is_some_and(|it| it.1 == name);
    let parts = view.routes.iter().flat_map(|route| {
        let parts = route.parts.iter();
        parts.filter(|it| is_named(&it.name) || (it.kind == "circuit" && route.name == name))
    });
    let breakers = BTreeSet::from_iter(parts.filter_map(|it| it.breaker.as_deref()));
    let message = match Vec::from_iter(breakers)[..] {
        [only] => return Ok(only),
        [] if view.routes.iter().any(|it| it.name == name) => {
            format!("the {} {name:?} has no circuit breaker", view.unit)
        }
        [] => format!(
            "no breaker, route or instance is named {name:?}; `breakerbox status` shows the names"
        ),
        ref several => format!("{name:?} has several breakers; name one of {several:?}"),
    };
    Err(Failure::Input(printable(&message)))
}
