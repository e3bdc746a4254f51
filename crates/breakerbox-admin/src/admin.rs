//! The service and its builder.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use breakerbox::{Observable, Registry};
use derive_more::Debug;
use http::{Request, Response};
use http_body::Body;

use crate::access::Tokens;
use crate::endpoints::{self, ServiceState};
use crate::error::Error;
use crate::events::EventLog;
use crate::metrics::{GatewayMetrics, Metrics};
use crate::reply::AdminBody;
use crate::server::AdminServer;
use crate::status::{RouteSource, Sources};

/// The admin API, metrics and dashboard of one [`Registry`]. Clones share everything.
///
/// Give it a port of its own with [`bind`](Self::bind), or mount it, under any prefix, as a tower or
/// hyper service:
///
/// ```
/// use breakerbox::Registry;
/// use breakerbox_admin::Admin;
///
/// let admin = Admin::builder(Registry::new()).token("a long random text").build();
/// assert!(admin.is_err(), "a token has no spaces");
///
/// let admin = Admin::builder(Registry::new()).token("0f9c1e7a55d24b38").build()?;
/// let app: axum::Router = axum::Router::new().nest_service("/admin", admin);
/// # Ok::<(), breakerbox_admin::Error>(())
/// ```
///
/// A mounted service cannot see where your server listens. Set a token, or pass the address to
/// [`check_address`](Self::check_address).
#[derive(Clone, Debug)]
#[debug("Admin {{ registry: {:?}, .. }}", state.sources.registry)]
pub struct Admin {
    pub(crate) state: Arc<ServiceState>,
}

impl Admin {
    /// Starts building the service of a registry.
    pub fn builder(registry: Registry) -> AdminBuilder {
        AdminBuilder {
            registry,
            token: None,
            read_only_token: None,
            watched: Vec::new(),
            collectors: Vec::new(),
            routes: None,
        }
    }

    /// Sets what `/readyz` and `/actuator/health` say. A new service is ready.
    pub fn set_ready(&self, ready: bool) {
        self.state.ready.store(ready, Relaxed);
    }

    /// Checks that the service may listen on an address.
    ///
    /// # Errors
    ///
    /// The address is not a loopback address, and there is no token.
    pub fn check_address(&self, address: SocketAddr) -> Result<(), Error> {
        if self.state.access.has_token() || address.ip().to_canonical().is_loopback() {
            Ok(())
        } else {
            Err(Error(format!(
                "the admin address {address} is reachable from other machines: \
                 set an admin token, or listen on 127.0.0.1:{}",
                address.port()
            )))
        }
    }

    /// Opens a port for the service.
    ///
    /// # Errors
    ///
    /// [`check_address`](Self::check_address) or the system refuses the address.
    pub async fn bind(&self, address: SocketAddr) -> Result<AdminServer, Error> {
        self.check_address(address)?;
        let refused = |error| {
            Error(format!(
                "cannot listen on the admin address {address}: {error}"
            ))
        };
        AdminServer::bind(Arc::clone(&self.state), address).map_err(refused)
    }
}

type ReplyFuture = Pin<Box<dyn Future<Output = Result<Response<AdminBody>, Infallible>> + Send>>;

impl<B> hyper::service::Service<Request<B>> for Admin
where
    B: Body<Data: Send> + Send + 'static,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    type Response = Response<AdminBody>;
    type Error = Infallible;
    type Future = ReplyFuture;

    fn call(&self, request: Request<B>) -> ReplyFuture {
        Box::pin(endpoints::respond(Arc::clone(&self.state), request))
    }
}

impl<B> tower_service::Service<Request<B>> for Admin
where
    B: Body<Data: Send> + Send + 'static,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    type Response = Response<AdminBody>;
    type Error = Infallible;
    type Future = ReplyFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> ReplyFuture {
        hyper::service::Service::call(self, request)
    }
}

/// Builds an [`Admin`].
#[must_use]
#[derive(Debug)]
#[debug("AdminBuilder {{ registry: {registry:?}, .. }}")]
pub struct AdminBuilder {
    registry: Registry,
    token: Option<String>,
    read_only_token: Option<String>,
    watched: Vec<Arc<dyn Observable>>,
    collectors: Vec<GatewayMetrics>,
    routes: Option<Arc<dyn RouteSource>>,
}

impl AdminBuilder {
    /// Sets the bearer token that may read and control. Space around it is dropped, and a blank
    /// token is an error.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Sets a bearer token that may only read, for scrapers and wall screens. If it is the only
    /// token, nobody can control.
    pub fn read_only_token(mut self, token: impl Into<String>) -> Self {
        self.read_only_token = Some(token.into());
        self
    }

    /// Adds the metrics of a pipeline of any kind, of one policy, or of all that a config file built.
    /// Policies of one kind and name are added up.
    ///
    /// Each pipeline gets a card on the dashboard, with what its callers got. Its breaker joins the
    /// registry if it has a name that is free there, and is then listed and controlled like any other.
    ///
    /// ```
    /// use breakerbox::{Bulkhead, Pipeline, Registry};
    /// use breakerbox_admin::Admin;
    ///
    /// let registry = Registry::new();
    /// let orders = Pipeline::builder().bulkhead(Bulkhead::new(20)?).breaker(registry.get("orders")).build()?;
    /// let admin = Admin::builder(registry).watch(orders.clone()).build()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn watch(mut self, policies: impl Observable) -> Self {
        self.watched.push(Arc::new(policies));
        self
    }

    /// Adds the gateway's metrics, and is not covered by the compatibility promise. `collect` runs
    /// at each scrape, on a thread that may block.
    #[doc(hidden)]
    pub fn metrics(mut self, collect: impl Fn(&mut Metrics) + Send + Sync + 'static) -> Self {
        self.collectors.push(Box::new(collect));
        self
    }

    /// Shows a gateway's routes on the dashboard. This method is not covered by the compatibility promise.
    #[doc(hidden)]
    pub fn routes(mut self, routes: Arc<dyn RouteSource>) -> Self {
        self.routes = Some(routes);
        self
    }

    /// Builds the service, which from now on keeps the registry's recent transitions.
    ///
    /// # Errors
    ///
    /// A token is blank or could not be sent in a header, or both tokens are the same.
    pub fn build(self) -> Result<Admin, Error> {
        let access = Tokens::new(self.token.as_deref(), self.read_only_token.as_deref())?;
        for breaker in self.watched.iter().filter_map(|it| it.own_breaker()) {
            self.registry.adopt(breaker);
        }
        let sources = Sources {
            events: EventLog::attach(&self.registry),
            registry: self.registry,
            watched: self.watched,
            routes: self.routes,
        };
        let state = Arc::new(ServiceState::new(sources, access, self.collectors));
        Ok(Admin { state })
    }
}
