//! `PreserveHostHeader` sends the client's `Host` upstream.

use std::fmt;

use super::{Filter, Syntax};

#[derive(Clone, Debug)]
pub struct PreserveHostHeader;

pub(super) const SYNTAX: &[Syntax] = &[Syntax("PreserveHostHeader", &[], |_, _| {
    Some(Filter::PreserveHostHeader(PreserveHostHeader))
})];

impl fmt::Display for PreserveHostHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PreserveHostHeader")
    }
}
