//! A key's value, with its placeholders resolved.

use std::time::Duration;

use super::Node;
use crate::source::environment::Override;
use crate::source::key::looks_secret;
use crate::source::placeholder::PlaceholderResolver;
use crate::source::scalar::{boolean, or_off, positive_duration};
use crate::source::store::Entry;
use crate::source::value::Value;

impl<'a> Node<'a> {
    /// The values of a list, each split further at commas.
    pub fn list(&self) -> Vec<Value<'a>> {
        let values = self.items().into_iter().filter_map(|item| item.value());
        values
            .flat_map(|value| value.parts(value.text().split(',')))
            .collect()
    }

    /// The value with its placeholders resolved; `None` if it is absent, blank or in error.
    pub fn value(&self) -> Option<Value<'a>> {
        self.value_keeping(&|_| false)
    }

    /// As [`value`](Self::value), but leaving the placeholders whose names pass `keep`.
    pub fn value_keeping(&self, keep: &dyn Fn(&str) -> bool) -> Option<Value<'a>> {
        self.deeper_overrides().for_each(Override::mark_unmatched);
        let value = match self.own_override() {
            Some(own) => {
                own.mark_read();
                self.value_of(own.variable.text.clone(), looks_secret(&own.variable.name))
            }
            // `is_set` has told the reader that there is a value, so a missing value must be
            // reported.
            None if self.set_by_variables.get() => {
                self.error("the variable's name has extra words after a key that needs a value; set that key");
                return None;
            }
            None => self.value_in_files(keep)?,
        };
        if value.text().contains(char::REPLACEMENT_CHARACTER) {
            let holder = self.own_override().map_or("file", |_| "variable");
            self.error(format!(
                "the value is not valid UTF-8; save the {holder} as UTF-8"
            ));
            return None;
        }
        (!value.text().is_empty()).then_some(value)
    }

    fn value_of(&self, text: String, is_secret: bool) -> Value<'a> {
        Value {
            source: self.source,
            key: self.subject().into(),
            place: self.place(),
            text,
            is_secret,
            has_blank_placeholder: false,
        }
    }

    fn value_in_files(&self, keep: &dyn Fn(&str) -> bool) -> Option<Value<'a>> {
        let layer = self.last_layer();
        let is_plain = |entry: &&&'a Entry| self.rest(entry).is_empty();
        if let Some(&nested) = layer.entries.iter().find(|entry| !is_plain(entry)) {
            let advice = "takes one plain value; write it on the key's own line";
            self.below(0, vec![nested]).error(advice);
        }
        let entry = *layer.entries.iter().rfind(is_plain)?;
        let node = self.below(0, vec![entry]);
        let mut resolver = PlaceholderResolver::new(self.source, keep);
        let text = resolver
            .resolve(&entry.text, 0)
            .map_err(|reason| node.error(reason))
            .ok()?;
        let is_secret =
            resolver.saw_secret || entry.key.last().is_some_and(|it| looks_secret(&it.text));
        let mut value = node.value_of(text, is_secret);
        value.has_blank_placeholder = resolver.saw_blank;
        Some(value)
    }

    /// Reads the value with `parse`, and reports any error.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        self.value()?.parse(parse)
    }

    /// Reads `key` into `setting`, which stays as it is if the key is absent or in error.
    pub fn update<T>(
        &self,
        key: &'static str,
        setting: &mut T,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) {
        if let Some(value) = self.get(key).parse(parse) {
            *setting = value;
        }
    }

    /// Reads each value of a list with `parse`. A value with an error is reported and left out.
    pub fn parse_each<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Vec<T> {
        Vec::from_iter(self.list().iter().filter_map(|it| it.parse(&parse)))
    }

    /// Reads a switch that is off unless it is set.
    pub fn is_true(&self) -> bool {
        self.parse(boolean) == Some(true)
    }

    /// Reads a time limit, which is `Some(None)` if it is turned off.
    pub(crate) fn limit(&self) -> Option<Option<Duration>> {
        self.duration(or_off(positive_duration))
    }

    /// Reads the value with [`Value::duration`].
    pub fn duration<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        self.value()?.duration(parse)
    }

    /// The texts of this key and all below it, as written.
    pub fn unresolved_texts(&self) -> impl Iterator<Item = &'a str> {
        let entries = self
            .entries
            .iter()
            .filter(|_| self.own_override().is_none());
        let variables = self.overrides().map(|o| o.variable.text.as_str());
        entries.map(|entry| &*entry.text).chain(variables)
    }

    /// Returns the text that wins, or the reason why its placeholders cannot be resolved. No
    /// problem is reported.
    pub fn peek(&self) -> Result<String, String> {
        match (self.overrides().last(), self.entries.last()) {
            (Some(o), _) => Ok(o.variable.text.clone()),
            (None, Some(entry)) => {
                PlaceholderResolver::new(self.source, &|_| false).resolve(&entry.text, 0)
            }
            (None, None) => Ok(String::new()),
        }
    }
}
