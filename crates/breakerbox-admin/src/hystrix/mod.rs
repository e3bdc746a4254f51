//! The Hystrix stream. One task samples for all viewers, and only while there are any.

mod command;
mod rolling;
mod sampler;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use breakerbox::Registry;
use bytes::Bytes;
use futures_util::stream;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior};

use crate::lock::lock;
use crate::reply::{self, Reply};
use sampler::{Batch, Sampler};

const INTERVAL: Duration = Duration::from_millis(500);
const PING: Bytes = Bytes::from_static(b"ping: \n\n");

#[derive(Default)]
pub(crate) struct Feed {
    sender: Arc<Mutex<Option<watch::Sender<Batch>>>>,
}

pub(crate) fn stream(feed: &Feed, registry: &Registry) -> Reply {
    let batches = feed.subscribe(registry);
    reply::event_stream(stream::unfold(
        (batches, 0),
        |(mut batches, mut index)| async move {
            loop {
                let chunk = batches.borrow_and_update().get(index).cloned();
                if let Some(chunk) = chunk {
                    return Some((chunk, (batches, index + 1)));
                }
                batches.changed().await.ok()?;
                index = 0;
            }
        },
    ))
}

impl Feed {
    fn subscribe(&self, registry: &Registry) -> watch::Receiver<Batch> {
        let mut current = lock(&self.sender);
        if let Some(sender) = &*current {
            return sender.subscribe();
        }
        let (sender, receiver) = watch::channel(vec![PING]);
        *current = Some(sender);
        let feed = Self {
            sender: Arc::clone(&self.sender),
        };
        tokio::spawn(feed.run(Sampler::new(registry.clone())));
        receiver
    }

    async fn run(self, mut sampler: Sampler) {
        let mut ticks = tokio::time::interval(INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let now = Instant::now();
            let sampling = tokio::task::spawn_blocking(move || (sampler.sample(now), sampler));
            let Ok((batch, returned)) = sampling.await else {
                *lock(&self.sender) = None;
                return;
            };
            sampler = returned;
            if !self.publish(if batch.is_empty() { vec![PING] } else { batch }) {
                return;
            }
        }
    }

    /// Returns false if nobody is watching. The lock keeps a viewer from joining a feed as it ends.
    fn publish(&self, batch: Batch) -> bool {
        let mut current = lock(&self.sender);
        current.take_if(|sender| sender.send(batch).is_err());
        current.is_some()
    }
}
