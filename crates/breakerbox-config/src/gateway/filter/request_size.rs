//! `RequestSize` refuses a body of more than so many bytes.

use std::fmt;

use super::{Filter, Syntax};
use crate::gateway::web::size;

#[derive(Clone, Debug)]
pub struct RequestSize(pub u64);

pub(super) const SYNTAX: &[Syntax] = &[Syntax("RequestSize", &["maxSize"], |args, _| {
    let bytes = args.parse("maxSize", size).unwrap_or(5_000_000);
    Some(Filter::RequestSize(RequestSize(bytes)))
})];

impl fmt::Display for RequestSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RequestSize {} bytes", self.0)
    }
}
