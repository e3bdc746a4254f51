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

pub use crate::problem::shorten;
pub(crate) use files::Input;
pub(crate) use key::suggest_nearest;
pub use key::{nearest, relaxed, same_name, similarity};
pub use node::Node;
pub use value::Value;

use crate::problem::one_line;
use crate::{Problem, Severity};
use environment::Variable;
use key::Segment;
use layers::Unfollowed;

/// The most problems of each severity that are listed.
const MAX_PROBLEMS: usize = 5_000;

/// A document's precedence: the greater layer wins. An imported document's layer starts with the
/// layer of the importing document.
type Layer = Rc<[usize]>;

/// A key and its text in a document.
#[derive(Clone, Debug)]
struct Entry {
    key: Vec<Rc<Segment>>,
    text: Rc<str>,
    file: usize,
    layer: Layer,
}

/// Where something was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    file: usize,
    line: Option<usize>,
}

impl Place {
    /// The place of environment variables, which sorts after every file.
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
    /// The files, folders and absent files that could change the result. The value says whether the
    /// path has any key.
    pub sought: BTreeMap<PathBuf, bool>,
    pub profiles: Vec<String>,
    /// The entries of the documents that apply. A later entry wins.
    entries: Vec<Entry>,
    unfollowed: Vec<Unfollowed>,
    /// An index for placeholders, from each relaxed key to the entry that wins. It covers the first
    /// `indexed` entries.
    by_key: RefCell<HashMap<Vec<String>, usize>>,
    indexed: Cell<usize>,
    environment: HashMap<String, String>,
    /// The part of the environment that may override keys.
    variables: Vec<Variable>,
    /// How many bytes placeholders have scanned and produced so far.
    placeholder_bytes: Cell<usize>,
    /// Problems are kept in a set, because a default filter or an inherited block may be read more
    /// than once.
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
        let upper = environment::variable_spelling(name);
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
                "only the first {MAX_PROBLEMS} {severity}s are listed; fix these to see the rest"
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

    /// The number of errors reported so far, including repeats.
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
        let problem =
            |(place, severity, message): (_, _, String)| self.problem(severity, place, &message);
        problems.into_iter().map(problem).collect()
    }

    fn problem(&self, severity: Severity, place: Place, message: &str) -> Problem {
        let file = match self.paths.get(place.file) {
            Some(path) => path.display().to_string(),
            None if place == Place::ENVIRONMENT => "environment".to_owned(),
            None => String::new(),
        };
        Problem {
            severity,
            file,
            line: place.line,
            message: one_line(message),
        }
    }
}
