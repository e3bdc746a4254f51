//! Maps each request's path and method to its reply.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Method, Request, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::access::{Permission, Tokens};
use crate::lock::lock;
use crate::pending::PendingReplies;
use crate::reply::{self, AdminReply, ErrorReply};
use crate::sampler::Sampler;
use crate::{actuator, dashboard, hystrix, metrics, status};

const MAX_BODY_BYTES: usize = 16 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// The most replies that may read every breaker at once. Further requests wait, so that viewers cannot use all cores.
const CONCURRENT_RENDERS: usize = 2;

/// The state that all clones of an `Admin` share.
pub(crate) struct ServiceState {
    pub(crate) sources: Arc<status::Sources>,
    pub(crate) access: Tokens,
    pub(crate) switches: Mutex<Vec<Arc<dashboard::Switch>>>,
    pub(crate) ready: AtomicBool,
    sampler: Sampler,
    collectors: Vec<metrics::GatewayMetrics>,
    renders: Arc<Semaphore>,
    pending: PendingReplies,
}

impl ServiceState {
    pub(crate) fn new(
        sources: status::Sources,
        access: Tokens,
        collectors: Vec<metrics::GatewayMetrics>,
    ) -> Self {
        let sources = Arc::new(sources);
        Self {
            sampler: Sampler::start(Arc::clone(&sources)),
            sources,
            access,
            switches: Mutex::default(),
            ready: AtomicBool::new(true),
            collectors,
            renders: Arc::new(Semaphore::new(CONCURRENT_RENDERS)),
            pending: PendingReplies::default(),
        }
    }

    fn scrape(&self) -> AdminReply {
        let sources = &self.sources;
        metrics::scrape(&sources.registry, &sources.watched, &self.collectors)
    }

    fn status(&self, query: &status::Query, permission: Permission) -> AdminReply {
        let may_control = permission == Permission::Control;
        let buttons = lock(&self.switches).iter().map(|it| it.button()).collect();
        let samples = self.sampler.samples();
        let report = status::report(&self.sources, &samples.history, query, may_control, buttons);
        drop(samples);
        reply::json(&report)
    }
}

enum Resource {
    Live,
    Ready,
    Asset(&'static dashboard::Asset),
    Metrics,
    Health,
    Breakers(Option<String>),
    /// `NAME` or `NAME/TYPE`, if either is given.
    Events(Option<String>),
    HystrixStream,
    Status,
    DashboardSwitch,
}

impl Resource {
    fn of(path: &str) -> Option<Self> {
        let bare = path.strip_suffix('/').unwrap_or(path);
        Some(match bare {
            "/livez" | "/actuator/health/liveness" => Self::Live,
            "/readyz" | "/actuator/health/readiness" => Self::Ready,
            "/metrics" | "/actuator/prometheus" => Self::Metrics,
            "/actuator/health" => Self::Health,
            "/actuator/circuitbreakers" => Self::Breakers(None),
            "/actuator/circuitbreakerevents" => Self::Events(None),
            "/hystrix.stream" | "/actuator/hystrix.stream" => Self::HystrixStream,
            "/status" => Self::Status,
            "/dashboard/switch" => Self::DashboardSwitch,
            _ => {
                if let Some(name) = bare.strip_prefix("/actuator/circuitbreakers/") {
                    Self::Breakers(Some(decode(name)?))
                } else if let Some(rest) = bare.strip_prefix("/actuator/circuitbreakerevents/") {
                    Self::Events(Some(decode(rest)?))
                } else {
                    Self::Asset(dashboard::asset(path)?)
                }
            }
        })
    }

    fn methods(&self) -> &'static str {
        match self {
            Self::Breakers(_) => "GET, HEAD, POST",
            Self::DashboardSwitch => "POST",
            _ => "GET, HEAD",
        }
    }

    /// Whether the resource needs no token. Such resources reveal nothing about the breakers.
    fn is_public(&self) -> bool {
        matches!(self, Self::Live | Self::Ready | Self::Asset(_))
    }
}

fn decode(text: &str) -> Option<String> {
    Some(percent_decode_str(text).decode_utf8().ok()?.into_owned())
}

/// Answers one request. Any prefix that the service is mounted under must already be removed from the path.
pub(crate) async fn respond<B>(
    state: Arc<ServiceState>,
    request: Request<B>,
) -> Result<AdminReply, Infallible>
where
    B: Body,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let answer = answer(&state, request).await;
    Ok(answer.unwrap_or_else(ErrorReply::into_reply))
}

