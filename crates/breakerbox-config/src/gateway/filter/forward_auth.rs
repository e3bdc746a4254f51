//! `ForwardAuth` asks another service whether a request may pass.

use std::fmt;
use std::time::Duration;

use http::HeaderName;

use super::{Filter, Reader, Syntax};
use crate::dialect::check_name;
use crate::gateway::Url;
use crate::gateway::args::Args;
use crate::gateway::read::server::timeout;
use crate::gateway::web::{identity_header_name, join};
use crate::source::scalar::spell;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct ForwardAuth {
    pub url: Url,
    /// The headers of a 2xx that go on to the upstream.
    pub response_headers: Vec<HeaderName>,
    /// For the whole reply.
    pub timeout: Duration,
    /// A key of [`Config::breakers`](crate::Config::breakers).
    pub breaker: String,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("ForwardAuth", &["uri", "responseHeaders"], read)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let headers = args.restricting_list("responseHeaders");
    let (name, timeout) = (args.value("name"), args.parse("timeout", timeout));
    let url = args.required("uri")?.parse(Url::parse)?;
    let breaker = match name {
        Some(name) => name.text().to_owned(),
        None => format!("auth@{}:{}", url.address.authority.host(), url.address.port),
    };
    let (dialects, timeout) = (&mut *reader.dialects, timeout.unwrap_or(TIMEOUT));
    if !dialects.breakers.contains_key(&breaker) {
        check_name(&breaker, args.node());
        let config = dialects.own_breaker();
        dialects.breakers.insert(breaker.clone(), config);
    }
    let headers = headers?.into_iter();
    Some(Filter::ForwardAuth(ForwardAuth {
        url,
        response_headers: (headers.filter_map(|it| it.parse(identity_header_name))).collect(),
        timeout,
        breaker,
    }))
}

/// Moves breakers, bulkheads, retries and hedges behind the filters that decide who may pass. So a
/// fallback serves nobody who was not admitted, and the time that it takes to ask is no upstream's.
pub(crate) fn decide_first(mut filters: Vec<Filter>) -> Vec<Filter> {
    use Filter::{Bulkhead, CircuitBreaker, ForwardAuth, Hedge, RequireClaim, Retry};
    let decides = |filter: &Filter| matches!(filter, ForwardAuth(_) | RequireClaim(_));
    if let Some(last) = filters.iter().rposition(decides) {
        filters[..=last]
            .sort_by_key(|it| matches!(it, Bulkhead(_) | CircuitBreaker(_) | Hedge(_) | Retry(_)));
    }
    filters
}

impl fmt::Display for ForwardAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (url, timeout) = (&self.url, spell(self.timeout));
        write!(f, "ForwardAuth {url}; timeout {timeout}")?;
        write!(f, "; breaker {}", self.breaker)?;
        match self.response_headers.is_empty() {
            true => Ok(()),
            false => write!(f, "; passes on {}", join(&self.response_headers)),
        }
    }
}
