//! Files and environment variables as one set of keys, by Spring Boot's rules.
//! Nothing here knows what a key means.

mod document;
mod environment;
mod files;
mod key;
mod layers;
mod node;
mod placeholder;
mod profile;
mod properties;
pub mod scalar;
mod value;
mod yaml;
mod yaml_input;
mod yaml_syntax;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

pub(crate) use files::Input;
pub(crate) use key::or_nearest;
pub use key::{nearest, relaxed, same_name, similarity};
pub use node::Node;
pub use value::Value;

use crate::problem::one_line;
use crate::{Problem, Severity};
use environment::Variable;
use key::Segment;
use layers::{Layer, Unfollowed};

/// The most problems of each severity that are listed.
const MAX_PROBLEMS: usize = 5_000;

/// A key and its text in a document.
#[derive(Clone, Debug)]
struct Entry {
    key: Vec<Rc<Segment>>,
    text: Rc<str>,
    file: usize,
    layer: Layer,
}

/// The bytes that a key and its text count for against the limits.
fn size(key: &[Rc<Segment>], text: &str) -> usize {
    key.iter().map(|it| it.text.len() + 1).sum::<usize>() + text.len()
}

/// Where something was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    file: usize,
    line: Option<usize>,
}

impl Place {
    /// After every file.
    const ENVIRONMENT: Self = Self::whole_file(usize::MAX);

    const fn whole_file(file: usize) -> Self {
        Self { file, line: None }
    }
}

/// The keys of all files, and the problems found in them so far.
#[derive(Default)]
pub struct Source {
    /// Every input, on disk or not.
    paths: Vec<PathBuf>,
    /// The inputs on disk.
    pub files: Vec<PathBuf>,
    /// The files, folders and absent files that could change the result, each with whether it has any key.
    pub sought: BTreeMap<PathBuf, bool>,
    pub profiles: Vec<String>,
    /// The entries of the documents that apply. A later entry wins.
    entries: Vec<Entry>,
    unfollowed: Vec<Unfollowed>,
    /// For placeholders: the winning entry of each relaxed key, among the first `indexed`.
    by_key: RefCell<HashMap<Vec<String>, usize>>,
    indexed: Cell<usize>,
    environment: HashMap<String, String>,
    /// The part of the environment that may override keys.
    variables: Vec<Variable>,
    /// The text that placeholders have scanned and produced so far.
    placeholder_bytes: Cell<usize>,
    /// A set, since a default filter or an inherited block may be read more than once.
    problems: RefCell<HashMap<Severity, HashSet<(Place, String)>>>,
    errors: Cell<usize>,
}

impl Source {
    pub fn root(&self) -> Node<'_> {
        Node::root(self, &self.entries, &self.variables)
    }

    fn sort_entries(&mut self) {
        self.entries.sort_by(|a, b| a.layer.cmp(&b.layer));
        self.by_key.take();
        self.indexed.take();
    }

    /// The environment variable `name`, under any of the spellings that Spring tries.
    fn variable(&self, name: &str) -> Option<&str> {
        let upper = placeholder::variable_spelling(name);
        let spellings = [
            name.to_owned(),
            upper.replace('-', ""),
            upper.replace('-', "_"),
        ];
        spellings
            .iter()
            .find_map(|name| self.environment.get(name))
            .map(String::as_str)
    }

    /// The unresolved text of the key `name`.
    fn property(&self, name: &str) -> Option<&str> {
        let mut by_key = self.by_key.borrow_mut();
        // An import's placeholders are resolved while entries are still being added, in any order.
        for index in self.indexed.replace(self.entries.len())..self.entries.len() {
            let Entry { key, layer, .. } = &self.entries[index];
            let key = key.iter().map(|segment| segment.relaxed.clone()).collect();
            let winner = by_key.entry(key).or_insert(index);
            if self.entries[*winner].layer <= *layer {
                *winner = index;
            }
        }
        let key: Vec<_> = key::split(name).map(relaxed).collect();
        Some(&self.entries[*by_key.get(&key)?].text)
    }

    fn report(&self, severity: Severity, place: Place, message: String) {
        self.errors
            .set(self.errors.get() + usize::from(severity == Severity::Error));
        if self.is_full_of(severity) {
            return;
        }
        let mut problems = self.problems.borrow_mut();
        let problems = problems.entry(severity).or_default();
        let problem = (place, message);
        if problems.len() < MAX_PROBLEMS {
            problems.insert(problem);
        } else if !problems.contains(&problem) {
            let message = format!(
                "only the first {MAX_PROBLEMS} {severity}s are listed; mend these to see any more"
            );
            problems.insert((Place::whole_file(0), message));
        }
    }

    fn is_full_of(&self, severity: Severity) -> bool {
        self.problems
            .borrow()
            .get(&severity)
            .is_some_and(|problems| problems.len() > MAX_PROBLEMS)
    }

    /// Grows with each error reported, repeats included.
    pub fn error_count(&self) -> usize {
        self.errors.get()
    }

    /// Runs `read`, and drops its result if it reported an error.
    pub fn unless_errors<T>(&self, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let before = self.errors.get();
        read().filter(|_| self.errors.get() == before)
    }

    /// The problems so far, by file and line.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (severity, reported) in self.problems.borrow().iter() {
            let listed = reported.iter().cloned();
            problems.extend(listed.map(|(place, message)| (place, *severity, message)));
        }
        for variable in self.variables.iter().filter(|it| it.is_unknown()) {
            let message = shorten(&variable.name) + ": names no key, ignored; check its spelling";
            problems.push((Place::ENVIRONMENT, Severity::Warning, message));
        }
        problems.sort();
        let problem = |(place, severity, message): (Place, Severity, String)| Problem {
            severity,
            file: match self.paths.get(place.file) {
                Some(path) => path.display().to_string(),
                None if place == Place::ENVIRONMENT => "environment".to_owned(),
                None => String::new(),
            },
            line: place.line,
            message: one_line(&message),
        };
        problems.into_iter().map(problem).collect()
    }
}

/// Whether a key or variable of this name is likely to hold a secret.
fn looks_secret(name: &str) -> bool {
    let name = relaxed(name);
    let words = ["pass", "pwd", "secret", "credential", "authorization"];
    words.iter().any(|word| name.contains(word)) || name.ends_with("token") || name.ends_with("key")
}

/// Cuts a user's text to what a message has room for.
pub fn shorten(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
