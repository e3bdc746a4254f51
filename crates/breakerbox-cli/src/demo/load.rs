//! The clients, which send requests through the gateway whatever it answers.

use std::error::Error;
use std::f64::consts::TAU;
use std::net::SocketAddr;
use std::time::Duration;

use fastrand::Rng;
use http_body_util::BodyExt;
use hyper::Request;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until};

use super::shop::ShopService;

const CLIENTS_PER_SERVICE: u32 = 4;
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// Traffic rises and falls by this share, as real traffic would.
const WAVE: f64 = 0.25;
const WAVE_SECONDS: f64 = 47.0;

#[derive(Clone, Copy)]
struct ShopClient {
    gateway: SocketAddr,
    service: &'static ShopService,
    started: Instant,
    wave_phase: f64,
}

pub(super) fn start(gateway: SocketAddr, service: &'static ShopService, random: &mut Rng) {
    let client = ShopClient {
        gateway,
        service,
        started: Instant::now(),
        wave_phase: random.f64(),
    };
    for _ in 0..CLIENTS_PER_SERVICE {
        let mut random = random.fork();
        tokio::spawn(async move {
            while client.send_requests(&mut random).await.is_err() {
                sleep(RECONNECT_PAUSE).await;
            }
        });
    }
}

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

async fn connect(gateway: SocketAddr) -> Result<SendRequest<String>> {
    let socket = TcpStream::connect(gateway).await?;
    let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

async fn ask(sender: &mut SendRequest<String>, gateway: SocketAddr, route: &str) -> Result<()> {
    let request = Request::get(format!("/{route}"))
        .header("host", gateway.to_string())
        .body(String::new())?;
    sender.ready().await?;
    sender.send_request(request).await?.collect().await?;
    Ok(())
}

pub(super) async fn ask_once(gateway: SocketAddr, route: &str) -> Result<()> {
    ask(&mut connect(gateway).await?, gateway, route).await
}

impl ShopClient {
    /// Returns only when the connection breaks.
    async fn send_requests(self, random: &mut Rng) -> Result<()> {
        let mut sender = connect(self.gateway).await?;
        loop {
            let next = Instant::now() + self.mean_pause().mul_f64(0.25 + 1.5 * random.f64());
            let routes = self.service.routes();
            let route = routes[random.usize(..routes.len())];
            ask(&mut sender, self.gateway, route).await?;
            sleep_until(next).await;
        }
    }

    fn mean_pause(self) -> Duration {
        let turns = self.wave_phase + self.started.elapsed().as_secs_f64() / WAVE_SECONDS;
        let rate = self.service.requests_per_second * (1.0 + WAVE * (turns * TAU).sin());
        Duration::from_secs_f64(f64::from(CLIENTS_PER_SERVICE) / rate)
    }
}
