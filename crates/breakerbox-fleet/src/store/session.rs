//! One node's numbered requests to the exchange script, and the answers.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use breakerbox::Mode;
use redis::{FromRedisValue, RedisResult, Value};

use super::connection::{Script, StoreConnection};
use super::error::{StoreError, with_timeout};
use super::keys::StoreKeys;
use crate::protocol::{Command, Message, Record};

static EXCHANGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("exchange.lua")));
pub(crate) const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(1);
/// The longest cooldown that is sent, a year. The store's time plus a year is still written as a
/// whole number in the script's JSON.
const MAX_MILLIS: u128 = 365 * 86_400_000;

/// The names of modes are part of the store format, so they do not come from `Display`.
const MODES: [(Mode, &str); 4] = [
    (Mode::Auto, "auto"),
    (Mode::ForcedOpen, "forced-open"),
    (Mode::Disabled, "disabled"),
    (Mode::MetricsOnly, "metrics-only"),
];

pub(crate) struct Session {
    keys: [String; 8],
    id: String,
    requests: u64,
    /// The sequence number of the last change received. `None` until the node has joined, and after
    /// any failure.
    cursor: Option<u64>,
}

pub(crate) struct ExchangeReply {
    pub(crate) nodes: u32,
    /// The store's clock, in milliseconds.
    pub(crate) time: u64,
    /// The records that have changed, and the records of the breakers that the request named.
    pub(crate) records: Vec<(String, Record)>,
}

impl Session {
    pub(crate) fn new(keys: StoreKeys) -> Self {
        let id = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        Self {
            keys: keys.shared(),
            id,
            requests: 0,
            cursor: None,
        }
    }

    /// Returns a key in the cluster slot that holds the fleet's state.
    pub(crate) fn key(&self) -> &str {
        &self.keys[0]
    }

    /// Sends the messages. After an error the next exchange joins afresh, and the store then drops
    /// the node's claims and votes.
    pub(crate) async fn exchange(
        &mut self,
        connection: &mut StoreConnection,
        messages: &[(String, Message)],
        is_leaving: bool,
    ) -> Result<ExchangeReply, StoreError> {
        let kind = match self.cursor {
            _ if is_leaving => "leave",
            Some(_) => "sync",
            None => "join",
        };
        self.requests += 1;
        let messages: Vec<_> = messages
            .iter()
            .map(|(name, message)| (name, encode(*message)))
            .collect();
        let arguments = (
            kind,
            &self.id,
            self.requests,
            self.cursor.take().unwrap_or(0),
            messages,
        );
        let (status, cursor, nodes, time, rows): (String, u64, u32, u64, Vec<Vec<Value>>) =
            with_timeout(
                EXCHANGE_TIMEOUT,
                connection.run(&EXCHANGE, &self.keys, arguments),
            )
            .await?;
        let records = rows.into_iter().filter_map(|row| decode(row).transpose());
        let records = records.collect::<RedisResult<_>>()?;
        match status.as_str() {
            "ok" => self.cursor = Some(cursor),
            "garbage" => return Err(StoreError::CorruptKeys),
            _ => return Err(StoreError::UnknownNode),
        }
        Ok(ExchangeReply {
            nodes,
            time,
            records,
        })
    }
}

/// Returns the message's verb and three arguments for the script. Unused arguments are empty.
fn encode(message: Message) -> Vec<String> {
    let name_of = |mode| {
        let found = MODES.iter().find(|(known, _)| *known == mode);
        found.map_or("auto", |(_, name)| name)
    };
    let (words, numbers) = match message {
        Message::Have => (vec!["have"], vec![]),
        Message::Vote { generation } => (vec!["vote"], Vec::from_iter(generation)),
        Message::Drop => (vec!["drop"], vec![]),
        Message::Lease { generation } => (vec!["lease"], vec![generation]),
        Message::Spare { generation } => (vec!["spare"], vec![generation]),
        Message::Failed {
            generation,
            cooldown,
        } => {
            let millis = cooldown.as_millis().min(MAX_MILLIS) as u64;
            (vec!["failed"], vec![generation, millis])
        }
        Message::Recovered { generation } => (vec!["recovered"], vec![generation]),
        Message::Command { mode, stamp, after } => {
            (vec!["command", name_of(mode)], vec![stamp, after])
        }
        Message::Restore { mode, stamp } => (vec!["restore", name_of(mode)], vec![stamp]),
    };
    let mut fields = Vec::from_iter(words.into_iter().map(String::from));
    fields.extend(numbers.iter().map(u64::to_string));
    fields.resize(4, String::new());
    fields
}

/// Reads a row of the script's answer. Returns `None` for a name that is not UTF-8, since no breaker
/// of this node can have such a name.
fn decode(row: Vec<Value>) -> RedisResult<Option<(String, Record)>> {
    fn next<T: FromRedisValue>(fields: &mut impl Iterator<Item = Value>) -> RedisResult<T> {
        Ok(T::from_redis_value(fields.next().unwrap_or(Value::Nil))?)
    }
    let fields = &mut row.into_iter();
    let name = String::from_utf8(next(fields)?);
    let record = Record {
        nodes: next(fields)?,
        open: next(fields)?,
        generation: next(fields)?,
        failed_turns: next(fields)?,
        wait: Duration::from_millis(next(fields)?),
        is_holder: next(fields)?,
        got_spare: next(fields)?,
        confirmed_at: next(fields)?,
        command: decode_command(next(fields)?, next(fields)?),
    };
    Ok(name.ok().map(|name| (name, record)))
}

fn decode_command(mode_name: String, stamp: u64) -> Option<Command> {
    let found = MODES.iter().find(|(_, name)| *name == mode_name);
    let mode = found.map(|(mode, _)| *mode);
    (stamp > 0).then_some(Command { mode, stamp })
}
