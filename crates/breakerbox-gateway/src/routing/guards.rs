//! The checks that run before a route's filters: identity headers, CORS and bearer tokens.

use http::header::ACCESS_CONTROL_REQUEST_HEADERS;

use super::table::RouteTable;
use crate::access::cors::preflight_method;
use crate::access::{IdentityHeaders, Verifier};
use crate::config::{Cors, PathPattern};
use crate::exchange::hop_by_hop::lists;
use crate::exchange::{Exchange, Failure, Request};
use crate::filter::Filter;
use crate::load::GatewayConfig;
use crate::predicate::Predicate;
use crate::predicate::patterns::is_for_path;

#[derive(Default)]
pub(crate) struct Guards {
    pub(super) identity_headers: IdentityHeaders,
    /// Each route's CORS settings, by the route's number. The list is empty if no route has any.
    route_cors: Vec<Option<Cors>>,
    path_cors: Vec<(PathPattern, Cors)>,
    pub(crate) tokens: Option<Verifier>,
}

impl Guards {
    pub(crate) fn new(config: &GatewayConfig, tokens: Option<Verifier>) -> Self {
        let route_cors = config.routes.iter().map(|route| route.cors.clone());
        let has_route_cors = config.routes.iter().any(|route| route.cors.is_some());
        let filters = config.routes.iter().flat_map(|route| &route.filters);
        Self {
            identity_headers: IdentityHeaders::new(filters.flat_map(Filter::identity_headers)),
            route_cors: route_cors.filter(|_| has_route_cors).collect(),
            path_cors: config.cors.clone(),
            tokens,
        }
    }

    /// The CORS settings of the route that serves `request`, or else the settings for its path. A
    /// preflight gets the settings of the request that it announces.
    pub(super) fn cors(
        &self,
        request: &mut Request,
        exchange: &Exchange,
        routes: &RouteTable,
    ) -> Option<&Cors> {
        if self.route_cors.is_empty() && self.path_cors.is_empty() {
            return None;
        }
        let of_route = |number: usize| self.route_cors.get(number)?.as_ref();
        let mut route = exchange.route.get();
        if let Some(method) = preflight_method(request) {
            let own = std::mem::replace(&mut request.method, method);
            // A preflight names the real request's headers without their values, and has no cookies.
            let is_waived = |number, predicate: &Predicate| {
                of_route(number).is_some()
                    && match predicate {
                        Predicate::Header(name, _) => lists(
                            &request.headers,
                            ACCESS_CONTROL_REQUEST_HEADERS,
                            name.as_str(),
                        ),
                        predicate => matches!(predicate, Predicate::Cookie(..)),
                    }
            };
            let found = routes.find_waiving(request, request.path(), |_| true, is_waived);
            (route, request.method) = (found.map(|(number, _)| number), own);
        }
        let cors = route.and_then(of_route).or_else(|| {
            let mut all = self.path_cors.iter();
            all.find_map(|(pattern, cors)| is_for_path(pattern, request.path()).then_some(cors))
        })?;
        exchange.route.set(route);
        Some(cors)
    }
}

/// Verifies a token that is not cached. On a public path an invalid token is ignored, so that a
/// client can still ask for a new token.
pub(super) async fn check_token(
    tokens: &Verifier,
    request: &Request,
    exchange: &Exchange,
) -> Result<(), Box<Failure>> {
    let is_public =
        (tokens.rules.public_paths.iter()).any(|pattern| is_for_path(pattern, request.path()));
    match tokens.verify(&request.headers, !is_public).await {
        Ok(claims) => _ = exchange.claims.set(claims),
        Err(_) if is_public => {}
        Err(refusal) => return Err(refusal),
    }
    Ok(())
}
