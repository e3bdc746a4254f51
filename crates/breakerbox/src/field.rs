//! A setting's value, in the one form that `breakerbox check`, its JSON and the dashboard all read.

use std::fmt::{self, Display};
use std::time::Duration;

use crate::Jitter;

/// Settings by their keys in JSON. Keys may be added, but existing keys must not change.
pub type Fields = Vec<(&'static str, Field)>;

/// Makes [`Fields`] of `"key": value` pairs.
#[doc(hidden)]
#[macro_export]
macro_rules! fields {
    ($($key:literal: $value:expr),* $(,)?) => {
        vec![$(($key, $crate::Field::from($value))),*]
    };
}

/// One value. `Display` gives it in words.
#[derive(Clone, Debug)]
pub enum Field {
    /// The setting is off.
    Absent,
    /// A setting that is on or off.
    Switch(bool),
    /// A whole number.
    Count(u64),
    /// A share or a factor.
    Number(f64),
    /// `Duration::MAX` is never. The key ends in `_ms`.
    Time(Duration),
    /// A name, or any other text.
    Text(String),
    /// Several texts.
    List(Vec<String>),
    /// The settings of one policy.
    Group(Fields),
}

impl Field {
    /// `value` as it displays.
    pub fn text(value: impl Display) -> Self {
        Self::Text(value.to_string())
    }

    /// Each of `items` as it displays.
    pub fn list(items: impl IntoIterator<Item: Display>) -> Self {
        Self::List(items.into_iter().map(|item| item.to_string()).collect())
    }

    pub(crate) fn count(&self) -> Option<u64> {
        match self {
            Self::Count(count) => Some(*count),
            _ => None,
        }
    }

    /// Whether the setting has any effect. Descriptions in words leave out settings that are off.
    pub fn is_on(&self) -> bool {
        match self {
            Self::Absent | Self::Switch(false) => false,
            Self::List(items) => !items.is_empty(),
            _ => true,
        }
    }
}

/// A key as people read it: `max_wait_ms` is "max wait".
pub fn key_in_words(key: &str) -> String {
    key.trim_end_matches("_ms").replace('_', " ")
}

impl Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent | Self::Switch(false) => f.write_str("off"),
            Self::Switch(true) => f.write_str("on"),
            Self::Count(count) => count.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Time(Duration::MAX) => f.write_str("for ever"),
            Self::Time(time) if time.as_secs() == 0 => {
                write!(f, "{} ms", time.as_nanos() as f64 / 1e6)
            }
            Self::Time(time) => write!(f, "{} s", time.as_millis() as f64 / 1e3),
            Self::Text(text) => f.write_str(text),
            Self::List(items) => f.write_str(&items.join(", ")),
            Self::Group(fields) => {
                let shown = fields.iter().filter(|(_, field)| field.is_on());
                let words = shown.map(|(key, field)| match field {
                    Self::Switch(_) => key_in_words(key),
                    Self::Group(_) => format!("{} ({field})", key_in_words(key)),
                    _ => format!("{} {field}", key_in_words(key)),
                });
                f.write_str(&Vec::from_iter(words).join("; "))
            }
        }
    }
}

macro_rules! field_from {
    ($($type:ty => $variant:ident,)*) => {$(
        impl From<$type> for Field {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

field_from! {
    bool => Switch,
    u16 => Count,
    u32 => Count,
    u64 => Count,
    f64 => Number,
    Duration => Time,
    &str => Text,
    String => Text,
    Fields => Group,
}

impl<T: Into<Field>> From<Option<T>> for Field {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

/// The name of the jitter, or its spread.
impl From<Jitter> for Field {
    fn from(jitter: Jitter) -> Self {
        match jitter {
            Jitter::None => "none".into(),
            Jitter::Full => "full".into(),
            Jitter::Equal => "equal".into(),
            Jitter::Proportional(spread) => spread.into(),
        }
    }
}
