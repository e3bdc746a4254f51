//! Calls that the server which wrote a log refused, and whether they hide what a breaker would have done.

use breakerbox::State;

use super::score::Score;
use super::traffic::SECOND;

/// A log's failures end at the very call that opened its circuit. The same settings may need a few more
/// in a replay, since a window's buckets begin at other times. So for this long after a circuit begins to
/// refuse, its failures are taken to go on.
const FAILURES_GO_ON: u64 = SECOND;
/// A refusal after such a pause is taken for a new opening.
const PAUSE: u64 = 10 * SECOND;

/// Refusals belong to one episode unless they are this far apart.
const EPISODE_GAP: u64 = 60 * SECOND;
/// An episode hides what a breaker would have done if the breaker admits this many of its calls, and over
/// this share of them.
const MANY: (u64, f64) = (10, 0.05);

#[derive(Default)]
pub(super) struct Unknowns {
    last_at: Option<u64>,
    opened_at: u64,
    /// The calls of the latest episode, and those among them that were admitted with no outcome to play.
    episode: (u64, u64),
    admitted: u64,
    refused: u64,
    probes: u64,
    hidden_episodes: u64,
}

impl Unknowns {
    /// Takes the time of the next such call, and returns whether an opening's failures are taken to go on.
    pub(super) fn arrive(&mut self, at: u64) -> bool {
        let pause = self.last_at.replace(at).map_or(u64::MAX, |last| at - last);
        if pause > EPISODE_GAP {
            self.end_episode();
        }
        if pause > PAUSE {
            self.opened_at = at;
        }
        at < self.opened_at + FAILURES_GO_ON
    }

    pub(super) fn count(&mut self, is_admitted: bool, has_outcome: bool, state: State) {
        self.probes += u64::from(state == State::HalfOpen);
        self.admitted += u64::from(is_admitted);
        self.refused += u64::from(!is_admitted);
        self.episode.0 += 1;
        self.episode.1 += u64::from(is_admitted && !has_outcome);
    }

    pub(super) fn finish(mut self, score: &mut Score) {
        self.end_episode();
        (score.unknown_admitted, score.unknown_refused) = (self.admitted, self.refused);
        (score.unknown_probes, score.hidden_episodes) = (self.probes, self.hidden_episodes);
    }

    fn end_episode(&mut self) {
        let (calls, admitted) = std::mem::take(&mut self.episode);
        let is_hidden = admitted >= MANY.0 && admitted as f64 > calls as f64 * MANY.1;
        self.hidden_episodes += u64::from(is_hidden);
    }
}
