//! Talking to Valkey or Redis. Nothing here decides anything about a breaker.

mod address;
mod bucket;
mod connection;
mod error;
mod keys;
mod layout;
mod session;

pub(crate) use address::StoreAddress;
pub(crate) use bucket::take;
pub(crate) use connection::StoreConnection;
pub(crate) use error::StoreError;
pub(crate) use keys::StoreKeys;
pub(crate) use session::{EXCHANGE_TIMEOUT, Session};
