//! One scrape, in Prometheus's text format, version 0.0.4.

use std::fmt::Write;
use std::sync::Arc;

use breakerbox::{Observable, Registry};

use super::breakers::write_all;
use super::family::{MetricSample, Metrics};
use crate::reply::{self, AdminReply};

const TYPICAL_BYTES_PER_BREAKER: usize = 2048;

/// Adds the gateway's own metrics to a scrape.
pub(crate) type GatewayMetrics = Box<dyn Fn(&mut Metrics<'_>) + Send + Sync>;

pub(crate) fn scrape(
    registry: &Registry,
    watched: &[Arc<dyn Observable>],
    collectors: &[GatewayMetrics],
) -> AdminReply {
    let mut text = String::with_capacity(registry.len() * TYPICAL_BYTES_PER_BREAKER);
    let mut export = |sample: &MetricSample<'_>| write_line(&mut text, sample);
    let mut metrics = Metrics::new(&mut export);
    write_all(&mut metrics, registry, watched);
    collectors.iter().for_each(|collect| collect(&mut metrics));
    reply::whole("text/plain; version=0.0.4; charset=utf-8", text)
}

fn write_line(text: &mut String, sample: &MetricSample<'_>) {
    let (name, kind, labels) = (sample.family, sample.kind, sample.labels);
    if let Some(help) = sample.help {
        let help = help.replace('\\', r"\\").replace('\n', r"\n");
        _ = write!(text, "# HELP {name} {help}\n# TYPE {name} {kind}\n");
    }
    text.extend([name, sample.suffix]);
    for (index, (label, value)) in labels.iter().enumerate() {
        text.extend([if index == 0 { "{" } else { "," }, label, "=\""]);
        match value.bytes().any(|it| matches!(it, b'\\' | b'"' | b'\n')) {
            true => {
                *text += &value
                    .replace('\\', r"\\")
                    .replace('"', r#"\""#)
                    .replace('\n', r"\n")
            }
            false => *text += value,
        }
        text.push('"');
    }
    text.push_str(if labels.is_empty() { " " } else { "} " });
    _ = writeln!(text, "{}", sample.value);
}
