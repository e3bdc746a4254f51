//! One breaker's run in slices of time, for the plot. However long the run, there are few slices.

use breakerbox::State;
use derive_more::AddAssign;

use super::traffic::CallCounts;

const MAX_SLICES: u64 = 1024;
const FIRST_WIDTH: u64 = 1_000_000;

#[derive(Clone, Copy, Default, AddAssign)]
pub(super) struct Slice {
    pub(super) counts: CallCounts,
    /// The time spent in each state.
    pub(super) closed: u64,
    pub(super) open: u64,
    pub(super) half_open: u64,
    pub(super) limit: Mean,
    /// In calls a second.
    pub(super) capacity: Mean,
}

/// The mean of a figure, over the calls at which the figure had a value.
#[derive(Clone, Copy, Default, AddAssign)]
pub(super) struct Mean {
    sum: f64,
    count: u64,
}

impl Mean {
    pub(super) fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    fn of(value: Option<f64>) -> Self {
        value.map_or_else(Self::default, |sum| Self { sum, count: 1 })
    }
}

#[derive(Clone)]
pub(super) struct Timeline {
    pub(super) slices: Vec<Slice>,
    /// The length of each slice.
    pub(super) width: u64,
    state: State,
    /// How far the time spent in states has been counted; in the end, the length of the run.
    pub(super) end: u64,
}

impl Timeline {
    pub(super) fn new() -> Self {
        Self {
            slices: Vec::new(),
            width: FIRST_WIDTH,
            state: State::Closed,
            end: 0,
        }
    }

    pub(super) fn sample(&mut self, at: u64, limit: Option<u32>, capacity: Option<f64>) {
        let slice = self.slice_at(at);
        slice.limit += Mean::of(limit.map(f64::from));
        slice.capacity += Mean::of(capacity);
    }

    pub(super) fn enter(&mut self, at: u64, state: State) {
        self.slice_at(at);
        while self.end < at {
            let index = self.end / self.width;
            let until = at.min((index + 1) * self.width);
            let slice = &mut self.slices[index as usize];
            *match self.state {
                State::Closed => &mut slice.closed,
                State::Open => &mut slice.open,
                State::HalfOpen => &mut slice.half_open,
            } += until - self.end;
            self.end = until;
        }
        self.state = state;
    }

    pub(super) fn finish(mut self, end: u64) -> Self {
        self.enter(end, self.state);
        self
    }

    pub(super) fn slice_at(&mut self, at: u64) -> &mut Slice {
        while at >= MAX_SLICES * self.width {
            self.slices = self.merged(2);
            self.width *= 2;
        }
        let index = (at / self.width) as usize;
        if index >= self.slices.len() {
            self.slices.resize(index + 1, Slice::default());
        }
        &mut self.slices[index]
    }

    /// The slices, merged in groups of `count`.
    pub(super) fn merged(&self, count: usize) -> Vec<Slice> {
        let sum = |slices: &[Slice]| {
            let mut sum = Slice::default();
            slices.iter().for_each(|slice| sum += *slice);
            sum
        };
        self.slices.chunks(count).map(sum).collect()
    }
}
