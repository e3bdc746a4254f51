//! The background loop: when to talk to the store, and what to do when it does not answer.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use breakerbox::{Backoff, Jitter, Registry, Subscription};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::limiter::LimiterStore;
use crate::node::{LocalNode, MAX_BREAKERS, MAX_MESSAGES};
use crate::protocol::{Message, StoreClock};
use crate::store::{
    EXCHANGE_TIMEOUT, Session, StoreAddress, StoreConnection, StoreError, StoreKeys,
};
use crate::unpoisoned;

/// How often a node with no messages asks for changes. Jitter keeps nodes from polling in step.
const POLL: Backoff =
    Backoff::constant(Duration::from_millis(200)).with_jitter(Jitter::Proportional(0.1));
const RETRY: Backoff =
    Backoff::constant(Duration::from_millis(500)).with_jitter(Jitter::Proportional(0.5));
/// The least time between two requests, however often breakers change.
const MIN_GAP: Duration = Duration::from_millis(20);

/// How often a cluster is asked for its primaries, while rate limits go unanswered.
const LAYOUT_CHECK_GAP: Duration = Duration::from_secs(1);

/// Shared rate limits must work for this long before their recovery is logged. Otherwise a slow
/// store would fill the log.
const RECOVERY_LOG_DELAY: Duration = Duration::from_secs(5);

/// How other threads reach the task.
#[derive(Default)]
pub(crate) struct TaskInbox {
    changed: Mutex<HashSet<String>>,
    is_leaving: AtomicBool,
    wake: Notify,
}

impl TaskInbox {
    pub(crate) fn ask_to_leave(&self) {
        self.is_leaving.store(true, SeqCst);
        self.wake.notify_one();
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.is_leaving.load(SeqCst)
    }

    fn note_change(&self, name: &str) {
        let mut changed = unpoisoned(self.changed.lock());
        // A change that does not fit here is found by the next scan.
        if changed.len() < MAX_BREAKERS && !changed.contains(name) {
            changed.insert(name.into());
        }
        drop(changed);
        self.wake.notify_one();
    }
}

pub(crate) struct FleetTask {
    node: LocalNode,
    address: StoreAddress,
    session: Session,
    connection: Option<StoreConnection>,
    inbox: Arc<TaskInbox>,
    limiter_store: Arc<LimiterStore>,
    subscription: Option<Subscription>,
    started: Instant,
    next_poll: Duration,
    next_layout_check: Duration,
    contact: Contact,
    limits_failed_at: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contact {
    NotYet,
    Made,
    Lost,
}

impl FleetTask {
    pub(crate) fn new(
        registry: &Registry,
        address: StoreAddress,
        keys: StoreKeys,
        quorum: f64,
        inbox: Arc<TaskInbox>,
        limiter_store: Arc<LimiterStore>,
    ) -> Self {
        let listener = Arc::clone(&inbox);
        Self {
            subscription: Some(
                registry.subscribe(move |transition| listener.note_change(&transition.name)),
            ),
            node: LocalNode::new(registry.clone(), quorum),
            address,
            session: Session::new(keys),
            connection: None,
            inbox,
            limiter_store,
            started: Instant::now(),
            next_poll: Duration::ZERO,
            next_layout_check: Duration::ZERO,
            contact: Contact::NotYet,
            limits_failed_at: None,
        }
    }

    pub(crate) async fn run(mut self) {
        self.node.publish_status(None);
        loop {
            self.poll().await;
            sleep(MIN_GAP).await;
            if !self.inbox.is_leaving() {
                let now = self.now();
                let next = self
                    .node
                    .next_lease_request(now)
                    .map_or(self.next_poll, |request| request.min(self.next_poll));
                let _ = timeout(next.saturating_sub(now), self.inbox.wake.notified()).await;
            }
            if self.inbox.is_leaving() {
                return self.leave().await;
            }
        }
    }

    async fn poll(&mut self) {
        self.step_changed();
        let is_due = self.now() >= self.next_poll;
        if self.connection.is_none() && !is_due {
            return;
        }
        let messages = self.node.messages(self.now());
        if messages.is_empty() && !is_due {
            return;
        }
        match self.exchange(&messages).await {
            // Poll again at once: more messages may be waiting, or the reply may call for new
            // messages.
            Ok(()) if !messages.is_empty() => self.inbox.wake.notify_one(),
            Ok(()) => {}
            Err(cause) => self.continue_alone(&cause),
        }
    }

