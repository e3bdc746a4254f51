//! What nearly every filter's file needs.

pub(super) use super::chain::{AnswerFuture, Context, Edit, Edited, Next, OnReply, Wrap};
pub(super) use super::configured::{Filter, Role, WrapSpec};
pub(super) use super::handover::StartingRoute;
pub(super) use super::reader::{Reader, Syntax};
pub(super) use crate::config::definition::Definition;
pub(super) use crate::exchange::{Answer, Failure, FailureKind, Reply, Request, headers_of};

pub(super) use breakerbox::fields;
pub(super) use breakerbox::internals::describe::{Field, Fields};
