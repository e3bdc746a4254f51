//! The Hystrix stream. Its events are written once for all viewers, and only while there are any.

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

use crate::reading::Reading;
use crate::reply::{self, Reply};
use rolling::History;

const PING: Bytes = Bytes::from_static(b"ping: \n\n");
const CHUNK_BYTES: usize = 32 * 1024;

/// The events of all breakers at one moment, in chunks of whole events. A viewer that stalls holds
/// on to a chunk, not to the batch, and goes on in the newest batch when it wakes.
pub(crate) type Batch = Vec<Bytes>;

pub(crate) fn stream(batches: watch::Receiver<Batch>) -> Reply {
    reply::event_stream(stream::unfold(
        (batches, 0),
        |(mut batches, mut index)| async move {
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
        },
    ))
}

pub(crate) struct Feed {
    pub(crate) batches: watch::Sender<Batch>,
    histories: HashMap<Identity, History>,
}

impl Feed {
    pub(crate) fn new() -> Self {
        Self {
            batches: watch::Sender::new(vec![PING]),
            histories: HashMap::new(),
        }
    }

    /// A breaker is left out the first time that it is seen, when there is nothing to subtract.
    pub(crate) fn record(&mut self, registry: &Registry, now: Duration) {
        let readings = (!self.batches.is_closed()).then(|| Reading::all(registry));
        let (mut previous, time) = (std::mem::take(&mut self.histories), Timestamp::now());
        let (mut batch, mut chunk) = (Batch::new(), Vec::new());
        for reading in readings.iter().flatten() {
            let identity = Identity::of(&reading.breaker);
            let mut history = previous.remove(&identity);
            if let Some(history) = &mut history {
                command::write_event(&mut chunk, reading, &history.advance(reading, now), time);
            }
            let history = history.unwrap_or_else(|| History::start(reading, now));
            self.histories.insert(identity, history);
            if chunk.len() >= CHUNK_BYTES {
                batch.push(Bytes::copy_from_slice(&chunk));
                chunk.clear();
            }
        }
        batch.extend((!chunk.is_empty()).then(|| chunk.into()));
        (self.batches).send_replace(if batch.is_empty() { vec![PING] } else { batch });
    }
}
