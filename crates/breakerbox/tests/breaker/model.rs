//! The rules once more, as naively as they can be written: every call stays in a list, and every
//! question is answered by going through it. Times are milliseconds.

use breakerbox::{Mode, Outcome, Settings, State, Verdict, Window};

fn millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

#[derive(Clone, Copy)]
struct Result {
    order: usize,
    at: u64,
    failed: bool,
    slow: bool,
    follow_up: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Slot {
    None,
    Running,
    Spent,
}

struct Call {
    /// How many transitions there had been when it was admitted.
    era: usize,
    started: u64,
    timed: bool,
    is_probe: bool,
    confirmed: bool,
    slot: Slot,
    watched: Option<WatchedProbe>,
}

/// A confirmed probe that counts only once it has lasted long enough.
#[derive(Clone, Copy)]
struct WatchedProbe {
    result: Result,
    started: u64,
    /// How long a probe had to last when this probe started.
    first_wait: u64,
}

/// Tracks the streams that broke. Histories are too short to reach the caps on these figures.
#[derive(Default)]
struct Breakage {
    lead: u8,
    lifetime: std::time::Duration,
    latest: u64,
}

/// Histories with this rule keep to thresholds whose weights a float holds exactly.
#[derive(Default)]
struct Evidence {
    sum: f64,
    on_probation: bool,
}

pub(crate) struct Model {
    settings: Settings,
    round_settings: Settings,
    pub(crate) now: u64,
    reports: usize,
    pub(crate) state: State,
    pub(crate) mode: Mode,
    pub(crate) transitions: Vec<(State, State)>,
    /// Successes, failures, ignored and refused.
    pub(crate) totals: [u64; 4],
    calls: Vec<Call>,
    since_closing: Vec<Result>,
    /// Where in `since_closing` the window starts at the earliest, and when.
    window_start: (usize, u64),
    probes: Vec<Result>,
    entered_at: u64,
    tripped_at: u64,
    open_until: u64,
    openings: u32,
    evidence: Evidence,
    breakage: Breakage,
}

impl Model {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            round_settings: settings.clone(),
            settings,
            now: 0,
            reports: 0,
            state: State::Closed,
            mode: Mode::Auto,
            transitions: Vec::new(),
            totals: [0; 4],
            calls: Vec::new(),
            since_closing: Vec::new(),
            window_start: (0, 0),
            probes: Vec::new(),
            entered_at: 0,
            tripped_at: 0,
            open_until: 0,
            openings: 0,
            evidence: Evidence::default(),
            breakage: Breakage::default(),
        }
    }

    fn in_force(&self) -> &Settings {
        if self.state == State::HalfOpen {
            &self.round_settings
        } else {
            &self.settings
        }
    }

    fn enter(&mut self, state: State) {
        self.transitions.push((self.state, state));
        self.state = state;
        self.entered_at = self.now;
    }

    fn open(&mut self, since: u64) {
        if self.state == State::Closed && !self.evidence.on_probation {
            self.openings = 0;
        }
        if self.state == State::Closed && self.breakage.latest < self.entered_at {
            self.breakage = Breakage::default();
        }
        let cooldown = self.settings.cooldown().delay(self.openings);
        self.open_until = since.saturating_add(millis(cooldown));
        self.openings += 1;
        self.enter(State::Open);
    }

    fn start_afresh(&mut self, mode: Mode) {
        self.mode = mode;
        self.since_closing.clear();
        self.window_start = (0, self.now);
        self.openings = 0;
        self.evidence = Evidence::default();
        self.open_until = u64::MAX;
        self.enter(if mode == Mode::ForcedOpen {
            State::Open
        } else {
            State::Closed
        });
    }

    fn time_out(&mut self) {
        if let (State::HalfOpen, Some(timeout)) = (self.state, self.in_force().half_open_timeout())
            && self.now >= self.entered_at + millis(timeout)
        {
            self.open(self.entered_at + millis(timeout));
        }
    }

    pub(crate) fn catch_up(&mut self) -> State {
        self.time_out();
        while let Some(id) = self.first_lasting_probe() {
            self.calls[id].slot = match self.calls[id].slot {
                Slot::Running => Slot::Spent,
                slot => slot,
            };
            let result = self.calls[id].watched.take().unwrap().result;
            self.judge_probe(result);
        }
        if self.state == State::Open && self.now >= self.open_until {
            self.enter(State::HalfOpen);
            self.round_settings = self.settings.clone();
            self.probes.clear();
        }
        self.state
    }

    fn first_lasting_probe(&self) -> Option<usize> {
        let era = self.transitions.len();
        let probes = self
            .calls
            .iter()
            .enumerate()
            .filter(|(_, call)| call.era == era);
        let watched = probes.filter_map(|(id, call)| Some((id, call.watched?)));
        let wait = self.stream_wait().unwrap_or(0);
        let lasting = watched.filter(|(_, it)| it.started + wait.max(it.first_wait) <= self.now);
        Some(lasting.min_by_key(|(_, it)| it.result.order)?.0)
    }

    fn stream_wait(&self) -> Option<u64> {
        let Breakage { lead, lifetime, .. } = self.breakage;
        let wait = (lifetime * 3 / 2).max(std::time::Duration::from_millis(100));
        let limit = self.in_force().half_open_timeout();
        let wait = limit.map_or(wait, |limit| wait.min(limit / 4));
        (lead > 0).then(|| wait.as_nanos().div_ceil(1_000_000) as u64)
    }

    fn has_free_slot(&mut self) -> bool {
        let era = self.transitions.len();
        let probes = || self.calls.iter().filter(|call| call.era == era);
        let with = |slot| probes().filter(|call| call.slot == slot).count();
        let max = self.in_force().half_open_max() as usize;
        let failures = self.probes.iter().filter(|probe| probe.failed).count();
        let lead = self
            .probes
            .len()
            .saturating_sub(2 * failures + self.taken_back());
        let has_room = match self.in_force().verdict() {
            Verdict::Evidence => with(Slot::Running) < max.min(1 + lead),
            _ => with(Slot::Running) + with(Slot::Spent) < max,
        };
        if has_room {
            return true;
        }
        let newest = probes().map(|call| call.started).max().unwrap();
        if self.now - newest < millis(self.in_force().probe_lease()) {
            return false;
        }
        for call in self
            .calls
            .iter_mut()
            .filter(|call| call.slot == Slot::Running)
        {
            call.slot = Slot::None;
        }
        true
    }

    pub(crate) fn acquire(&mut self) -> Option<usize> {
        let slot = match self.catch_up() {
            State::Closed => Slot::None,
            State::HalfOpen if self.has_free_slot() => Slot::Running,
            State::HalfOpen | State::Open => {
                self.totals[3] += 1;
                return None;
            }
        };
        let (era, timed) = (
            self.transitions.len(),
            self.in_force().slow_calls().is_some(),
        );
        self.calls.push(Call {
            era,
            started: self.now,
            timed,
            is_probe: slot == Slot::Running,
            confirmed: false,
            slot,
            watched: None,
        });
        Some(self.calls.len() - 1)
    }

    pub(crate) fn confirm(&mut self, id: usize) {
        if !self.calls[id].confirmed {
            self.report(id, Outcome::Success, true);
        }
        self.calls[id].confirmed = true;
    }

    pub(crate) fn abandon(&mut self, id: usize) {
        let Call {
            started, confirmed, ..
        } = self.calls[id];
        let outcome = match self.now - started >= millis(self.in_force().abandoned_after()) {
            _ if confirmed => Outcome::Success,
            true => Outcome::Failure,
            false => Outcome::Ignore,
        };
        self.record(id, outcome);
    }

    pub(crate) fn record(&mut self, id: usize, outcome: Outcome) {
        self.report(id, outcome, false);
    }

    fn report(&mut self, id: usize, outcome: Outcome, is_confirming: bool) {
        let Call {
            era,
            started,
            timed,
            confirmed,
            slot,
            watched,
            is_probe,
        } = self.calls[id];
        let failed = outcome == Outcome::Failure;
        if confirmed && !failed && !is_probe {
            return;
        }
        self.time_out();
        let late = era != self.transitions.len();
        if self.mode == Mode::Disabled && !late {
            return;
        }
        let kinds = [Outcome::Success, Outcome::Failure, Outcome::Ignore];
        self.totals[kinds.iter().position(|kind| *kind == outcome).unwrap()] +=
            u64::from(failed || !confirmed);
        let breakage = &mut self.breakage;
        if failed && confirmed {
            let lifetime = std::time::Duration::from_millis(self.now - started);
            breakage.lifetime = lifetime.max(breakage.lifetime * 7 / 8);
            (breakage.lead, breakage.latest) = ((breakage.lead + 1).min(4), self.now);
        } else if failed {
            breakage.lead = breakage.lead.saturating_sub(1);
        }
        if late || (confirmed && !failed && watched.is_none()) {
            return;
        }
        let limit = self.in_force().slow_calls().filter(|_| timed && !confirmed);
        self.reports += 1;
        let result = match self.calls[id].watched.take() {
            Some(probe) => Result {
                failed,
                ..probe.result
            },
            None => Result {
                order: self.reports,
                at: self.now,
                failed,
                slow: limit.is_some_and(|(limit, _)| self.now - started > millis(limit)),
                follow_up: confirmed,
            },
        };
        if self.state == State::HalfOpen
            && is_confirming
            && let Some(first_wait) = self.stream_wait()
        {
            self.calls[id].watched = Some(WatchedProbe {
                result,
                started: self.now,
                first_wait,
            });
            return;
        }
        if slot == Slot::Running {
            self.calls[id].slot = if outcome == Outcome::Ignore {
                Slot::None
            } else {
                Slot::Spent
            };
        }
        match self.state {
            _ if outcome == Outcome::Ignore => {}
            State::HalfOpen => self.judge_probe(result),
            _ => self.judge_call(result),
        }
    }

    fn judge_call(&mut self, result: Result) {
        if let Some(Window::Fixed(length)) = self.settings.window()
            && self.now - self.window_start.1 >= millis(length)
        {
            self.window_start = (self.since_closing.len(), self.now);
        }
        self.since_closing.push(result);
        let minimum = match self.settings.window() {
            Some(Window::Count(calls)) => calls.min(self.settings.min_requests()) as usize,
            Some(_) => self.settings.min_requests() as usize,
            None => usize::MAX,
        };
        let window = self.window();
        let by_rate = window.len() >= minimum && exceeds(&window, &self.settings);
        let streak = streak(&self.since_closing);
        let by_streak = self
            .settings
            .consecutive_failures()
            .is_some_and(|n| streak >= n as usize);
        self.weigh(result);
        let by_evidence = self.evidence() == Some(1.0);
        if self.mode == Mode::Auto && (by_rate || by_streak || by_evidence) {
            self.tripped_at = self.now;
            self.open(self.now);
        }
    }

    fn weigh(&mut self, result: Result) {
        let Some(limit) = self.settings.evidence() else {
            return;
        };
        let (failure, success) = weights(self.settings.threshold());
        let change = match result.failed {
            true if result.follow_up => failure + success,
            true => failure,
            false => -success,
        };
        let scale = failure.max(1.0);
        self.evidence.sum = (self.evidence.sum + change / scale).clamp(0.0, limit.into());
        self.evidence.on_probation &= self.evidence.sum > 0.0;
    }

    pub(crate) fn evidence(&self) -> Option<f64> {
        let limit = self.settings.evidence()?;
        Some(self.evidence.sum / f64::from(limit))
    }

    fn taken_back(&self) -> usize {
        self.probes.iter().filter(|probe| probe.follow_up).count()
    }

    fn weigh_probes(&mut self) {
        let lead = |rate, is_bad: fn(&Result) -> bool| {
            let (bad, good) = weights(rate);
            let weight = |probe| if is_bad(probe) { -bad } else { good };
            self.probes.iter().map(weight).sum::<f64>()
        };
        let settings = &self.round_settings;
        let taken_back = self.taken_back() as f64 * weights(settings.threshold()).1;
        let by_failures = lead(settings.threshold(), |probe| probe.failed) - taken_back;
        let by_slowness = settings
            .slow_calls()
            .map(|(_, rate)| lead(rate, |probe| probe.slow));
        let lead = by_failures.min(by_slowness.unwrap_or(f64::MAX));
        if lead <= -1.0 {
            self.open(self.now);
        } else if lead >= 3.0 {
            let openings = self.openings;
            self.start_afresh(Mode::Auto);
            self.openings = openings;
            if let Some(limit) = self.settings.evidence() {
                self.evidence = Evidence {
                    sum: f64::from(limit) / 2.0,
                    on_probation: true,
                };
            }
        }
    }

    fn judge_probe(&mut self, result: Result) {
        self.probes.push(result);
        let settings = &self.round_settings;
        if settings.verdict() == Verdict::Evidence {
            return self.weigh_probes();
        }
        let (needed, bad) = match settings.verdict() {
            Verdict::AllSucceed if result.failed || result.slow => (0, true),
            Verdict::AllSucceed => (settings.half_open_max(), false),
            _ => (
                settings.half_open_max().min(settings.min_requests()),
                exceeds(&self.probes, settings),
            ),
        };
        match (calls_among(&self.probes) >= needed as usize, bad) {
            (true, true) => self.open(self.now),
            (true, false) => self.start_afresh(Mode::Auto),
            (false, _) => {}
        }
    }

    fn window(&self) -> Vec<Result> {
        let results = &self.since_closing[self.window_start.0..];
        let now = if self.state == State::Closed {
            self.now
        } else {
            self.tripped_at
        };
        match self.settings.window() {
            Some(Window::Count(calls)) => {
                results.iter().rev().take(calls as usize).copied().collect()
            }
            Some(Window::Time { length, buckets }) => {
                let bucket = |time: u64| time * u64::from(buckets) / millis(length);
                let is_recent =
                    |result: &&Result| bucket(result.at) + u64::from(buckets) > bucket(now);
                results.iter().filter(is_recent).copied().collect()
            }
            _ => results.to_vec(),
        }
    }

    /// Successes, failures, slow calls and slow failures.
    pub(crate) fn counts(&self) -> [u64; 4] {
        let tests: [fn(&&Result) -> bool; 4] = [
            |r| !r.failed,
            |r| r.failed,
            |r| r.slow,
            |r| r.slow && r.failed,
        ];
        let window = self.window();
        tests.map(|test| window.iter().filter(test).count() as u64)
    }

    pub(crate) fn set_mode(&mut self, mode: Mode) {
        if mode != self.mode {
            self.start_afresh(mode);
        }
    }

    pub(crate) fn reset(&mut self) {
        self.start_afresh(Mode::Auto);
    }

    pub(crate) fn reconfigure(&mut self, settings: Settings) {
        if settings.window() != self.settings.window() {
            self.window_start = (self.since_closing.len(), self.now);
        }
        match settings.evidence() {
            Some(limit) => self.evidence.sum = self.evidence.sum.min(limit.into()),
            None => self.evidence = Evidence::default(),
        }
        self.settings = settings;
    }
}