async fn answer<B>(state: &Arc<ServiceState>, request: Request<B>) -> Result<AdminReply, ErrorReply>
where
    B: Body,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let (head, body) = request.into_parts();
    let resource = Resource::of(head.uri.path()).ok_or_else(|| {
        let message = "no such path; try /, /status, /metrics or /actuator/circuitbreakers";
        ErrorReply::new(StatusCode::NOT_FOUND, message)
    })?;
    let permission = match resource.is_public() {
        true => Permission::Read,
        false => state.access.permission_of(&head)?,
    };
    if !resource.methods().split(", ").any(|it| it == head.method) {
        return Err(ErrorReply::wrong_method(resource.methods()));
    }
    let is_post = head.method == Method::POST;
    if is_post && permission != Permission::Control {
        let message = match state.access.has_token() {
            true => "this token may only read",
            false => "control through a gateway needs an admin token",
        };
        return Err(ErrorReply::new(StatusCode::FORBIDDEN, message));
    }
    let (registry, is_ready) = (state.sources.registry.clone(), state.ready.load(Relaxed));
    match resource {
        Resource::Live => Ok(actuator::readiness(true)),
        Resource::Ready => Ok(actuator::readiness(is_ready)),
        Resource::Asset(asset) => Ok(asset.reply()),
        Resource::Metrics => render(state, |it| Ok(it.scrape())).await,
        Resource::Health => render(state, move |_| Ok(actuator::health(&registry, is_ready))).await,
        Resource::Breakers(name) if is_post => {
            actuator::update_state(&registry, name, read_json(body).await?)
        }
        Resource::Breakers(name) => {
            render(state, move |_| actuator::breakers(&registry, name)).await
        }
        Resource::Events(filter) => render(state, |it| actuator::events(&it.sources, filter)).await,
        Resource::HystrixStream => Ok(hystrix::stream(state.sampler.batches.subscribe())),
        Resource::Status => {
            let query = status::Query::parse(head.uri.query().unwrap_or_default());
            render(state, move |it| Ok(it.status(&query, permission))).await
        }
        Resource::DashboardSwitch => {
            let press: dashboard::Press = read_json(body).await?;
            let answer = press.apply(&lock(&state.switches));
            let unknown = || ErrorReply::new(StatusCode::NOT_FOUND, "no such switch");
            Ok(reply::json(&answer.ok_or_else(unknown)?))
        }
    }
}

/// Runs `write` on a blocking thread. Writing out thousands of breakers takes milliseconds, which would delay the
/// program's own calls on the runtime's threads.
async fn render(
    state: &Arc<ServiceState>,
    write: impl FnOnce(&ServiceState) -> Result<AdminReply, ErrorReply> + Send + 'static,
) -> Result<AdminReply, ErrorReply> {
    let permit = Arc::clone(&state.renders).acquire_owned().await;
    let source = Arc::clone(state);
    let task = tokio::task::spawn_blocking(move || write(&source).map(|reply| (reply, permit)));
    // The permit is held until the reply fits among the pending replies, which bounds how many replies wait for
    // memory.
    let (reply, _permit) = task
        .await
        .map_err(|error| ErrorReply::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))??;
    Ok(reply::pending(&state.pending, reply).await)
}

/// Reads a JSON body. The content type is ignored, because `curl -d` labels JSON as a form.
async fn read_json<T: DeserializeOwned, B>(body: B) -> Result<T, ErrorReply>
where
    B: Body,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let reading = Limited::new(body, MAX_BODY_BYTES).collect();
    let body = timeout(BODY_TIMEOUT, reading).await.map_err(|_| {
        let message = format!("the body did not arrive within {BODY_TIMEOUT:?}");
        ErrorReply::new(StatusCode::REQUEST_TIMEOUT, message)
    })?;
    let body = body.map_err(|error| {
        if error.is::<LengthLimitError>() {
            let message = format!("the body is longer than {MAX_BODY_BYTES} bytes");
            ErrorReply::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        } else {
            ErrorReply::bad_request(format!("the body could not be read: {error}"))
        }
    })?;
    let bytes = body.to_bytes();
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    serde_json::from_str(&text).map_err(|error| {
        ErrorReply::bad_request(format!(
            r#"the body must be JSON, such as {{"updateState": "FORCE_OPEN"}}: {error}"#
        ))
    })
}
