//! Which request gets which reply.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::access::{Access, Permission};
use crate::pending::PendingReplies;
use crate::reply::{self, Refusal, Reply};
use crate::sampler::Sampler;
use crate::{actuator, dashboard, hystrix, metrics, status};

const MAX_BODY_BYTES: usize = 16 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// Replies that read every breaker queue up, so that viewers cannot take over the machine.
const CONCURRENT_RENDERS: usize = 2;

/// All that the service holds. Each endpoint is given only the parts that it uses.
pub(crate) struct State {
    pub(crate) sources: Arc<status::Sources>,
    pub(crate) access: Access,
    pub(crate) switches: dashboard::Switches,
    pub(crate) ready: AtomicBool,
    sampler: Sampler,
    collectors: Vec<metrics::Collector>,
    renders: Arc<Semaphore>,
    pending: PendingReplies,
}

impl State {
    pub(crate) fn new(
        sources: status::Sources,
        access: Access,
        collectors: Vec<metrics::Collector>,
    ) -> Self {
        let sources = Arc::new(sources);
        Self {
            sampler: Sampler::start(Arc::clone(&sources)),
            sources,
            access,
            switches: dashboard::Switches::default(),
            ready: AtomicBool::new(true),
            collectors,
            renders: Arc::new(Semaphore::new(CONCURRENT_RENDERS)),
            pending: PendingReplies::default(),
        }
    }
}

enum Route {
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

impl Route {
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

    /// These hold no data, so a probe or a browser can fetch them without a token.
    fn is_public(&self) -> bool {
        matches!(self, Self::Live | Self::Ready | Self::Asset(_))
    }
}

fn decode(text: &str) -> Option<String> {
    Some(percent_decode_str(text).decode_utf8().ok()?.into_owned())
}

/// Answers one request, whose path must have lost any prefix that the service is mounted under.
pub(crate) async fn respond<B>(state: Arc<State>, request: Request<B>) -> Result<Reply, Infallible>
where
    B: Body,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    Ok(answer(&state, request)
        .await
        .unwrap_or_else(Refusal::into_reply))
}

async fn answer<B>(state: &Arc<State>, request: Request<B>) -> Result<Reply, Refusal>
where
    B: Body,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let (head, body) = request.into_parts();
    let route = Route::of(head.uri.path()).ok_or_else(|| {
        let message = "no such path; try /, /status, /metrics or /actuator/circuitbreakers";
        Refusal::new(StatusCode::NOT_FOUND, message)
    })?;
    let permission = if route.is_public() {
        Permission::Read
    } else {
        state.access.permission_of(&head)?
    };
    if !route.methods().split(", ").any(|name| name == head.method) {
        return Err(Refusal::wrong_method(route.methods()));
    }
    let is_post = head.method == Method::POST;
    if is_post && permission != Permission::Control {
        let message = match state.access.has_token() {
            true => "this token may only read",
            false => "control through a gateway needs an admin token",
        };
        return Err(Refusal::new(StatusCode::FORBIDDEN, message));
    }
    match route {
        Route::Live => Ok(probe(true)),
        Route::Ready => Ok(probe(state.ready.load(Relaxed))),
        Route::Asset(asset) => Ok(asset.reply()),
        Route::Metrics => {
            render(state, |state| {
                Ok(metrics::scrape(&state.sources.registry, &state.collectors))
            })
            .await
        }
        Route::Health => {
            render(state, |state| {
                Ok(actuator::health(
                    &state.sources.registry,
                    state.ready.load(Relaxed),
                ))
            })
            .await
        }
        Route::Breakers(name) if is_post => {
            actuator::update_state(&state.sources.registry, name, read_json(body).await?)
        }
        Route::Breakers(name) => {
            render(state, |state| {
                actuator::breakers(&state.sources.registry, name)
            })
            .await
        }
        Route::Events(filter) => {
            render(state, |state| {
                actuator::events(&state.sources.registry, &state.sources.events, filter)
            })
            .await
        }
        Route::HystrixStream => Ok(hystrix::stream(state.sampler.batches.subscribe())),
        Route::Status => {
            let query = status::Query::parse(head.uri.query().unwrap_or_default());
            let may_control = permission == Permission::Control;
            render(state, move |state| {
                let (buttons, samples) = (state.switches.buttons(), state.sampler.samples());
                let report = status::report(
                    &state.sources,
                    &samples.history,
                    &query,
                    may_control,
                    buttons,
                );
                drop(samples);
                Ok(reply::json(&report))
            })
            .await
        }
        Route::DashboardSwitch => state.switches.update(read_json(body).await?),
    }
}

fn probe(up: bool) -> Reply {
    let (code, status) = actuator::readiness(up);
    reply::with_status(code, reply::json(&serde_json::json!({ "status": status })))
}

/// Thousands of breakers take milliseconds to write out, which must not be taken from the threads
/// that carry the program's calls.
async fn render(
    state: &Arc<State>,
    write: impl FnOnce(&State) -> Result<Reply, Refusal> + Send + 'static,
) -> Result<Reply, Refusal> {
    let permit = Arc::clone(&state.renders).acquire_owned().await;
    let source = Arc::clone(state);
    let task = tokio::task::spawn_blocking(move || write(&source).map(|reply| (reply, permit)));
    // The permit is kept while the reply waits for room, which bounds the replies that wait.
    let (reply, _permit) = task
        .await
        .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))??;
    Ok(reply::pending(&state.pending, reply).await)
}

/// The content type is not looked at, because `curl -d` sends the wrong one.
async fn read_json<T: DeserializeOwned, B>(body: B) -> Result<T, Refusal>
where
    B: Body,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let bytes = read_body(body).await?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    serde_json::from_str(&text).map_err(|error| {
        Refusal::bad_request(format!(
            r#"the body must be JSON, such as {{"updateState": "FORCE_OPEN"}}: {error}"#
        ))
    })
}

async fn read_body<B>(body: B) -> Result<Bytes, Refusal>
where
    B: Body,
    B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    let reading = Limited::new(body, MAX_BODY_BYTES).collect();
    match tokio::time::timeout(BODY_TIMEOUT, reading).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is longer than {MAX_BODY_BYTES} bytes"),
        )),
        Ok(Err(error)) => Err(Refusal::bad_request(format!("the body broke off: {error}"))),
        Err(_) => Err(Refusal::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body did not arrive within {BODY_TIMEOUT:?}"),
        )),
    }
}
