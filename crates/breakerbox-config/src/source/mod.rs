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

/// Of each severity.
const MAX_PROBLEMS: usize = 5_000;

/// A key and its text in a document.
#[derive(Clone, Debug)]
struct Entry {
    key: Vec<Rc<Segment>>,
    text: Rc<str>,
    file: usize,
    layer: Layer,
}

impl Entry {
    fn size(&self) -> usize {
        let names = self.key.iter().map(|segment| segment.text.len() + 1);
        names.sum::<usize>() + self.text.len()
    }
}

/// Where something was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    file: usize,
    line: Option<usize>,
}

impl Place {
    /// After every file.
    const ENVIRONMENT: Self = Self {
        file: usize::MAX,
        line: None,
    };
}

/// The keys of all files, and the problems found in them so far.
pub struct Source {
    /// Every input, on disk or not.
    paths: Vec<PathBuf>,
    /// The inputs on disk.
    pub files: Vec<PathBuf>,
    /// Those, and the folders and absent files that could change the result, each with whether it has any key.
    pub sought: BTreeMap<PathBuf, bool>,
    pub profiles: Vec<String>,
    /// Those of the documents that apply; a later one wins.
    entries: Vec<Entry>,
    unfollowed: Vec<Unfollowed>,
    /// For placeholders: the winning entry of each relaxed key, among the first `indexed`.
    by_key: RefCell<HashMap<Vec<String>, usize>>,
    indexed: Cell<usize>,
    environment: HashMap<String, String>,
    /// The part of the environment that may override keys.
    variables: Vec<Variable>,
    placeholder_budget: Cell<usize>,
    /// A set, since a default filter or an inherited block may be read more than once.
    problems: RefCell<HashMap<Severity, HashSet<(Place, String)>>>,
    errors: Cell<usize>,
}

impl Source {
    fn new(environment: HashMap<String, String>, roots: &[&str]) -> Self {
        Self {
            paths: Vec::new(),
            files: Vec::new(),
            sought: BTreeMap::new(),
            profiles: Vec::new(),
            entries: Vec::new(),
            unfollowed: Vec::new(),
            by_key: RefCell::default(),
            indexed: Cell::new(0),
            variables: Variable::below(roots, &environment),
            environment,
            placeholder_budget: Cell::new(placeholder::BUDGET_BYTES),
            problems: RefCell::default(),
            errors: Cell::new(0),
        }
    }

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
            problems.insert((Place { file: 0, line: None }, format!("only the first {MAX_PROBLEMS} {severity}s are listed; mend these to see any more")));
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
            problems.extend(
                reported
                    .iter()
                    .map(|(place, message)| (*place, *severity, message.clone())),
            );
        }
        for variable in self
            .variables
            .iter()
            .filter(|variable| variable.is_unknown())
        {
            let message = format!(
                "{}: names no key, ignored; check its spelling",
                shorten(&variable.name)
            );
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
