//! `Bulkhead` limits the requests in flight.

use std::fmt;
use std::time::Duration;

use super::{Filter, Reader, Syntax};
use crate::gateway::args::Args;
use crate::source::scalar::{count, duration};
use crate::source::shorten;

/// How many requests may wait, unless a declared bulkhead has a queue of its own.
const QUEUE: u32 = 1_000;

#[derive(Clone, Debug)]
pub struct Bulkhead {
    /// Filters of one name share their slots, and have equal arguments.
    pub name: String,
    pub max_concurrent: u32,
    /// How many requests may wait for a slot; 0 exactly if `max_wait` is.
    pub queue: u32,
    pub max_wait: Duration,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("Bulkhead", &["maxConcurrent", "maxWait"], read)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let name = match args.value("name") {
        Some(name) => name.text().to_owned(),
        None => reader.route.get().id.clone(),
    };
    let pipeline = reader.dialects.pipelines.get(&name);
    let declared = pipeline.and_then(|pipeline| pipeline.bulkhead.as_ref());
    let max_wait = args.parse("maxWait", duration);
    let max_wait = max_wait.or(declared.map(|declared| declared.longest_wait()));
    let max_wait = max_wait.unwrap_or_default();
    let max_concurrent = match declared {
        Some(declared) => (args.parse("maxConcurrent", count)).unwrap_or(declared.max_concurrent),
        None => args.required("maxConcurrent")?.parse(count)?,
    };
    let queue = match declared.map(|declared| declared.queue) {
        _ if max_wait.is_zero() => 0,
        Some(queue @ 1..) => queue,
        _ => QUEUE,
    };
    let limits = (max_concurrent, max_wait);
    if *reader.bulkheads.entry(name.clone()).or_insert(limits) != limits {
        args.node().error(format!(
"the bulkhead \"{}\" has other limits elsewhere; make them equal, or give it another name",
shorten(&name)
));
    }
    Some(Filter::Bulkhead(Bulkhead {
        name,
        max_concurrent,
        queue,
        max_wait,
    }))
}

impl fmt::Display for Bulkhead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bulkhead {}; {} at once", self.name, self.max_concurrent)
    }
}
