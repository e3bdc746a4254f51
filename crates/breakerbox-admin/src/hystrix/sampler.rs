//! The events of all breakers, written once for all viewers.

use std::collections::HashMap;

use breakerbox::Registry;
use bytes::Bytes;
use jiff::Timestamp;
use tokio::time::Instant;

use super::command;
use super::rolling::History;
use crate::reading::Reading;

const CHUNK_BYTES: usize = 32 * 1024;

/// The events of all breakers at one moment, in chunks of whole events. A viewer that stalls holds
/// on to a chunk, not to the batch, and goes on in the newest batch when it wakes.
pub(super) type Batch = Vec<Bytes>;

pub(super) struct Sampler {
    registry: Registry,
    histories: HashMap<String, History>,
}

impl Sampler {
    pub(super) fn new(registry: Registry) -> Self {
        Self {
            registry,
            histories: HashMap::new(),
        }
    }

    /// A breaker is left out the first time that it is seen, when there is nothing to subtract.
    pub(super) fn sample(&mut self, now: Instant) -> Batch {
        let time = Timestamp::now();
        let mut previous = std::mem::take(&mut self.histories);
        let (mut batch, mut chunk) = (Batch::new(), Vec::new());
        for reading in Reading::all(&self.registry) {
            let advanced = previous
                .remove_entry(reading.name())
                .and_then(|(name, mut history)| {
                    Some((history.advance(&reading, now)?, name, history))
                });
            let Some((rolling, name, history)) = advanced else {
                let history = History::start(&reading, now);
                self.histories.insert(reading.name().to_owned(), history);
                continue;
            };
            self.histories.insert(name, history);
            command::write_event(&mut chunk, &reading, &rolling, time);
            if chunk.len() >= CHUNK_BYTES {
                batch.push(Bytes::copy_from_slice(&chunk));
                chunk.clear();
            }
        }
        batch.extend((!chunk.is_empty()).then(|| chunk.into()));
        batch
    }
}
