//! Publishes the figures of `/metrics` to the `metrics` facade.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use ::metrics::{Key, Label, Level, Metadata, with_recorder};
use breakerbox::{Observable, Registry};
use derive_more::Debug;

use super::breakers::{STATE, write_all};
use super::family::{Labels, MetricSample, Metrics};

/// The most names that are published. A recorder never forgets a series, so it would otherwise keep every key that was
/// ever evicted.
const MAX_NAMES: usize = 20_000;
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);

static SOURCE: Metadata<'_> = Metadata::new("breakerbox", Level::INFO, Some(module_path!()));

/// Copies the figures of `/metrics` to the recorder of the [`metrics`](::metrics) facade, under the same
/// names and labels. It needs the feature `metrics`, and neither an [`Admin`](crate::Admin) nor a runtime.
///
/// ```
/// # use breakerbox::{Pipeline, Registry};
/// # use std::time::Duration;
/// # let (registry, pipeline) = (Registry::new(), Pipeline::builder().build_blocking()?);
/// use breakerbox_admin::MetricsPublisher;
///
/// MetricsPublisher::new(registry).watch(pipeline).spawn(Duration::from_secs(5))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// It publishes the first 20,000 names that it sees, and logs a warning at the next. When a gauge has
/// no value any more it is set to NaN, or for a breaker's state to 0.
#[must_use]
#[derive(Debug)]
#[debug("MetricsPublisher {{ registry: {registry:?}, .. }}")]
pub struct MetricsPublisher {
    registry: Registry,
    watched: Vec<Arc<dyn Observable>>,
    published: Published,
}

impl MetricsPublisher {
    /// Creates a publisher for the breakers of a registry.
    pub fn new(registry: Registry) -> Self {
        Self {
            registry,
            watched: Vec::new(),
            published: Published::default(),
        }
    }

    /// Adds a pipeline or a policy, as [`AdminBuilder::watch`](crate::AdminBuilder::watch) does.
    pub fn watch(mut self, policies: impl Observable) -> Self {
        self.watched.push(Arc::new(policies));
        self
    }

    /// Publishes the figures once, as you might before each scrape.
    pub fn publish(&mut self) {
        let mut export = |sample: &MetricSample<'_>| self.published.record(sample);
        write_all(
            &mut Metrics::new(&mut export),
            &self.registry,
            &self.watched,
        );
        self.published.clear_unseen();
    }

    /// Publishes now and after each `period`, of at least 100 ms, on a thread that runs until the
    /// program ends.
    ///
    /// # Errors
    ///
    /// The system cannot start the thread.
    pub fn spawn(mut self, period: Duration) -> io::Result<()> {
        let run = move || {
            loop {
                self.publish();
                thread::sleep(period.max(SHORTEST_PERIOD));
            }
        };
        let thread = thread::Builder::new().name("breakerbox-metrics".into());
        thread.spawn(run).map(drop)
    }
}

/// What the recorder has been given. No handle is kept, since the recorder may come later or drop
/// idle series.
#[derive(Default)]
struct Published {
    names: HashSet<Arc<str>>,
    has_warned: bool,
    counters: HashMap<Key, PublishedCounter>,
    /// The gauges that have a value, each with whether the current round of publishing has set it.
    gauges: HashMap<Key, bool>,
}

/// A key's count restarts from zero when the key returns after an eviction, but a recorder's counter must never fall.
/// So only increases are added to `published`.
#[derive(Default)]
struct PublishedCounter {
    last_read: u64,
    published: u64,
    /// Whether the current round of publishing has read the counter.
    is_seen: bool,
}

impl Published {
    fn record(&mut self, sample: &MetricSample<'_>) {
        let Some(key) = self.key([sample.family, sample.suffix].concat(), sample.labels) else {
            return;
        };
        let (help, value) = (sample.help.map(str::to_owned), sample.value.to_string());
        // The facade's counters are whole numbers, so a sum of seconds is a gauge there.
        if sample.kind == "gauge" || sample.suffix == "_sum" {
            if let Some(help) = help {
                with_recorder(|it| it.describe_gauge(key.name_shared(), None, help.into()));
            }
            set_gauge(&key, value.parse().unwrap_or(f64::NAN));
            self.gauges.insert(key, true);
        } else {
            if let Some(help) = help {
                with_recorder(|it| it.describe_counter(key.name_shared(), None, help.into()));
            }
            self.set_counter(key, value.parse().unwrap_or_default());
        }
    }

    fn set_counter(&mut self, key: Key, value: u64) {
        let counter = with_recorder(|recorder| recorder.register_counter(&key, &SOURCE));
        let total = self.counters.entry(key).or_default();
        total.published += value.checked_sub(total.last_read).unwrap_or(value);
        (total.last_read, total.is_seen) = (value, true);
        counter.absolute(total.published);
    }

    fn key(&mut self, name: String, labels: Labels<'_>) -> Option<Key> {
        let label = |&(label, value): &(&str, &str)| match label {
            "name" => Some(Label::new("name", self.admit(value)?)),
            _ => Some(Label::new(label.to_owned(), value.to_owned())),
        };
        let labels: Vec<Label> = labels.iter().map(label).collect::<Option<_>>()?;
        Some(Key::from_parts(name, labels))
    }

    fn admit(&mut self, name: &str) -> Option<Arc<str>> {
        if !self.names.contains(name) && self.names.len() < MAX_NAMES {
            self.names.insert(name.into());
        }
        let known = self.names.get(name).cloned();
        if known.is_none() && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(target: "breakerbox_admin", "the metrics recorder has {MAX_NAMES} names, which is the limit, so further names are not published");
        }
        known
    }

    /// Clears the series that this round did not see. Otherwise an evicted breaker would appear open for ever, and its
    /// first calls after it returned would not be counted.
    fn clear_unseen(&mut self) {
        for total in self.counters.values_mut() {
            if !std::mem::take(&mut total.is_seen) {
                total.last_read = 0;
            }
        }
        self.gauges.retain(|key, is_seen| {
            if !*is_seen {
                // States are added up, and one NaN would spoil the sum.
                set_gauge(key, if key.name() == STATE { 0.0 } else { f64::NAN });
            }
            std::mem::take(is_seen)
        });
    }
}

fn set_gauge(key: &Key, value: f64) {
    with_recorder(|recorder| recorder.register_gauge(key, &SOURCE)).set(value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_beyond_the_limit_are_left_out_and_known_ones_go_on() {
        let mut published = Published::default();
        let mut export = |sample: &MetricSample<'_>| published.record(sample);
        let mut metrics = Metrics::new(&mut export);
        let mut calls = metrics.counter("calls", "Calls.");
        for number in (0..MAX_NAMES + 10).chain([0]) {
            calls.sample(&[("name", &number.to_string())], 1);
        }
        assert_eq!(published.counters.len(), MAX_NAMES);
        assert!(published.admit("0").is_some() && published.admit("new").is_none());
    }
}
