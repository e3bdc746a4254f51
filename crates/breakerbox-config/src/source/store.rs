//! Holds the entries of all files, the environment, and the problems found so far.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use super::environment::{self, Variable};
use super::key::{self, KeySegment, relaxed};
use crate::problem::{Problem, Severity, one_line, shorten};

/// The most problems of each severity that are listed.
const MAX_PROBLEMS: usize = 5_000;

/// A document's precedence: the greater layer wins. An imported document's layer starts with the
/// layer of the importing document.
pub(super) type ConfigLayer = Rc<[usize]>;

/// A key and its text in a document.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) key: Vec<Rc<KeySegment>>,
    pub(super) text: Rc<str>,
    pub(super) file: usize,
    pub(super) layer: ConfigLayer,
}

/// Where something was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub(super) file: usize,
    pub(super) line: Option<usize>,
}

impl Place {
    /// The place of environment variables, which sorts after every file.
    pub(super) const ENVIRONMENT: Self = Self::whole_file(usize::MAX);

    pub(super) const fn whole_file(file: usize) -> Self {
        Self { file, line: None }
    }
}

/// The entry or the variables that list locations to import.
#[derive(Clone)]
pub(super) enum Import {
    Entry(Entry),
    /// The variables below a key.
    Variables(&'static str),
}

/// An import that was not followed.
pub struct Unfollowed {
    pub(super) import: Import,
    pub why: String,
    /// Whether the import names a required local file that does not exist.
    pub is_missing: bool,
}

/// The keys of all files, and the problems found in them so far.
#[derive(Default)]
pub struct Source {
    /// Every input, on disk or not.
    pub(super) paths: Vec<PathBuf>,
    /// The inputs on disk.
    pub files: Vec<PathBuf>,
    /// The files, folders and absent files that could change the result. The value says whether the
    /// path has any key.
    pub sought: BTreeMap<PathBuf, bool>,
    pub profiles: Vec<String>,
    /// The entries of the documents that apply. A later entry wins.
    pub(super) entries: Vec<Entry>,
    pub(super) unfollowed: Vec<Unfollowed>,
    /// An index for placeholders, from each relaxed key to the entry that wins. It covers the first
    /// `indexed` entries.
    by_key: RefCell<HashMap<Vec<String>, usize>>,
    indexed: Cell<usize>,
    environment: HashMap<String, String>,
    /// The part of the environment that may override keys.
    pub(super) variables: Vec<Variable>,
    /// How many bytes placeholders have scanned and produced so far.
    pub(super) placeholder_bytes: Cell<usize>,
    /// Problems are kept in a set, because a default filter or an inherited block may be read more
    /// than once.
    problems: RefCell<HashMap<Severity, HashSet<(Place, String)>>>,
    pub(super) errors: Cell<usize>,
}

impl Source {
    pub(super) fn new(environment: HashMap<String, String>) -> Self {
        Self {
            variables: Variable::overriding(&environment),
            environment,
            ..Self::default()
        }
    }

    pub(super) fn sort_entries(&mut self) {
        self.entries.sort_by(|a, b| a.layer.cmp(&b.layer));
        self.by_key.take();
        self.indexed.take();
    }

    /// The environment variable `name`, under any of the spellings that Spring tries.
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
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
    pub(super) fn property(&self, name: &str) -> Option<&str> {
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

    pub(super) fn report(&self, severity: Severity, place: Place, message: String) {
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

    pub(super) fn is_full_of(&self, severity: Severity) -> bool {
        self.problems
            .borrow()
            .get(&severity)
            .is_some_and(|problems| problems.len() > MAX_PROBLEMS)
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

    pub(super) fn problem(&self, severity: Severity, place: Place, message: &str) -> Problem {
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
