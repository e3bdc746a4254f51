//! Real servers on loopback, and a service that checks tower's contract.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use breakerbox::{
    Breaker, Clock, Hedge, ManualClock, Pipeline, PipelineBuilder, Retry, Settings, Sleep, Timer,
};
use breakerbox_tower::BoxError;
use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use http_body_util::channel::{Channel, Sender};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpSocket};
use tower::Service;

pub(crate) const COOLDOWN: Duration = Duration::from_secs(5);

pub(crate) const BACKOFF: Duration = Duration::from_millis(100);
pub(crate) const HEDGE_DELAY: Duration = Duration::from_secs(2);

pub(crate) type AnyBody = BoxBody<Bytes, BoxError>;

pub(crate) fn breaker_with(settings: Settings) -> (Breaker, ManualClock) {
    let clock = ManualClock::new();
    let builder = Breaker::builder().settings(settings).clock(clock.clone());
    (builder.build().unwrap(), clock)
}

/// Opens after `failures` in a row, for `COOLDOWN`, and has one probe.
pub(crate) fn opens_after(failures: u32) -> (Breaker, ManualClock) {
    breaker_with(Settings::consecutive(failures, COOLDOWN))
}

pub(crate) fn opens_on_any_slow_or_failed_call() -> (Breaker, ManualClock) {
    let settings = Settings::default()
        .with_min_requests(1)
        .with_half_open_max(1);
    breaker_with(settings.with_slow_calls(Duration::from_secs(1), 0.1))
}

/// A breaker that only counts, and never opens.
pub(crate) fn counter() -> Breaker {
    opens_after(1_000).0
}

/// A timer whose sleeps move its clock and end at once.
struct Skipping(ManualClock);

impl Clock for Skipping {
    fn now(&self) -> Duration {
        self.0.now()
    }
}

impl Timer for Skipping {
    fn sleep_until(&self, deadline: Duration) -> Sleep {
        self.0.advance(deadline.saturating_sub(self.now()));
        Box::pin(std::future::ready(()))
    }
}

/// Three retries, `BACKOFF` apart. The clock shows how long they waited.
pub(crate) fn retrying() -> (PipelineBuilder, ManualClock) {
    let (clock, retry) = (ManualClock::new(), Retry::builder().backoff(BACKOFF));
    let builder = Pipeline::builder().timer(Skipping(clock.clone()));
    (builder.retry(retry.build().unwrap()), clock)
}

/// One backup, when `clock` has moved by `HEDGE_DELAY`.
pub(crate) fn hedging(clock: &ManualClock) -> PipelineBuilder {
    Pipeline::builder()
        .timer(clock.clone())
        .hedge(Hedge::new(HEDGE_DELAY))
}

pub(crate) fn per_minute(permits: u32) -> breakerbox::Rate {
    breakerbox::Rate::new(permits, Duration::from_secs(60))
}

/// The breaker's total successes and failures.
pub(crate) fn counts(breaker: &Breaker) -> (u64, u64) {
    let snapshot = breaker.snapshot();
    (snapshot.total_successes, snapshot.total_failures)
}

pub(crate) fn poll_once<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// Fails the test, instead of hanging it.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    let limited = tokio::time::timeout(Duration::from_secs(30), future);
    limited.await.expect("it should have happened by now")
}

pub(crate) async fn until(condition: impl Fn() -> bool) {
    soon(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    })
    .await;
}

pub(crate) fn full(data: impl Into<Bytes>) -> AnyBody {
    Full::new(data.into()).map_err(Into::into).boxed()
}

/// A body of unknown length.
pub(crate) fn stream() -> (Sender<Bytes, BoxError>, AnyBody) {
    let (sender, body) = Channel::new(64);
    (sender, body.boxed())
}

pub(crate) fn reply(status: u16, body: AnyBody) -> Response<AnyBody> {
    Response::builder().status(status).body(body).unwrap()
}

pub(crate) fn come_back(status: u16, retry_after: &str) -> Response<AnyBody> {
    let builder = Response::builder()
        .status(status)
        .header("retry-after", retry_after);
    let builder = builder.header("date", "Sun, 06 Nov 1994 08:49:00 GMT");
    builder.body(full("")).unwrap()
}

pub(crate) async fn text(body: impl Body<Error: std::fmt::Debug>) -> String {
    let bytes = soon(body.collect()).await.unwrap().to_bytes();
    String::from_utf8(bytes.into()).unwrap()
}

