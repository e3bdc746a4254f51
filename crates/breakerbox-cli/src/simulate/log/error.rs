//! Why a log cannot be played.

use crate::output::CommandError;

pub(super) const MAX_ROW_BYTES: u64 = 1 << 24;

pub(super) enum LogError {
    File(String),
    Row(u64, String),
    Engine(CommandError),
}

pub(super) fn unreadable(error: impl std::fmt::Display) -> LogError {
    LogError::File(format!("cannot be read ({error})"))
}
