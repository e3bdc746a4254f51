//! A service that can be broken and mended.

use std::convert::Infallible;
use std::io;
use std::iter::{once, repeat};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use breakerbox_admin::internals::Switch;
use fastrand::Rng;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::sleep;

use super::journal::Journal;
use super::shop::{Breakage, SCARCE, SCARCE_WORK, SCARCE_WORKERS, ShopService};

/// Seconds of health, then of outage. The first round is short, so that it is seen at once.
const FIRST_ROUND: (u64, u64) = (2, 6);
const LATER_ROUNDS: (u64, u64) = (20, 12);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct ShopServer {
    pub(super) service: &'static ShopService,
    pub(super) address: SocketAddr,
    /// The service is broken while its switch is on.
    pub(super) switch: Arc<Switch>,
    random: Mutex<Rng>,
    /// `None` if the service has enough workers for any load.
    workers: Option<Semaphore>,
}

/// Alternates between health and outage, until a user presses the service's button on the dashboard.
pub(super) async fn follow_script(switch: Arc<Switch>) {
    for (healthy, broken) in once(FIRST_ROUND).chain(repeat(LATER_ROUNDS)) {
        for (seconds, then_broken) in [(healthy, true), (broken, false)] {
            sleep(Duration::from_secs(seconds)).await;
            if switch.was_pressed() {
                return;
            }
            switch.set(then_broken);
        }
    }
}

impl ShopServer {
    pub(super) async fn start(
        service: &'static ShopService,
        random: Rng,
        journal: Journal,
    ) -> io::Result<Arc<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let labels = ["Break", "Mend"].map(|verb| format!("{verb} {}", service.name));
        let announce = move |is_broken| {
            let news = match (is_broken, service.breakage) {
                (true, Breakage::Errors) => "upstream breaks: it answers 500",
                (true, Breakage::Hangs) => "upstream breaks: it hangs",
                (false, _) => "upstream is mended",
            };
            journal.note(service.name, news);
        };
        let upstream = Arc::new(Self {
            service,
            address: listener.local_addr()?,
            switch: Switch::new(service.name, labels, announce),
            random: Mutex::new(random),
            workers: (service.name == SCARCE).then(|| Semaphore::new(SCARCE_WORKERS as usize)),
        });
        tokio::spawn(Arc::clone(&upstream).serve(listener));
        Ok(upstream)
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        loop {
            let Ok((socket, _)) = listener.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let upstream = Arc::clone(&self);
            let service = service_fn(move |_| Arc::clone(&upstream).answer());
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    }

    async fn answer(self: Arc<Self>) -> Result<Response<String>, Infallible> {
        let mut random = self.random.lock().await.fork();
        match &self.workers {
            Some(workers) => {
                let _worker = workers.acquire().await;
                sleep(SCARCE_WORK.mul_f64(0.5 + random.f64())).await;
            }
            None => sleep(Duration::from_millis(random.u64(2..25))).await,
        }
        let is_broken = self.switch.is_on();
        if is_broken && self.service.breakage == Breakage::Hangs {
            // Ends when the gateway gives up and closes the connection.
            std::future::pending::<()>().await;
        }
        let status = match is_broken || random.f64() < self.service.usual_errors {
            true => StatusCode::INTERNAL_SERVER_ERROR,
            false => StatusCode::OK,
        };
        let mut response = Response::new(format!("{} answers {status}\n", self.service.name));
        *response.status_mut() = status;
        Ok(response)
    }
}