/// What a bad result and a good one weigh against a threshold.
fn weights(threshold: f64) -> (f64, f64) {
    let table = [(0.2, (2.0, 0.5)), (0.5, (1.0, 1.0)), (0.8, (0.5, 2.0))];
    table.iter().find(|row| row.0 == threshold).unwrap().1
}

/// A broken stream takes back the latest success, which can join two runs of failures.
fn streak(results: &[Result]) -> usize {
    let mut runs: Vec<(bool, usize)> = Vec::new();
    for result in results {
        match runs.last_mut() {
            Some((failed, length)) if *failed == result.failed => *length += 1,
            _ => runs.push((result.failed, 1)),
        }
        let remembered = if result.failed { 3 } else { 2 };
        runs.drain(..runs.len().saturating_sub(remembered));
        if let (true, [.., (false, successes), _]) = (result.follow_up, &mut runs[..]) {
            *successes -= 1;
            if *successes == 0 {
                runs = vec![(true, runs.iter().map(|run| run.1).sum())];
            }
        }
    }
    runs.last().filter(|run| run.0).map_or(0, |run| run.1)
}

fn calls_among(results: &[Result]) -> usize {
    let count = |test: fn(&&Result) -> bool| results.iter().filter(test).count();
    count(|result| !result.follow_up).max(count(|result| result.failed))
}

fn exceeds(results: &[Result], settings: &Settings) -> bool {
    let share = |test: fn(&&Result) -> bool| {
        results.iter().filter(test).count() as f64 / calls_among(results) as f64
    };
    share(|result| result.failed) >= settings.threshold()
        || settings
            .slow_calls()
            .is_some_and(|(_, rate)| share(|result| result.slow) >= rate)
}
