//! The first phase of a start or reload, which `breakerbox check` also runs.

use std::collections::HashSet;
use std::sync::Arc;

use breakerbox::Registry;
use tokio_rustls::TlsAcceptor;

use crate::access::Verifier;
use crate::config::{Address, Scheme};
use crate::error::Error;
use crate::filter::Filter;
use crate::load::{GatewayConfig, Route, Target};
use crate::net::tls::{self, Connectors};
use crate::upstream::ClusterSpec;
use crate::{control, fleet};

pub(super) const MAX_BREAKERS: u32 = 1_000_000;

/// The parts of a plan that can fail to build: clusters, TLS and the keys for tokens.
pub(crate) struct Prepared {
    pub(super) clusters: Vec<ClusterSpec>,
    pub(super) connectors: Connectors,
    pub(super) tokens: Option<Verifier>,
    pub(super) acceptor: Option<TlsAcceptor>,
}

impl Prepared {
    /// Reads certificates and keys. It resolves no name, opens no connection, and starts no thread.
    pub(crate) fn new(config: &GatewayConfig) -> Result<Self, Error> {
        // A scratch registry refuses the names and settings that the gateway's registry would.
        let registry = Registry::builder().capacity(MAX_BREAKERS).build();
        let registry = registry.map_err(Error::new)?;
        if let Some(admin) = &config.admin {
            control::admin(admin, &registry, Arc::default())?;
        }
        if let Some(fleet) = &config.fleet {
            fleet::check(fleet)?;
        }
        for (name, breaker) in &config.base.breakers {
            let made = registry.configure(name, breaker.settings.clone());
            made.map_err(|error| Error::new(format!("breaker {name:?}: {error}")))?;
        }
        let (mut clusters, mut uris) = (Vec::new(), HashSet::new());
        for route in &config.routes {
            // A service's cluster is made once, however many routes lead to it.
            let address = match &route.target {
                Target::Address(address) => Some(address),
                Target::Service(name) if uris.insert(route.target.to_string()) => {
                    clusters.push(service_cluster(name, route, config, &registry)?);
                    None
                }
                _ => None,
            };
            let servers = route.filters.iter().filter_map(Filter::server);
            let addresses = address.into_iter().chain(servers);
            let unlisted = addresses.filter(|address| uris.insert(address.to_string()));
            clusters.extend(unlisted.map(|address: &Address| ClusterSpec {
                service: None,
                addresses: vec![address.clone()],
                health_check: None,
            }));
        }
        let keys = config.jwt.as_ref().and_then(|jwt| jwt.keys.url());
        let addresses = clusters.iter().flat_map(|it| &it.addresses);
        let uses_tls =
            (addresses.chain(keys.map(|url| &url.address))).any(|it| it.scheme == Scheme::Https);
        Ok(Self {
            clusters,
            connectors: Connectors::new(&config.upstream, uses_tls, keys.is_some())?,
            tokens: config.jwt.as_ref().map(Verifier::new).transpose()?,
            acceptor: config.tls.as_ref().map(tls::acceptor).transpose()?,
        })
    }
}

fn service_cluster(
    name: &str,
    route: &Route,
    config: &GatewayConfig,
    registry: &Registry,
) -> Result<ClusterSpec, Error> {
    let spec = ClusterSpec {
        service: Some(name.to_owned()),
        addresses: config.services[name].clone(),
        health_check: config.health_checks.get(name).cloned(),
    };
    // Check the instance breakers' names now. Discovery creates the breakers later, when it cannot fail.
    for address in spec.addresses.iter().filter(|_| spec.addresses.len() > 1) {
        let settings = config.upstream.instance_breaker.clone();
        let made = registry.configure(&spec.breaker_name(address, None), settings);
        made.map_err(|error| Error::new(format!("route {:?}: {error}", route.id)))?;
    }
    Ok(spec)
}
