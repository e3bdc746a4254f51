//! One node's numbered requests to the exchange script, and the answers.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use breakerbox::Mode;

use super::{Connection, Keys, Script, Trouble, within};
use crate::protocol::{Command, Message, Record};

static EXCHANGE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("exchange.lua")));
pub(crate) const TIMEOUT: Duration = Duration::from_secs(1);
/// A year. Added to the store's time, it stays a whole number in the script's JSON.
const MAX_MILLIS: u128 = 365 * 86_400_000;

/// Part of the store format, so not left to `Display`.
const MODES: [(Mode, &str); 4] = [
    (Mode::Auto, "auto"),
    (Mode::ForcedOpen, "forced-open"),
    (Mode::Disabled, "disabled"),
    (Mode::MetricsOnly, "metrics-only"),
];

type Row = (
    Vec<u8>,
    u32,
    u32,
    u64,
    u32,
    u64,
    bool,
    bool,
    u64,
    String,
    u64,
);

pub(crate) struct Session {
    keys: [String; 8],
    id: String,
    requests: u64,
    /// The last change heard of. `None` until the node has joined, and after any failure.
    cursor: Option<u64>,
}

pub(crate) struct News {
    pub(crate) nodes: u32,
    /// The store's clock, in milliseconds.
    pub(crate) time: u64,
    /// Those that have changed, and those that the request spoke of.
    pub(crate) records: Vec<(String, Record)>,
}

impl Session {
    pub(crate) fn new(keys: Keys) -> Self {
        let id = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        Self {
            keys: keys.shared(),
            id,
            requests: 0,
            cursor: None,
        }
    }

    /// One of the keys that its exchanges use.
    pub(crate) fn key(&self) -> &str {
        &self.keys[0]
    }

    /// After an error the next exchange joins afresh, and the store drops all that it had of the node.
    pub(crate) async fn exchange(
        &mut self,
        connection: &mut Connection,
        messages: &[(String, Message)],
    ) -> Result<News, Trouble> {
        let kind = if self.cursor.is_some() {
            "sync"
        } else {
            "join"
        };
        self.request(connection, kind, messages).await
    }

    pub(crate) async fn leave(
        &mut self,
        connection: &mut Connection,
        messages: &[(String, Message)],
    ) -> Result<News, Trouble> {
        self.request(connection, "leave", messages).await
    }

    async fn request(
        &mut self,
        connection: &mut Connection,
        kind: &str,
        messages: &[(String, Message)],
    ) -> Result<News, Trouble> {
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
        let (status, cursor, nodes, time, rows): (String, u64, u32, u64, Vec<Row>) =
            within(TIMEOUT, connection.run(&EXCHANGE, &self.keys, arguments)).await?;
        match status.as_str() {
            "ok" => self.cursor = Some(cursor),
            "garbage" => return Err(Trouble::Garbage),
            _ => return Err(Trouble::Forgotten),
        }
        Ok(News {
            nodes,
            time,
            records: rows.into_iter().filter_map(decode).collect(),
        })
    }
}

/// A verb and its three arguments, of which unused ones are empty.
fn encode(message: Message) -> (&'static str, String, String, String) {
    let none = String::new;
    let millis = |time: Duration| time.as_millis().min(MAX_MILLIS).to_string();
    let word = |mode| {
        MODES
            .iter()
            .find(|(known, _)| *known == mode)
            .map_or("auto", |(_, word)| word)
            .to_owned()
    };
    match message {
        Message::Have => ("have", none(), none(), none()),
        Message::Vote { generation } => (
            "vote",
            generation.map_or_else(none, |it| it.to_string()),
            none(),
            none(),
        ),
        Message::Drop => ("drop", none(), none(), none()),
        Message::Lease { generation } => ("lease", generation.to_string(), none(), none()),
        Message::Spare { generation } => ("spare", generation.to_string(), none(), none()),
        Message::Failed { generation, rest } => {
            ("failed", generation.to_string(), millis(rest), none())
        }
        Message::Recovered { generation } => ("recovered", generation.to_string(), none(), none()),
        Message::Command { mode, stamp, after } => {
            ("command", word(mode), stamp.to_string(), after.to_string())
        }
        Message::Restore { mode, stamp } => ("restore", word(mode), stamp.to_string(), none()),
    }
}

/// A name that is no text is no breaker of this node.
fn decode(row: Row) -> Option<(String, Record)> {
    let (
        name,
        nodes,
        open,
        generation,
        failed_turns,
        wait,
        is_holder,
        got_spare,
        confirmed_at,
        word,
        stamp,
    ) = row;
    let mode = MODES
        .iter()
        .find(|(_, known)| *known == word)
        .map(|(mode, _)| *mode);
    let command = (stamp > 0).then_some(Command { mode, stamp });
    let wait = Duration::from_millis(wait);
    let record = Record {
        nodes,
        open,
        generation,
        failed_turns,
        wait,
        is_holder,
        got_spare,
        confirmed_at,
        command,
    };
    Some((String::from_utf8(name).ok()?, record))
}
