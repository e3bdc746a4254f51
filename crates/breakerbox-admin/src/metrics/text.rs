//! Prometheus's text format, version 0.0.4, and the families that fill it or the facade.

use std::collections::HashSet;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex};

use crate::lock::lock;

/// A scrape that is being written. It and its families are not covered by the compatibility promise.
///
/// Label values can be any text. Each family is started once, and then given all its samples.
///
/// # Panics
///
/// Its methods panic if the name of a family or label is not one that Prometheus accepts, or if a
/// family is started twice. The scrape is then answered with a 500 that says so.
pub struct Metrics {
    pub(super) text: String,
    /// If there is a recorder, the samples go to the recorder and the text stays empty.
    recorder: Option<Arc<Mutex<dyn Recorder>>>,
    families: HashSet<&'static str>,
}

pub(super) type Labels<'a> = &'a [(&'a str, &'a str)];

/// Takes samples as numbers. The first sample of each family comes with the family's help text.
pub(super) trait Recorder: Send {
    fn counter(&mut self, name: String, help: Option<String>, labels: Labels<'_>, value: u64);
    fn gauge(&mut self, name: String, help: Option<String>, labels: Labels<'_>, value: f64);
}

impl Metrics {
    pub(super) fn new(recorder: Option<Arc<Mutex<dyn Recorder>>>) -> Self {
        Self {
            text: String::new(),
            recorder,
            families: HashSet::new(),
        }
    }

    /// Starts a family of counters. By convention its name ends in `_total`.
    pub fn counter(&mut self, name: &'static str, help: &str) -> CounterFamily<'_> {
        CounterFamily(self.family(name, "counter", help))
    }

    /// Starts a family of gauges.
    pub fn gauge(&mut self, name: &'static str, help: &str) -> GaugeFamily<'_> {
        GaugeFamily(self.family(name, "gauge", help))
    }

    /// Starts a family of histograms.
    pub fn histogram(&mut self, name: &'static str, help: &str) -> HistogramFamily<'_> {
        HistogramFamily(self.family(name, "histogram", help))
    }

    pub(super) fn family(
        &mut self,
        name: &'static str,
        kind: &'static str,
        help: &str,
    ) -> Family<'_> {
        assert!(is_name(name), "{name:?} is not a valid metric name");
        assert!(self.families.insert(name), "{name} is written twice");
        Family {
            metrics: self,
            name,
            kind,
            help: Some(help.to_owned()),
        }
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

/// Counters of one name, from [`Metrics::counter`].
#[derive(Debug)]
pub struct CounterFamily<'a>(Family<'a>);

impl CounterFamily<'_> {
    /// Adds the counter with these labels.
    pub fn sample(&mut self, labels: &[(&str, &str)], value: u64) {
        self.0.count("", labels, value);
    }
}

/// Gauges of one name, from [`Metrics::gauge`].
#[derive(Debug)]
pub struct GaugeFamily<'a>(Family<'a>);

impl GaugeFamily<'_> {
    /// Adds the gauge with these labels.
    pub fn sample(&mut self, labels: &[(&str, &str)], value: f64) {
        self.0.number("", labels, value);
    }
}

/// Histograms of one name, from [`Metrics::histogram`].
#[derive(Debug)]
pub struct HistogramFamily<'a>(Family<'a>);

impl HistogramFamily<'_> {
    /// Adds the histogram with these labels. Each bucket is an upper bound, in rising order, and the
    /// number of values in that bucket alone. Values above all others go under `f64::INFINITY`.
    pub fn sample(
        &mut self,
        labels: &[(&str, &str)],
        buckets: impl IntoIterator<Item = (f64, u64)>,
        sum: f64,
    ) {
        let mut write_bucket = |bound: &str, count| {
            let labels = [labels, &[("le", bound)]].concat();
            self.0.count("_bucket", &labels, count);
        };
        let mut total = 0u64;
        for (bound, count) in buckets {
            total = total.saturating_add(count);
            if bound.is_finite() {
                write_bucket(&bound.to_string(), total);
            }
        }
        write_bucket("+Inf", total);
        self.0.number("_sum", labels, sum);
        self.0.count("_count", labels, total);
    }
}

#[derive(Debug)]
pub(super) struct Family<'a> {
    metrics: &'a mut Metrics,
    kind: &'static str,
    name: &'static str,
    /// The help text is written before the first sample, so that an empty family is left out entirely.
    help: Option<String>,
}

impl Family<'_> {
    pub(super) fn count(&mut self, suffix: &str, labels: Labels<'_>, value: u64) {
        let Some(recorder) = &self.metrics.recorder else {
            return self.write_line(suffix, labels, |text| {
                text.push_str(itoa::Buffer::new().format(value))
            });
        };
        let (name, help) = ([self.name, suffix].concat(), self.help.take());
        match self.kind {
            "gauge" => lock(recorder).gauge(name, help, labels, value as f64),
            _ => lock(recorder).counter(name, help, labels, value),
        }
    }

    pub(super) fn number(&mut self, suffix: &str, labels: Labels<'_>, value: impl fmt::Display) {
        let Some(recorder) = &self.metrics.recorder else {
            return self.write_line(suffix, labels, |text| _ = write!(text, "{value}"));
        };
        // The facade's counters are whole numbers, so a sum of seconds is a gauge there.
        let (name, help) = ([self.name, suffix].concat(), self.help.take());
        let value = value.to_string().parse().unwrap_or(f64::NAN);
        lock(recorder).gauge(name, help, labels, value);
    }

    fn write_line(&mut self, suffix: &str, labels: Labels<'_>, value: impl FnOnce(&mut String)) {
        let text = &mut self.metrics.text;
        if let Some(help) = self.help.take() {
            let (name, kind) = (self.name, self.kind);
            let help = help.replace('\\', r"\\").replace('\n', r"\n");
            _ = write!(text, "# HELP {name} {help}\n# TYPE {name} {kind}\n");
        }
        text.push_str(self.name);
        text.push_str(suffix);
        for (index, (label, value)) in labels.iter().enumerate() {
            assert!(is_name(label), "{label:?} is not a valid label name");
            text.push(if index == 0 { '{' } else { ',' });
            text.push_str(label);
            text.push_str("=\"");
            push_escaped(text, value);
            text.push('"');
        }
        text.push_str(if labels.is_empty() { " " } else { "} " });
        value(text);
        text.push('\n');
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn push_escaped(text: &mut String, mut value: &str) {
    while let Some(at) = value
        .bytes()
        .position(|byte| matches!(byte, b'\\' | b'"' | b'\n'))
    {
        text.push_str(&value[..at]);
        text.push_str(match value.as_bytes()[at] {
            b'\n' => r"\n",
            b'"' => r#"\""#,
            _ => r"\\",
        });
        value = &value[at + 1..];
    }
    text.push_str(value);
}