    fn step_changed(&mut self) {
        let changed = std::mem::take(&mut *unpoisoned(self.inbox.changed.lock()));
        self.node.step_changed(changed, self.now());
    }

    async fn exchange(&mut self, messages: &[(String, Message)]) -> Result<(), StoreError> {
        let response_timeout = self.limiter_store.timeout.max(EXCHANGE_TIMEOUT);
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(self.address.connect(response_timeout).await?),
        };
        let reply = self.session.exchange(connection, messages, false).await?;
        // A node with many breakers takes several requests to join, and to learn their overrides.
        if self.contact != Contact::Made && messages.len() < MAX_MESSAGES {
            self.contact = Contact::Made;
            self.limiter_store.set_connection(Some(connection.clone()));
            tracing::info!(target: "breakerbox_fleet", store = %self.address, nodes = reply.nodes, "joined the fleet");
        }
        self.next_poll = self.now() + POLL.delay(0);
        self.node.receive(
            reply.records,
            StoreClock {
                millis: reply.time,
                received_at: self.now(),
            },
        );
        self.node
            .publish_status((self.contact == Contact::Made).then_some(reply.nodes));
        self.report_on_limits();
        self.follow_failover(response_timeout).await
    }

    /// Checks for a failover after a rate limit request has failed. Rate limits use every shard of
    /// a cluster, so they can fail while the one shard that exchanges use is healthy.
    async fn follow_failover(&mut self, response_timeout: Duration) -> Result<(), StoreError> {
        let now = self.now();
        if let Some(connection) = &mut self.connection
            && now >= self.next_layout_check
            && self.limiter_store.take_recent_failure()
        {
            self.next_layout_check = now + LAYOUT_CHECK_GAP;
            let key = self.session.key();
            let check = (self.address).follow_failover(connection, key, response_timeout);
            if let Some(new) = check.await? {
                self.limiter_store.set_connection(Some(new.clone()));
                *connection = new;
            }
        }
        Ok(())
    }

    fn continue_alone(&mut self, cause: &StoreError) {
        if std::mem::replace(&mut self.contact, Contact::Lost) != Contact::Lost {
            tracing::warn!(
                target: "breakerbox_fleet",
                store = %self.address,
                cause = self.address.describe(cause),
                "out of the fleet; carrying on alone until the store can be rejoined",
            );
        }
        (self.connection, self.limits_failed_at) = (None, None);
        self.limiter_store.set_connection(None);
        self.node.lose_contact(self.now());
        self.node.publish_status(None);
        self.next_poll = self.now() + RETRY.delay(0);
    }

    /// Logs when rate limits become local or shared. A store can be too slow for rate limits, or
    /// lack a shard, and still serve exchanges.
    fn report_on_limits(&mut self) {
        let now = self.now();
        if self.limiter_store.is_failing() {
            if self.limits_failed_at.replace(now).is_none() {
                tracing::warn!(
                    target: "breakerbox_fleet",
                    store = %self.address,
                    "the store answers rate limit requests too slowly, or with errors; rate limits are local for now",
                );
            }
        } else if self
            .limits_failed_at
            .take_if(|time| now >= *time + RECOVERY_LOG_DELAY)
            .is_some()
        {
            tracing::info!(target: "breakerbox_fleet", store = %self.address, "rate limits are shared again");
        }
    }

    async fn leave(&mut self) {
        self.node.scan(self.now());
        let messages = self.node.messages(self.now());
        // If this fails, the store forgets the node a few seconds later.
        if let Some(connection) = &mut self.connection
            && self
                .session
                .exchange(connection, &messages, true)
                .await
                .is_ok()
        {
            return;
        }
        let breakers = self.node.with_unconfirmed_commands();
        if !breakers.is_empty() {
            tracing::warn!(target: "breakerbox_fleet", ?breakers, "left the fleet before the store confirmed some commands");
        }
    }

    fn now(&self) -> Duration {
        self.started.elapsed()
    }
}

impl Drop for FleetTask {
    fn drop(&mut self) {
        self.limiter_store.set_connection(None);
        if let Some(subscription) = self.subscription.take() {
            subscription.cancel();
        }
    }
}
