//! Times small operations beside each other, on one thread and on two.
//!
//! The contenders of a case take turns in short rounds, so that a slow spell of the machine falls on
//! all of them, and each one's median round is reported.

use std::sync::Barrier;
use std::time::{Duration, Instant};

const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(20);
const BATCH: u64 = 2000;

/// Runs one round on the calling thread, and returns the calls made.
type Round<'a> = Box<dyn Fn(&Barrier) -> (u64, Duration) + Sync + 'a>;

/// One implementation of a case.
pub struct Contender<'a> {
    name: &'a str,
    round: Round<'a>,
}

impl<'a> Contender<'a> {
    /// All threads share `call`, which gets the number of the call on its thread.
    pub fn new(name: &'a str, call: impl Fn(u64) + Sync + 'a) -> Self {
        Self {
            name,
            round: Box::new(move |start| spin(start, &call)),
        }
    }

    /// Each thread gets a `call` of its own from `set_up`.
    pub fn per_thread<F: FnMut(u64)>(name: &'a str, set_up: impl Fn() -> F + Sync + 'a) -> Self {
        Self {
            name,
            round: Box::new(move |start| spin(start, set_up())),
        }
    }

    /// The nanoseconds that a call takes its thread.
    fn time(&self, threads: usize) -> f64 {
        let start = Barrier::new(threads);
        let (calls, time) = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads)
                .map(|_| scope.spawn(|| (self.round)(&start)))
                .collect();
            let rounds = workers
                .into_iter()
                .map(|worker| worker.join().expect("a call panicked"));
            rounds.fold((0, Duration::ZERO), |sum, round| {
                (sum.0 + round.0, sum.1 + round.1)
            })
        });
        time.as_nanos() as f64 / calls as f64
    }
}

/// Rounds end by time and not by count, so that threads overlap for the whole of them.
fn spin(start: &Barrier, mut call: impl FnMut(u64)) -> (u64, Duration) {
    start.wait();
    let began = Instant::now();
    let mut calls = 0;
    while began.elapsed() < ROUND {
        (calls..calls + BATCH).for_each(&mut call);
        calls += BATCH;
    }
    (calls, began.elapsed())
}

/// Each contender's median nanoseconds per call.
pub fn measure(contenders: &[Contender<'_>], threads: usize) -> Vec<f64> {
    let mut rounds = vec![Vec::new(); contenders.len()];
    for _ in 0..ROUNDS {
        for (contender, times) in contenders.iter().zip(&mut rounds) {
            times.push(contender.time(threads));
        }
    }
    let median = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    };
    rounds.into_iter().map(median).collect()
}

fn is_wanted(case: &str) -> bool {
    std::env::args()
        .nth(1)
        .is_none_or(|wanted| case.contains(&wanted))
}

/// Prints how much more a call costs on two threads than on one, which is to be at most `target`.
pub fn scaling(target: f64, contender: Contender<'_>) {
    if !is_wanted(contender.name) {
        return;
    }
    let mut rounds = Vec::from_iter((0..ROUNDS).map(|_| (contender.time(1), contender.time(2))));
    rounds.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
    let (one, two) = rounds[ROUNDS / 2];
    let verdict = if two / one <= target { "met" } else { "MISSED" };
    println!(
        "\n{:<44} {one:>6.1} / {two:>6.1}   {:.2} times; target {target}: {verdict}",
        contender.name,
        two / one
    );
}

/// Measures and prints a case, unless the command line names others. The first contender is ours;
/// `target` is the ratio that the second is to reach against it, on one thread and on two.
pub fn compare(case: &str, target: Option<[f64; 2]>, contenders: &[Contender<'_>]) {
    if !is_wanted(case) {
        return;
    }
    let (one, two) = (measure(contenders, 1), measure(contenders, 2));
    println!("\n{case:<44} {:>15} {:>15}", "ns, 1 / 2 thr.", "times ours");
    for (index, contender) in contenders.iter().enumerate() {
        let ratios = [one[index] / one[0], two[index] / two[0]];
        print!(
            "  {:<42} {:>6.1} / {:>6.1}",
            contender.name, one[index], two[index]
        );
        if index > 0 {
            print!(" {:>6.1} / {:>6.1}", ratios[0], ratios[1]);
        }
        if let (1, Some([alone, shared])) = (index, target) {
            let verdict = if ratios[0] >= alone && ratios[1] >= shared {
                "met"
            } else {
                "MISSED"
            };
            print!("   target {alone} / {shared}: {verdict}");
        }
        println!();
    }
}
