//! The thread for all that is not traffic, so that a scrape delays no request.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use breakerbox::Registry;
use breakerbox_admin::Admin;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::config;
use crate::error::Error;
use crate::metrics::Metrics;

/// Dropping it ends its tasks.
pub(crate) struct Control {
    runtime: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Control {
    pub(crate) fn start() -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (report, started) = mpsc::channel();
        let thread = thread::Builder::new()
            .name("gateway-control".into())
            .spawn(
                move || match Builder::new_current_thread().enable_all().build() {
                    Ok(runtime) => {
                        _ = report.send(Ok(runtime.handle().clone()));
                        _ = runtime.block_on(stopped);
                        runtime.shutdown_background();
                    }
                    Err(error) => drop(report.send(Err(error))),
                },
            )?;
        Ok(Self {
            runtime: started.recv().map_err(io::Error::other)??,
            running: Some((stop, thread)),
        })
    }

    /// Runs `task` on the thread and waits for it. Unlike `block_on`, this works inside any runtime.
    fn run<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> T {
        let (report, done) = mpsc::channel();
        self.runtime
            .spawn(async move { report.send(task.await).is_ok() });
        done.recv().expect("the control thread outlives this")
    }

    pub(crate) fn serve(&self, admin: &Admin, address: SocketAddr) -> Result<SocketAddr, Error> {
        let admin = admin.clone();
        self.run(async move {
            let server = admin.bind(address).await.map_err(explain)?;
            let address = server.local_addr();
            tokio::spawn(server.serve());
            Ok(address)
        })
    }
}

/// The service for the admin port. It starts out not ready.
pub(crate) fn admin(
    config: &config::Admin,
    registry: &Registry,
    metrics: Arc<Metrics>,
) -> Result<Admin, Error> {
    let builder = Admin::builder(registry.clone()).watch(Arc::clone(&metrics));
    let mut builder = builder.metrics(move |out| metrics.collect(out));
    if let Some(token) = &config.token {
        builder = builder.token(token.expose());
    }
    if let Some(token) = &config.read_only_token {
        builder = builder.read_only_token(token.expose());
    }
    let admin = builder.build().map_err(explain)?;
    admin.set_ready(false);
    Ok(admin)
}

fn explain(error: breakerbox_admin::Error) -> Error {
    Error::new(error.to_string())
}

impl Drop for Control {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
