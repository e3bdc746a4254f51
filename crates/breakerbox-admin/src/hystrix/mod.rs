//! The Hystrix stream. One task samples for all viewers, and only while there are any.

mod command;
mod rolling;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use breakerbox::Registry;
use bytes::Bytes;
use futures_util::stream;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior};

use crate::admin::Shared;
use crate::lock;
use crate::reply::{self, Reply};
use rolling::Sampler;

const INTERVAL: Duration = Duration::from_millis(500);
const PING: Bytes = Bytes::from_static(b"ping: \n\n");

/// The events of all breakers at one moment, in chunks of whole events. A viewer that stalls holds
/// on to a chunk, not to the round, and goes on in the newest round when it wakes.
type Round = Vec<Bytes>;

#[derive(Default)]
pub(crate) struct Feed {
    sender: Arc<Mutex<Option<watch::Sender<Round>>>>,
}

pub(crate) fn stream(shared: &Shared) -> Reply {
    let rounds = shared.hystrix.subscribe(&shared.registry);
    reply::event_stream(stream::unfold(
        (rounds, 0),
        |(mut rounds, mut index)| async move {
            loop {
                let chunk = rounds.borrow_and_update().get(index).cloned();
                if let Some(chunk) = chunk {
                    return Some((chunk, (rounds, index + 1)));
                }
                rounds.changed().await.ok()?;
                index = 0;
            }
        },
    ))
}

impl Feed {
    fn subscribe(&self, registry: &Registry) -> watch::Receiver<Round> {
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
            let Ok((round, returned)) = sampling.await else {
                *lock(&self.sender) = None;
                return;
            };
            sampler = returned;
            if !self.publish(if round.is_empty() { vec![PING] } else { round }) {
                return;
            }
        }
    }

    /// Returns false if nobody is watching. The lock keeps a viewer from joining a feed as it ends.
    fn publish(&self, round: Round) -> bool {
        let mut current = lock(&self.sender);
        current.take_if(|sender| sender.send(round).is_err());
        current.is_some()
    }
}
