//! The gateway's threads, each with its own runtime. The workers, the admin port and discovery have separate
//! threads, so that no scrape, DNS look-up or health check delays a request.

use std::io;
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

use crate::net::socket;

/// The system's resolver blocks, so each look-up under way has a thread.
const MAX_BLOCKING_THREADS: usize = 64;

/// A thread that runs tasks. Dropping this ends the thread and its tasks.
pub(crate) struct TaskThread {
    /// `None` tells the thread to end.
    jobs: mpsc::UnboundedSender<Option<Box<dyn FnOnce() + Send>>>,
    thread: Option<JoinHandle<()>>,
}

/// A task on a [`TaskThread`]. Dropping this ends the task.
pub(crate) struct Task {
    stop: oneshot::Sender<()>,
}

impl Task {
    /// Waits until the task has ended by itself.
    pub(crate) async fn finished(mut self) {
        self.stop.closed().await;
    }
}

impl TaskThread {
    pub(crate) fn start(name: &str) -> io::Result<Self> {
        let (jobs, mut inbox) = mpsc::unbounded_channel::<Option<Box<dyn FnOnce() + Send>>>();
        let (report, started) = std::sync::mpsc::channel();
        let blocking_name = name.to_owned();
        let run = move || {
            let runtime = Builder::new_current_thread()
                .enable_all()
                .max_blocking_threads(MAX_BLOCKING_THREADS)
                .thread_name(blocking_name)
                .build_local(LocalOptions::default());
            let runtime = match runtime {
                Ok(runtime) => runtime,
                Err(error) => return drop(report.send(Err(error))),
            };
            _ = report.send(Ok(()));
            runtime.block_on(async {
                spawn_local(socket::send_batches());
                while let Some(Some(job)) = inbox.recv().await {
                    job();
                }
            });
            // A DNS look-up may hang, so the runtime does not wait for its blocking threads.
            runtime.shutdown_background();
        };
        let thread = Some(thread::Builder::new().name(name.into()).spawn(run)?);
        started.recv().map_err(io::Error::other)??;
        Ok(Self { jobs, thread })
    }

    /// Runs the future that `make` returns. `make` is called on the thread, since connections are not `Send`.
    pub(crate) fn spawn<F: Future<Output = ()> + 'static>(
        &self,
        make: impl FnOnce() -> F + Send + 'static,
    ) -> Task {
        let (stop, stopped) = oneshot::channel();
        _ = self.jobs.send(Some(Box::new(|| {
            spawn_local(async {
                tokio::select! {
                    biased;
                    _ = stopped => {}
                    () = make() => {}
                }
            });
        })));
        Task { stop }
    }

    /// Runs `future` on the thread and blocks until it ends. Open a socket this way if the thread will use the
    /// socket, because a tokio socket is tied to the runtime that registers it.
    pub(crate) fn block_on<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let (report, output) = std::sync::mpsc::channel();
        let _task = self.spawn(|| async move { _ = report.send(future.await) });
        output.recv().expect("the future does not panic")
    }
}

impl Drop for TaskThread {
    fn drop(&mut self) {
        _ = self.jobs.send(None);
        // The thread cannot join itself, and one of its own tasks may be the last owner of this value.
        if let Some(thread) = self
            .thread
            .take_if(|it| it.thread().id() != thread::current().id())
        {
            _ = thread.join();
        }
    }
}
