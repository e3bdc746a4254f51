//! A route: its predicates, its filters and its target.

use std::fmt;

use crate::config::template::ForwardPath;
use crate::config::{Address, Cors, PathPattern, PathTemplate, Timeouts};
use crate::filter::Filter;
use crate::predicate::Predicate;

/// A route, with default filters merged in and every default resolved.
#[derive(Clone, Debug)]
pub struct Route {
    /// The configured `id`, or else `route-` and a hash of the `uri` and predicates. As in Spring,
    /// two routes may have the same id, which gets a warning.
    pub id: String,
    pub target: Target,
    /// The conditions, all of which a request must meet.
    pub predicates: Vec<Predicate>,
    /// The filters, outermost first.
    pub filters: Vec<Filter>,
    /// The names of the filters that `ignore-filters` leaves out.
    pub left_out: Vec<String>,
    /// The route's own CORS settings, which replace the settings by path.
    pub cors: Option<Cors>,
    pub timeouts: Timeouts,
    /// Whether the gateway adds forwarding headers for a client that is not a trusted proxy.
    /// Spring's routes only remove such a client's forwarding headers.
    pub introduces_clients: bool,
}

/// What is known of a route even if it has errors, so that one run of `check` finds every problem.
#[derive(Clone, Debug)]
pub struct Outline {
    pub id: String,
    /// The patterns of each `Path` predicate.
    pub paths: Vec<Vec<PathPattern>>,
    pub forwards: Vec<ForwardPath>,
}

/// Where a route sends requests.
#[derive(Clone, Debug)]
pub enum Target {
    Address(Address),
    /// `lb://NAME`: a key of [`GatewayConfig::services`](super::GatewayConfig::services).
    Service(String),
    /// `forward:/path`: another route or a fixed reply.
    Forward(PathTemplate),
    /// `no://op`: an empty 200, which the filters may change.
    NoOp,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Service(name) => write!(f, "lb://{name}"),
            Self::Forward(path) => write!(f, "forward:{path}"),
            Self::NoOp => f.write_str("no://op"),
        }
    }
}
