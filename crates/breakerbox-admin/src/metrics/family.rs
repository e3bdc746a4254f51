//! Families of samples. Each sample goes to an exporter, which is a scrape's text or the `metrics` facade.

use std::collections::HashSet;
use std::fmt::Display;

use derive_more::Debug;

pub(super) type Labels<'a> = &'a [(&'a str, &'a str)];
type SampleSink<'a> = &'a mut dyn FnMut(&MetricSample<'_>);

pub(super) struct MetricSample<'a> {
    pub(super) family: &'static str,
    /// The family's type in Prometheus's words, such as `counter`.
    pub(super) kind: &'static str,
    /// Only a family's first sample has the help text, so that an empty family is left out entirely.
    pub(super) help: Option<&'a str>,
    /// What follows the family's name in the sample's name, such as `_count`.
    pub(super) suffix: &'static str,
    pub(super) labels: Labels<'a>,
    pub(super) value: &'a dyn Display,
}

/// A scrape that is being written. It and its families are not covered by the compatibility promise.
///
/// Label values can be any text. Each family is started once, and then given all its samples.
///
/// # Panics
///
/// Its methods panic if the name of a family or label is not one that Prometheus accepts, or if a
/// family is started twice. The scrape is then answered with a 500 that says so.
#[derive(Debug)]
pub struct Metrics<'a> {
    #[debug(skip)]
    export: SampleSink<'a>,
    families: HashSet<&'static str>,
}

/// The samples of one name.
#[derive(Debug)]
pub struct Family<'a> {
    #[debug(skip)]
    export: SampleSink<'a>,
    name: &'static str,
    kind: &'static str,
    help: Option<&'a str>,
}

impl<'e> Metrics<'e> {
    pub(super) fn new(export: SampleSink<'e>) -> Self {
        let families = HashSet::new();
        Self { export, families }
    }

    /// Starts a family of counters. By convention its name ends in `_total`.
    pub fn counter<'a>(&'a mut self, name: &'static str, help: &'a str) -> Family<'a> {
        self.family(name, "counter", help)
    }

    /// Starts a family of gauges.
    pub fn gauge<'a>(&'a mut self, name: &'static str, help: &'a str) -> Family<'a> {
        self.family(name, "gauge", help)
    }

    /// Starts a family of histograms.
    pub fn histogram<'a>(&'a mut self, name: &'static str, help: &'a str) -> Family<'a> {
        self.family(name, "histogram", help)
    }

    pub(super) fn family<'a>(
        &'a mut self,
        name: &'static str,
        kind: &'static str,
        help: &'a str,
    ) -> Family<'a> {
        assert!(is_name(name), "{name:?} is not a valid metric name");
        assert!(self.families.insert(name), "{name} is written twice");
        Family {
            export: self.export,
            name,
            kind,
            help: Some(help),
        }
    }
}

impl Family<'_> {
    /// Adds the counter or gauge with these labels. `value` must be a number.
    pub fn sample(&mut self, labels: Labels<'_>, value: impl Display) {
        self.add("", labels, value);
    }

    /// Adds the histogram with these labels. Each bucket is an upper bound, in rising order, and the
    /// number of values in that bucket alone. Values above all others go under `f64::INFINITY`.
    pub fn buckets(
        &mut self,
        labels: Labels<'_>,
        buckets: impl IntoIterator<Item = (f64, u64)>,
        sum: f64,
    ) {
        let mut write_bucket = |bound: &str, count| {
            self.add("_bucket", &[labels, &[("le", bound)]].concat(), count);
        };
        let mut total = 0u64;
        for (bound, count) in buckets {
            total = total.saturating_add(count);
            if bound.is_finite() {
                write_bucket(&bound.to_string(), total);
            }
        }
        write_bucket("+Inf", total);
        self.add("_sum", labels, sum);
        self.add("_count", labels, total);
    }

    pub(super) fn add(&mut self, suffix: &'static str, labels: Labels<'_>, value: impl Display) {
        for (label, _) in labels {
            assert!(is_name(label), "{label:?} is not a valid label name");
        }
        (self.export)(&MetricSample {
            family: self.name,
            kind: self.kind,
            help: self.help.take(),
            suffix,
            labels,
            value: &value,
        });
    }
}

fn is_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    name.starts_with(|first: char| !first.is_ascii_digit()) && name.bytes().all(is_allowed)
}
