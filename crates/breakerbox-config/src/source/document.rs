//! A file as a series of flat documents, and the limits on its size.

use std::rc::Rc;

use super::key::{KeySegment, MAX_DEPTH};

pub(crate) const MAX_FILE_BYTES: usize = 8 << 20;
pub(super) const MAX_VALUES: usize = 250_000;
pub(super) const MAX_EXPANDED_BYTES: usize = 32 << 20;

/// A full key and its text, placeholders unresolved.
#[derive(Clone, Debug)]
pub(super) struct Property {
    pub(super) key: Vec<Rc<KeySegment>>,
    pub(super) text: Rc<str>,
}

/// An error in a file's syntax or size.
#[derive(Debug)]
pub(super) struct ParseError {
    pub(super) line: usize,
    pub(super) message: String,
}

impl ParseError {
    pub(super) fn new(line: usize, message: impl Into<String>) -> Self {
        Self {
            line,
            message: message.into(),
        }
    }

    pub(super) fn too_deep(line: usize) -> Self {
        Self::new(
            line,
            format!("keys nest deeper than the limit of {MAX_DEPTH}; flatten them"),
        )
    }

    pub(super) fn too_large(line: usize, limit: &str) -> Self {
        let message = format!(
            "the file, with any aliases expanded, exceeds the limit of {limit}; \
             split it, or use fewer aliases"
        );
        Self::new(line, message)
    }
}

/// The documents and errors that a parser finds in one file.
#[derive(Debug, Default)]
pub(super) struct Documents {
    pub(super) documents: Vec<Vec<Property>>,
    pub(super) errors: Vec<ParseError>,
    current: Vec<Property>,
    values: usize,
    bytes: usize,
}

impl Documents {
    /// Runs `parser`. If the parser stops at an error, the documents before the error are kept.
    pub(super) fn parse(text: &str, parser: fn(&str, &mut Self) -> Result<(), ParseError>) -> Self {
        let mut documents = Self::default();
        match parser(text, &mut documents) {
            Ok(()) => documents.end_document(),
            Err(error) => documents.errors.push(error),
        }
        documents
    }

    pub(super) fn add(
        &mut self,
        key: Vec<Rc<KeySegment>>,
        text: Rc<str>,
    ) -> Result<(), ParseError> {
        let Some(line) = key.last().map(|segment| segment.line) else {
            return Ok(());
        };
        if key.len() > MAX_DEPTH {
            return Err(ParseError::too_deep(line));
        }
        self.values += 1;
        self.bytes += size(&key, &text);
        if self.values > MAX_VALUES || self.bytes > MAX_EXPANDED_BYTES {
            let megabytes = MAX_EXPANDED_BYTES >> 20;
            let limit = format!("{MAX_VALUES} values or {megabytes} MB of keys and values");
            return Err(ParseError::too_large(line, &limit));
        }
        self.current.push(Property { key, text });
        Ok(())
    }

    pub(super) fn end_document(&mut self) {
        if !self.current.is_empty() {
            self.documents.push(std::mem::take(&mut self.current));
        }
    }
}

/// The size of a key and its text in bytes, as counted against the limits.
pub(super) fn size(key: &[Rc<KeySegment>], text: &str) -> usize {
    key.iter().map(|it| it.text.len() + 1).sum::<usize>() + text.len()
}
