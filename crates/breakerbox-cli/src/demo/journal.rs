//! The lines that the demo prints as things happen.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Instant;

use breakerbox::{Mode, Registry, State, Transition};

/// The most lines that may wait. Further lines are dropped, so that a paused terminal holds up no request.
const BACKLOG: usize = 4096;

#[derive(Clone)]
pub(super) struct Journal {
    started: Instant,
    lines: SyncSender<String>,
}

impl Journal {
    pub(super) fn new() -> (Self, Receiver<String>) {
        let (lines, receiver) = mpsc::sync_channel(BACKLOG);
        let started = Instant::now();
        (Self { started, lines }, receiver)
    }

    pub(super) fn note(&self, service: &str, news: &str) {
        let seconds = self.started.elapsed().as_secs_f64();
        let line = format!("{seconds:6.1} s  {service:9}  {news}\n");
        _ = self.lines.try_send(line);
    }

    pub(super) fn note_transition(&self, transition: &Transition) {
        let from = describe(transition.from, transition.from_mode);
        let to = describe(transition.to, transition.to_mode);
        let mut news = format!("{from} -> {to} ({})", transition.reason);
        if let Some(cooldown) = transition.cooldown {
            news += &match cooldown.as_millis() {
                millis @ ..1000 => format!(", next probe in {millis} ms"),
                _ => format!(", next probe in {:.1} s", cooldown.as_secs_f64()),
            };
        }
        self.note(&transition.name, &news);
    }
}

fn describe(state: State, mode: Mode) -> String {
    match mode {
        Mode::Auto => state.to_string(),
        overruled => overruled.to_string(),
    }
}

/// Each breaker's lifetime totals.
pub(super) fn summary(registry: &Registry) -> String {
    let mut table = String::from("\nbreaker    succeeded  failed  rejected  state\n");
    for breaker in registry.breakers() {
        let seen = breaker.snapshot();
        table += &format!(
            "{:9}  {:9}  {:6}  {:8}  {}\n",
            breaker.name(),
            seen.total_successes,
            seen.total_failures,
            seen.total_rejected,
            describe(seen.state, seen.mode),
        );
    }
    table
}
