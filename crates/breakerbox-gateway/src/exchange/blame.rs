//! Whose doing an answer is.

use breakerbox::Outcome;
use breakerbox_tower::HttpClassifier;
use breakerbox_tower::internals::Fault;
use http::{HeaderMap, StatusCode};
use http_body::Body;

use super::failure::FailureKind;
use super::reply::Answer;
use super::state::Exchange;
use super::witnesses::{Visit, Witnesses};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blame {
    /// A success, so far.
    Nobody,
    /// The client's or the gateway's own trouble.
    NotUpstream,
    /// The client's deadline has passed, which is as if it had left.
    Deadline,
    Upstream,
}

/// Which replies are failures.
pub(crate) struct Statuses {
    pub(crate) classifier: HttpClassifier,
    /// Whether 501 and 505, which say that the request is not supported, are held against it.
    pub(crate) excuses_unsupported: bool,
}

impl Default for Statuses {
    fn default() -> Self {
        Self {
            classifier: HttpClassifier::new(),
            excuses_unsupported: true,
        }
    }
}

impl Statuses {
    /// Only these statuses are failures, and no gRPC code is.
    pub(crate) fn listed(statuses: impl Iterator<Item = StatusCode>) -> Self {
        let classifier = HttpClassifier::new().with_failure_statuses(statuses);
        Self {
            classifier: classifier.with_failure_grpc_codes::<i32>([]),
            excuses_unsupported: false,
        }
    }

    /// For a reply of which only the status is known.
    pub(crate) fn outcome_of_code(&self, status: u16) -> Outcome {
        let status = StatusCode::from_u16(status).ok();
        let outcome = status.and_then(|it| self.outcome(it, &HeaderMap::new()));
        outcome.unwrap_or(Outcome::Failure)
    }

    /// `None` for a gRPC reply whose status is still to come.
    pub(crate) fn outcome(&self, status: StatusCode, headers: &HeaderMap) -> Option<Outcome> {
        let is_unsupported = matches!(
            status,
            StatusCode::NOT_IMPLEMENTED | StatusCode::HTTP_VERSION_NOT_SUPPORTED
        );
        match self.classifier.outcome(status, headers)? {
            Outcome::Failure if is_unsupported && self.excuses_unsupported => Some(Outcome::Ignore),
            outcome => Some(outcome),
        }
    }
}

impl Blame {
    /// Going by this request alone.
    pub(crate) fn of(answer: &Answer, statuses: &Statuses, exchange: &Exchange) -> Self {
        use FailureKind::{NoInstance, ResponseTimeout, TimeLimit, Unreachable};
        let reply = match answer.as_ref().map_err(|failure| failure.kind) {
            Ok(reply) => reply,
            Err(kind) if kind.fault() == Fault::Local => return Self::NotUpstream,
            Err(Unreachable | NoInstance | ResponseTimeout | TimeLimit) => return Self::Upstream,
            Err(_) => return Self::of_failure(exchange),
        };
        match statuses.outcome(reply.status(), reply.headers()) {
            None if !reply.is_end_stream() => Self::Nobody,
            Some(Outcome::Success) => Self::Nobody,
            Some(Outcome::Ignore) => Self::NotUpstream,
            _ => Self::of_failure(exchange),
        }
    }

    /// For a failure that the upstream has chosen: a bad status, or hanging up.
    pub(super) fn of_failure(exchange: &Exchange) -> Self {
        if exchange.upload.holds_up(exchange.is_grpc) {
            Self::NotUpstream
        } else if exchange.is_past_deadline() {
            Self::Deadline
        } else {
            Self::Upstream
        }
    }

    /// Going by other clients' results too, which this one then joins.
    pub(super) fn among(self, witnesses: &Witnesses, exchange: &Exchange) -> Self {
        let visit = || Visit::now(exchange.client_id());
        match self {
            Self::Nobody => witnesses.add_success(visit()),
            Self::Deadline | Self::Upstream if !witnesses.add_failure(visit()) => {
                return Self::NotUpstream;
            }
            Self::Deadline | Self::Upstream | Self::NotUpstream => {}
        }
        self
    }
}
