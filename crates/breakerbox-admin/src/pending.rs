//! Large replies that viewers have yet to read.
//!
//! A scrape can be tens of megabytes, and a viewer that stops reading would hold on to all of it. So
//! connections get copies of small chunks, and replies that nobody reads are dropped to make room. While
//! the other replies are being read, a new reply waits.

use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep};

use crate::lock::lock;

const CHUNK_BYTES: usize = 64 * 1024;
const MAX_BYTES: usize = 64 * 1024 * 1024;
/// This many replies have room whatever their size, so that scrapers of a huge registry can overlap.
const ALWAYS_KEPT: usize = 4;
/// A reply may be dropped once nobody has read from it for this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A reply may also be dropped at this age, or a few very slow readers would keep all others waiting.
const LONGEST_READ: Duration = Duration::from_secs(60);
const RECHECK_PAUSE: Duration = Duration::from_millis(20);

struct Unsent {
    /// What is left of the reply, or `None` once the reply has been dropped.
    content: Option<Bytes>,
    added: Instant,
    last_read: Instant,
}

#[derive(Default)]
pub(crate) struct PendingReplies {
    /// Oldest first, each with its full size.
    replies: Mutex<Vec<(usize, Weak<Mutex<Unsent>>)>>,
}

impl PendingReplies {
    /// Waits until there is room for `content`.
    pub(crate) async fn add(&self, content: Bytes) -> Chunks {
        loop {
            if let Some(body) = self.try_add(&content) {
                return body;
            }
            sleep(RECHECK_PAUSE).await;
        }
    }

    fn try_add(&self, content: &Bytes) -> Option<Chunks> {
        let (size, now, mut replies) = (content.len(), Instant::now(), lock(&self.replies));
        replies.retain(|(_, unsent)| unsent.strong_count() > 0);
        while size > CHUNK_BYTES
            && replies.len() >= ALWAYS_KEPT
            && replies.iter().map(|(size, _)| size).sum::<usize>() + size > MAX_BYTES
        {
            let dropped = replies.iter().position(|(_, it)| drop_if_unread(it, now))?;
            replies.remove(dropped);
        }
        let unsent = Arc::new(Mutex::new(Unsent {
            content: Some(content.clone()),
            added: now,
            last_read: now,
        }));
        replies.push((size, Arc::downgrade(&unsent)));
        Some(Chunks(unsent))
    }
}

/// Returns whether the reply is gone.
fn drop_if_unread(unsent: &Weak<Mutex<Unsent>>, now: Instant) -> bool {
    let Some(unsent) = unsent.upgrade() else {
        return true;
    };
    let mut unsent = lock(&unsent);
    let is_unread = now - unsent.last_read >= LONGEST_PAUSE || now - unsent.added >= LONGEST_READ;
    unsent.content.take_if(|_| is_unread).is_some()
}

/// The chunks of a pending reply.
pub(crate) struct Chunks(Arc<Mutex<Unsent>>);

impl Iterator for Chunks {
    type Item = io::Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut unsent = lock(&self.0);
        unsent.last_read = Instant::now();
        let Some(content) = &mut unsent.content else {
            let message = "the viewer was too slow, and its reply was dropped";
            return Some(Err(io::Error::other(message)));
        };
        let chunk = content.split_to(content.len().min(CHUNK_BYTES));
        // The chunk is copied, since a slice would keep the whole reply alive.
        (!chunk.is_empty()).then(|| Ok(Bytes::copy_from_slice(&chunk)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_reply_that_is_being_read_is_kept_and_an_unread_reply_makes_room() {
        let (replies, scrape) = (
            PendingReplies::default(),
            Bytes::from(vec![0; MAX_BYTES / 4]),
        );
        let mut bodies = Vec::from_iter((0..4).map(|_| replies.try_add(&scrape).unwrap()));
        for _ in 0..10 {
            sleep(LONGEST_PAUSE / 2).await;
            for body in &mut bodies {
                assert!(body.next().unwrap().is_ok());
            }
            assert!(replies.try_add(&scrape).is_none());
            assert!(replies.try_add(&Bytes::from("a small reply")).is_some());
        }
        sleep(LONGEST_PAUSE / 2).await;
        assert!(bodies[0].next().unwrap().is_ok());
        let _newest = replies.add(scrape).await;
        assert!(bodies[0].next().unwrap().is_ok());
        assert!(bodies[1].next().unwrap().is_err());
    }
}