pub(crate) fn client<B: Body<Data: Send> + Send>() -> Client<HttpConnector, B> {
    Client::builder(TokioExecutor::new()).build_http()
}

pub(crate) async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A port that refuses connections for as long as the socket is kept.
pub(crate) fn refusing() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

/// A hyper server, for HTTP/1.1 and HTTP/2.
pub(crate) struct Server {
    pub(crate) url: String,
    hits: Arc<AtomicUsize>,
}

impl Server {
    /// The handler also gets the number of the request, from 0.
    pub(crate) async fn start<F>(
        handler: impl Fn(usize, Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Response<AnyBody>> + Send + 'static,
    {
        let (listener, address) = listen().await;
        let hits = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&hits);
        let service = hyper::service::service_fn(move |request| {
            let response = handler(counted.fetch_add(1, SeqCst), request);
            async { Ok::<_, Infallible>(response.await) }
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let connection = auto::Builder::new(TokioExecutor::new())
                    .serve_connection(TokioIo::new(socket), service.clone())
                    .into_owned();
                tokio::spawn(connection);
            }
        });
        let url = format!("http://{address}");
        Self { url, hits }
    }

    /// Answers `/503` with a 503, and so on.
    pub(crate) async fn status_by_path() -> Self {
        Self::start(|_, request| async move {
            reply(request.uri().path()[1..].parse().unwrap(), full("reply"))
        })
        .await
    }

    /// Gives these responses, in order.
    pub(crate) async fn scripted(responses: impl IntoIterator<Item = Response<AnyBody>>) -> Self {
        let script = Arc::new(Mutex::new(Vec::from_iter(responses).into_iter()));
        Self::start(move |_, _| std::future::ready(script.lock().unwrap().next().unwrap())).await
    }

    /// Reads each request whole, and echoes it with the next of `statuses`. For a 0 it hangs.
    pub(crate) async fn echoing(statuses: &'static [u16]) -> Self {
        Self::start(move |n, request| async move {
            let Ok(body) = request.into_body().collect().await else {
                return reply(400, full(""));
            };
            match statuses[n.min(statuses.len() - 1)] {
                0 => std::future::pending().await,
                status => reply(status, full(body.to_bytes())),
            }
        })
        .await
    }

    pub(crate) fn hits(&self) -> usize {
        self.hits.load(SeqCst)
    }

    pub(crate) fn request(&self, method: &str, path: &str, body: AnyBody) -> Request<AnyBody> {
        let builder = Request::builder().method(method);
        builder.uri(self.url.clone() + path).body(body).unwrap()
    }

    pub(crate) fn get(&self, path: &str) -> Request<AnyBody> {
        self.request("GET", path, full(""))
    }
}

/// Fails on `false`.
pub(crate) fn obey(ok: bool) -> std::future::Ready<Result<(), BoxError>> {
    std::future::ready(if ok { Ok(()) } else { Err("down".into()) })
}

/// Panics if an instance is called that was not itself made ready.
pub(crate) struct Strict<S> {
    inner: S,
    is_ready: bool,
    pub(crate) state: Arc<StrictState>,
}

#[derive(Default)]
pub(crate) struct StrictState {
    pub(crate) busy: AtomicBool,
    pub(crate) broken: AtomicBool,
    pub(crate) readied: AtomicUsize,
    pub(crate) calls: AtomicUsize,
}

impl<S> Strict<S> {
    pub(crate) fn new(inner: S) -> (Self, Arc<StrictState>) {
        let state = Arc::<StrictState>::default();
        let strict = Self {
            inner,
            is_ready: false,
            state: Arc::clone(&state),
        };
        (strict, state)
    }
}

impl<S: Clone> Clone for Strict<S> {
    fn clone(&self) -> Self {
        Self {
            inner: self.inner.clone(),
            is_ready: false,
            state: Arc::clone(&self.state),
        }
    }
}

impl<R, S: Service<R, Error = BoxError>> Service<R> for Strict<S> {
    type Response = S::Response;
    type Error = BoxError;
    type Future = S::Future;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        if self.state.broken.load(SeqCst) {
            return Poll::Ready(Err("cannot connect".into()));
        }
        if self.state.busy.load(SeqCst) {
            return Poll::Pending;
        }
        if !std::mem::replace(&mut self.is_ready, true) {
            self.state.readied.fetch_add(1, SeqCst);
        }
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> S::Future {
        assert!(std::mem::take(&mut self.is_ready), "called while not ready");
        self.state.calls.fetch_add(1, SeqCst);
        self.inner.call(request)
    }
}
