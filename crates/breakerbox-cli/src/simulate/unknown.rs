//! A call is unknown if the server that wrote the log refused it. Unknown calls can hide what another breaker would
//! have done.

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
    /// The number of calls in the latest episode, and how many were admitted with no outcome to play.
    episode: (u64, u64),
}

impl Unknowns {
    /// Takes the time of the next unknown call, and returns whether that time is within [`FAILURES_GO_ON`] of an
    /// opening.
    pub(super) fn arrive(&mut self, at: u64, score: &mut Score) -> bool {
        let pause = self.last_at.replace(at).map_or(u64::MAX, |last| at - last);
        if pause > EPISODE_GAP {
            self.end_episode(score);
        }
        if pause > PAUSE {
            self.opened_at = at;
        }
        at < self.opened_at + FAILURES_GO_ON
    }

    pub(super) fn count(&mut self, is_admitted: bool, has_outcome: bool) {
        self.episode.0 += 1;
        self.episode.1 += u64::from(is_admitted && !has_outcome);
    }

    pub(super) fn end_episode(&mut self, score: &mut Score) {
        let (calls, admitted) = std::mem::take(&mut self.episode);
        let is_hidden = admitted >= MANY.0 && admitted as f64 > calls as f64 * MANY.1;
        score.hidden_episodes += u64::from(is_hidden);
    }
}
