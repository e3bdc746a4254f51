//! An HTTP service with a fixed number of workers and an unlimited queue.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bench_gateway::Result;
use hyper::Response;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpSocket;
use tokio::time::{Instant, sleep_until};

pub const WORKERS: u32 = 16;
/// The mean. Each request takes from half of it to one and a half times it.
pub const SERVICE_TIME: Duration = Duration::from_millis(20);
pub const CAPACITY: f64 = WORKERS as f64 / SERVICE_TIME.as_secs_f64();

struct Workers {
    free_at: Vec<Instant>,
    random: fastrand::Rng,
}

impl Workers {
    /// Returns when the work is done. The worker is taken until then, even if the caller leaves.
    fn book(&mut self) -> Instant {
        let first = self.free_at.iter_mut().min().expect("there are workers");
        *first = Instant::now().max(*first) + SERVICE_TIME.mul_f64(0.5 + self.random.f64());
        *first
    }
}

/// Returns its port.
pub fn start() -> Result<u16> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(4096)?;
    let port = listener.local_addr()?.port();
    let workers = Arc::new(Mutex::new(Workers {
        free_at: vec![Instant::now(); WORKERS as usize],
        random: fastrand::Rng::with_seed(1),
    }));
    let service = hyper::service::service_fn(move |_| {
        let done = workers.lock().expect("booking does not panic").book();
        async move {
            sleep_until(done).await;
            Ok::<_, Infallible>(Response::new(String::from("reply")))
        }
    });
    tokio::spawn(async move {
        loop {
            let (socket, _) = listener.accept().await.expect("raise `ulimit -n`");
            let socket = TokioIo::new(socket);
            tokio::spawn(http1::Builder::new().serve_connection(socket, service.clone()));
        }
    });
    Ok(port)
}
