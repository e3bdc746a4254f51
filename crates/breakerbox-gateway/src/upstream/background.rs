//! The thread for look-ups and health checks, so that they delay no request.

use std::{io, thread};

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

use crate::net::socket;

/// The system's resolver blocks, so each look-up under way has a thread.
const MAX_LOOKUPS: usize = 64;

/// Dropping it ends the thread.
pub(super) struct Background(mpsc::UnboundedSender<Box<dyn FnOnce() + Send>>);

/// Dropping it ends the task.
pub(super) struct Task {
    _stop: oneshot::Sender<()>,
}

impl Background {
    pub(super) fn start() -> io::Result<Self> {
        let (jobs, mut inbox) = mpsc::unbounded_channel::<Box<dyn FnOnce() + Send>>();
        let (report, started) = std::sync::mpsc::channel();
        let run = move || {
            let runtime = Builder::new_current_thread()
                .enable_all()
                .max_blocking_threads(MAX_LOOKUPS)
                .thread_name("gateway-lookup")
                .build_local(LocalOptions::default());
            let runtime = match runtime {
                Ok(runtime) => runtime,
                Err(error) => return drop(report.send(Err(error))),
            };
            _ = report.send(Ok(()));
            runtime.block_on(async {
                spawn_local(socket::send_batches());
                while let Some(job) = inbox.recv().await {
                    job();
                }
            });
            // A look-up may hang.
            runtime.shutdown_background();
        };
        let thread = thread::Builder::new().name("gateway-discovery".into());
        thread.spawn(run)?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self(jobs))
    }

    /// The future is made on the thread, since connections cannot be sent to it.
    pub(super) fn spawn<F: Future<Output = ()> + 'static>(
        &self,
        make: impl FnOnce() -> F + Send + 'static,
    ) -> Task {
        let (stop, stopped) = oneshot::channel();
        _ = self.0.send(Box::new(|| {
            spawn_local(async {
                tokio::select! {
                    biased;
                    _ = stopped => {}
                    () = make() => {}
                }
            });
        }));
        Task { _stop: stop }
    }
}
