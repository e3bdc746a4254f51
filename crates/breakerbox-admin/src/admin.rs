//! The service and its builder.

use std::convert::Infallible;
use std::fmt;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use breakerbox::Registry;
use http::{Request, Response};
use http_body::Body;
use tokio::sync::Semaphore;

use crate::access::Access;
use crate::error::{Cause, Error};
use crate::events::EventLog;
use crate::internals::Switch;
use crate::outbox::Outbox;
use crate::{AdminBody, AdminServer, Metrics, hystrix, routes};

/// Replies that read every breaker wait their turn, so that viewers cannot take over the machine.
const CONCURRENT_RENDERS: usize = 2;

type Collector = Box<dyn Fn(&mut Metrics) + Send + Sync>;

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
#[derive(Clone)]
pub struct Admin {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub(crate) registry: Registry,
    pub(crate) access: Access,
    pub(crate) events: EventLog,
    pub(crate) collectors: Vec<Collector>,
    pub(crate) hystrix: hystrix::Feed,
    pub(crate) switches: Mutex<Vec<Arc<dyn Switch>>>,
    pub(crate) renders: Arc<Semaphore>,
    pub(crate) outbox: Outbox,
    pub(crate) ready: AtomicBool,
}

impl Admin {
    /// Starts building the service of a registry.
    pub fn builder(registry: Registry) -> AdminBuilder {
        AdminBuilder {
            registry,
            token: None,
            read_only_token: None,
            collectors: Vec::new(),
        }
    }

    /// Sets what `/readyz` and `/actuator/health` say. It starts ready.
    pub fn set_ready(&self, ready: bool) {
        self.shared.ready.store(ready, Relaxed);
    }

    /// Checks that the service may listen on an address.
    ///
    /// # Errors
    ///
    /// The address is not a loopback address, and there is no token.
    pub fn check_address(&self, address: SocketAddr) -> Result<(), Error> {
        if self.shared.access.has_token() || address.ip().to_canonical().is_loopback() {
            Ok(())
        } else {
            Err(Error(Cause::Unprotected(address)))
        }
    }

    /// Opens a port for the service.
    ///
    /// # Errors
    ///
    /// [`check_address`](Self::check_address) or the system refuses the address.
    pub async fn bind(&self, address: SocketAddr) -> Result<AdminServer, Error> {
        self.check_address(address)?;
        AdminServer::bind(self.clone(), address)
            .await
            .map_err(|error| Error(Cause::Bind(address, error)))
    }

    /// Answers one request, whose path must have lost any prefix that the service is mounted under.
    async fn handle<B>(&self, request: Request<B>) -> Response<AdminBody>
    where
        B: Body,
        B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let answer = routes::answer(&self.shared, request).await;
        answer.unwrap_or_else(|refusal| refusal.into_reply())
    }
}

type Answer = Pin<Box<dyn Future<Output = Result<Response<AdminBody>, Infallible>> + Send>>;

impl<B> hyper::service::Service<Request<B>> for Admin
where
    B: Body<Data: Send> + Send + 'static,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    type Response = Response<AdminBody>;
    type Error = Infallible;
    type Future = Answer;

    fn call(&self, request: Request<B>) -> Answer {
        let admin = self.clone();
        Box::pin(async move { Ok(admin.handle(request).await) })
    }
}

impl<B> tower_service::Service<Request<B>> for Admin
where
    B: Body<Data: Send> + Send + 'static,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    type Response = Response<AdminBody>;
    type Error = Infallible;
    type Future = Answer;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Answer {
        hyper::service::Service::call(self, request)
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin")
            .field("registry", &self.shared.registry)
            .finish_non_exhaustive()
    }
}

/// Builds an [`Admin`].
#[must_use]
pub struct AdminBuilder {
    registry: Registry,
    token: Option<String>,
    read_only_token: Option<String>,
    collectors: Vec<Collector>,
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

    /// Adds the gateway's metrics, and is not covered by the compatibility promise. `collect` runs
    /// at each scrape, on a thread that may block.
    #[doc(hidden)]
    pub fn metrics(mut self, collect: impl Fn(&mut Metrics) + Send + Sync + 'static) -> Self {
        self.collectors.push(Box::new(collect));
        self
    }

    /// Builds the service, which from now on keeps the registry's recent transitions.
    ///
    /// # Errors
    ///
    /// A token is blank or could not be sent in a header, or both tokens are the same.
    pub fn build(self) -> Result<Admin, Error> {
        let shared = Shared {
            access: Access::new(self.token.as_deref(), self.read_only_token.as_deref())?,
            events: EventLog::attach(&self.registry),
            registry: self.registry,
            collectors: self.collectors,
            hystrix: hystrix::Feed::default(),
            switches: Mutex::default(),
            renders: Arc::new(Semaphore::new(CONCURRENT_RENDERS)),
            outbox: Outbox::default(),
            ready: AtomicBool::new(true),
        };
        Ok(Admin {
            shared: Arc::new(shared),
        })
    }
}

impl fmt::Debug for AdminBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdminBuilder")
            .field("registry", &self.registry)
            .finish_non_exhaustive()
    }
}
