//! Requests that arrive at random and wait for no reply: a healthy stretch, and then a surge.

use std::ops::Range;
use std::time::Duration;

use bench_gateway::Result;
use breakerbox::Priority;
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::{Request, Response};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tower::{Service, ServiceExt};

use crate::service::{CAPACITY, SERVICE_TIME};

pub const TIMEOUT: Duration = SERVICE_TIME.saturating_mul(10);
pub const OVERLOAD: f64 = 4.0;
const SPARED_LOAD: f64 = 0.5;
const HEALTHY_LOAD: f64 = 0.6;
const SURGE: Range<Duration> = Duration::from_secs(2)..Duration::from_secs(10);
const ONSET: Duration = TIMEOUT.saturating_mul(10);

/// How the requests that should be spared differ from the rest. They come at half of the capacity.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mix {
    Alike,
    /// They have the critical priority, and the path `/critical`.
    Critical,
    /// They come from ten clients, and all other requests from an eleventh.
    ModestClients,
}

impl Mix {
    fn request(
        self,
        port: u16,
        is_spared: bool,
        random: &mut fastrand::Rng,
    ) -> Result<Request<String>> {
        let request = Request::get(format!("http://127.0.0.1:{port}/"));
        let request = match (self, is_spared) {
            (Self::Alike, _) | (Self::Critical, false) => request,
            (Self::Critical, true) => request
                .uri(format!("http://127.0.0.1:{port}/critical"))
                .extension(Priority::Critical),
            (Self::ModestClients, _) => {
                let client = if is_spared { random.u8(1..=10) } else { 11 };
                request.header("x-forwarded-for", format!("10.0.0.{client}"))
            }
        };
        Ok(request.body(String::new())?)
    }
}

/// Latencies are those of good replies, from when each request was planned to be sent.
pub struct Figures {
    /// The good replies that came during the surge, as a share of capacity.
    pub goodput: f64,
    pub healthy_mean: Duration,
    /// `None` if no reply in the surge was good.
    pub p99: Option<Duration>,
    /// Once the surge has lasted ten timeouts.
    pub settled_median: Option<Duration>,
    /// The share of good replies to the requests that should be spared, during the surge.
    pub spared: f64,
}

/// A reply is good if it is a whole 200 within [`TIMEOUT`].
pub async fn offer<S, B>(client: S, port: u16, mix: Mix) -> Result<Figures>
where
    S: Service<Request<String>, Response = Response<B>, Future: Send> + Clone + Send + 'static,
    B: Body<Data: Send> + Send,
{
    let (start, mut planned) = (Instant::now(), Duration::ZERO);
    let (mut random, mut calls) = (fastrand::Rng::with_seed(2), JoinSet::new());
    let (mut mixer, mut to_spare) = (fastrand::Rng::with_seed(3), 0);
    while planned < SURGE.end {
        sleep_until(start + planned).await;
        let load = if planned < SURGE.start {
            HEALTHY_LOAD
        } else {
            OVERLOAD
        };
        let is_spared = mixer.f64() * load < SPARED_LOAD;
        let request = mix.request(port, is_spared, &mut mixer)?;
        let is_counted = is_spared && planned >= SURGE.start;
        to_spare += u32::from(is_counted);
        let client = client.clone();
        let call = async move {
            let response = client.oneshot(request).await.ok()?;
            let is_ok = response.status().is_success();
            response.into_body().collect().await.ok()?;
            let latency = start.elapsed() - planned;
            (is_ok && latency <= TIMEOUT).then_some(((planned, latency), is_counted))
        };
        // The client's own timeout comes first. This ends a wait for admission, which that does not cover.
        calls.spawn(timeout(2 * TIMEOUT, call));
        planned += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / (load * CAPACITY));
    }
    let good = calls.join_all().await.into_iter().flatten().flatten();
    let (good, are_counted): (Vec<_>, Vec<bool>) = good.unzip();
    let spared = are_counted
        .into_iter()
        .filter(|is_counted| *is_counted)
        .count();
    figures(&good, spared as f64 / f64::from(to_spare))
        .ok_or("no reply was good, even before the surge".into())
}

fn figures(good: &[(Duration, Duration)], spared: f64) -> Option<Figures> {
    let latencies = |planned: Range<Duration>| {
        let within = good.iter().filter(|reply| planned.contains(&reply.0));
        Vec::from_iter(within.map(|reply| reply.1))
    };
    let percentile = |percent: usize, planned| {
        let mut latencies = latencies(planned);
        latencies.sort();
        latencies.get(latencies.len() * percent / 100).copied()
    };
    let healthy = latencies(Duration::ZERO..SURGE.start);
    let in_surge = good.iter().filter(|it| SURGE.contains(&(it.0 + it.1)));
    Some(Figures {
        spared,
        goodput: in_surge.count() as f64 / (CAPACITY * (SURGE.end - SURGE.start).as_secs_f64()),
        healthy_mean: (healthy.iter().sum::<Duration>()).checked_div(healthy.len() as u32)?,
        p99: percentile(99, SURGE),
        settled_median: percentile(50, SURGE.start + ONSET..SURGE.end),
    })
}
