//! `SetStatus` replaces the reply's status.

use std::fmt;

use http::StatusCode;

use super::{Filter, Syntax};
use crate::gateway::web::final_status;

#[derive(Clone, Debug)]
pub struct SetStatus(pub StatusCode);

pub(super) const SYNTAX: &[Syntax] = &[Syntax("SetStatus", &["status"], |args, _| {
    let status = args.required("status")?.parse(final_status)?;
    Some(Filter::SetStatus(SetStatus(status)))
})];

impl fmt::Display for SetStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SetStatus {}", self.0)
    }
}
