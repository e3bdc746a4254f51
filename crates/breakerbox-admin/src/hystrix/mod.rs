//! The Hystrix stream. Its events are written once for all viewers, and only while a viewer is connected.

mod command;
mod rolling;

use std::collections::HashMap;
use std::time::Duration;

use breakerbox::Registry;
use breakerbox::internals::fleet::Identity;
use bytes::Bytes;
use futures_util::stream;
use jiff::Timestamp;
use tokio::sync::watch;

use crate::reading::BreakerReading;
use crate::reply::{self, AdminReply};
use rolling::RollingWindow;

const PING: Bytes = Bytes::from_static(b"ping: \n\n");
const CHUNK_BYTES: usize = 32 * 1024;

/// The events of all breakers at one moment, in chunks of whole events. A stalled viewer keeps only one chunk in
/// memory, and continues in the newest batch when it reads again.
pub(crate) type EventBatch = Vec<Bytes>;

pub(crate) fn stream(batches: watch::Receiver<EventBatch>) -> AdminReply {
    reply::event_stream(stream::unfold((batches, 0), next_chunk))
}

/// A viewer's receiver, and the index of the viewer's next chunk.
type Viewer = (watch::Receiver<EventBatch>, usize);

async fn next_chunk((mut batches, mut index): Viewer) -> Option<(Bytes, Viewer)> {
    loop {
        let chunk = {
            let batch = batches.borrow_and_update();
            if batch.has_changed() && index >= batch.len() {
                index = 0;
            }
            batch.get(index).cloned()
        };
        if let Some(chunk) = chunk {
            return Some((chunk, (batches, index + 1)));
        }
        batches.changed().await.ok()?;
        index = 0;
    }
}

pub(crate) struct HystrixFeed {
    pub(crate) batches: watch::Sender<EventBatch>,
    windows: HashMap<Identity, RollingWindow>,
}

impl HystrixFeed {
    pub(crate) fn new() -> Self {
        Self {
            batches: watch::Sender::new(vec![PING]),
            windows: HashMap::new(),
        }
    }

    /// Sends a new batch. A breaker is left out of its first batch, because recent counts need two samples.
    pub(crate) fn record(&mut self, registry: &Registry, now: Duration) {
        let readings = (!self.batches.is_closed()).then(|| BreakerReading::all(registry));
        let (mut previous, time) = (std::mem::take(&mut self.windows), Timestamp::now());
        let (mut batch, mut chunk) = (EventBatch::new(), Vec::new());
        for reading in readings.iter().flatten() {
            let identity = Identity::of(&reading.breaker);
            let window = match previous.remove(&identity) {
                Some(mut window) => {
                    window.advance(reading, now);
                    // JSON escapes line breaks, so no name can end the event early.
                    chunk.extend(b"data: ");
                    command::write_json(&mut chunk, reading, &window, time)
                        .expect("writing to memory cannot fail");
                    chunk.extend(b"\n\n");
                    window
                }
                None => RollingWindow::start(reading, now),
            };
            self.windows.insert(identity, window);
            if chunk.len() >= CHUNK_BYTES {
                batch.push(Bytes::copy_from_slice(&chunk));
                chunk.clear();
            }
        }
        batch.extend((!chunk.is_empty()).then(|| chunk.into()));
        (self.batches).send_replace(if batch.is_empty() { vec![PING] } else { batch });
    }
}
