//! A predicate or filter as written: `Name=a, b`, or `name:` with `args:`.

use std::cell::Cell;

use breakerbox_config::Severity;
use breakerbox_config::source::{Node, Value, shorten};

use super::pattern::split_outside_braces;

const MAX_PER_LIST: usize = 100;

/// One predicate or filter, whose arguments are read by name in either form.
#[derive(Clone)]
pub(crate) struct Definition<'a> {
    pub(crate) name: String,
    pub(crate) node: Node<'a>,
    /// The arguments of the shortcut form.
    positional: Vec<Value<'a>>,
    /// Whether blank arguments were dropped from `positional`, as Spring drops them.
    had_blanks: bool,
    /// The arguments of the expanded form.
    named: Node<'a>,
    has_generated_keys: bool,
    /// The names of the arguments, in the order of the shortcut form.
    shortcut: &'static [&'static str],
    /// The severity of extra arguments in the shortcut form.
    extra_arguments: Cell<Severity>,
    /// Whether all the positional arguments have been taken as one list.
    is_gathered: Cell<bool>,
}

/// Reads a list of predicates or filters.
///
/// In a list that is written as one string, a comma before `Name=` starts the next item. If
/// `may_be_bare`, so does a comma before a bare `Name`. The arguments of ignored items are not
/// read.
pub(crate) fn definitions<'a>(
    list: &Node<'a>,
    may_be_bare: bool,
    is_ignored: impl Fn(&str) -> bool,
) -> Vec<Definition<'a>> {
    let mut definitions = Vec::new();
    for item in list.items() {
        let written = item.unresolved_texts().last().unwrap_or_default();
        if item.without_named_children().is_set() && item.without_value().exists() {
            // Reading only one of the two forms could drop a filter that authenticates.
            item.error(
                "is written both as `Name=arguments` and with keys; give each its own index",
            );
        } else if !item.is_scalar() {
            item.accept(&["args"]);
            match item.get("name").value() {
                Some(name) => definitions.push(Definition::new(name.text(), &item)),
                None => item.error(
                    "has no name; write `Name=arguments` with no \": \" in it (or in quotes), \
                     or `name:` and `args:`",
                ),
            }
            item.reject_unknown_keys();
        } else if let Some((name, _)) = written.split_once('=')
            && !list.is_scalar()
            && is_ignored(name.trim())
        {
            definitions.push(Definition::new(name, &item));
        } else if let Some(value) = item.unless_errors(|| resolve(&item, &item)) {
            definitions.extend(shortcuts(&item, value, list.is_scalar(), may_be_bare));
        }
    }
    within_limit(list, definitions, MAX_PER_LIST, "items")
}

/// Reads `Name=a, b`. If `is_whole_list`, the value may hold several predicates or filters.
fn shortcuts<'a>(
    item: &Node<'a>,
    value: Option<Value<'a>>,
    is_whole_list: bool,
    may_be_bare: bool,
) -> Vec<Definition<'a>> {
    let is_blank = |piece: &&str| piece.trim().is_empty();
    let may_lack_item = |value: &Value<'_>| {
        let has_gap = split_arguments(value.text()).iter().any(is_blank);
        is_whole_list && value.has_blank_placeholder && has_gap
    };
    let Some(value) = value.filter(|value| !may_lack_item(value)) else {
        item.error(
            "is empty, so more requests might be let through; set its placeholder, or remove it",
        );
        return Vec::new();
    };
    let starts_next = |piece: &str| {
        let bare = if may_be_bare { piece } else { "" };
        let name = piece.split_once('=').map_or(bare, |(name, _)| name);
        name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphanumeric)
    };
    let pieces = split_arguments(value.text());
    let items = pieces.chunk_by(|_, next| !(is_whole_list && starts_next(next.trim())));
    let definition = |pieces: &[&str]| {
        let (name, first) = pieces[0].split_once('=').unwrap_or((pieces[0], ""));
        let arguments = [&[first], &pieces[1..]].concat();
        Definition {
            had_blanks: arguments.iter().any(is_blank),
            positional: value.parts(arguments),
            ..Definition::new(name, item)
        }
    };
    items.map(definition).collect()
}

/// Keeps the first `limit` items, and reports an error if there are more. `what` names the items.
pub(crate) fn within_limit<T>(
    list: &Node<'_>,
    mut items: Vec<T>,
    limit: usize,
    what: &str,
) -> Vec<T> {
    if items.len() > limit {
        list.error(format!(
            "has more than the limit of {limit} {what}; use fewer"
        ));
        items.truncate(limit);
    }
    items
}

/// Splits at commas, except those inside braces, as in `\d{1,3}`.
fn split_arguments(text: &str) -> Vec<&str> {
    split_outside_braces(text, ',').unwrap_or_else(|| text.split(',').collect())
}

/// Resolves the placeholders in `node`, but keeps `${group}` if a regular expression in `scope` has
/// that group.
pub(crate) fn resolve<'a>(node: &Node<'a>, scope: &Node<'a>) -> Option<Value<'a>> {
    let groups: Vec<&str> = (scope.unresolved_texts())
        .flat_map(|text| text.split("(?<").skip(1))
        .filter_map(|after| Some(after.split_once('>')?.0))
        .take(MAX_PER_LIST)
        .collect();
    node.value_keeping(&|name| groups.contains(&name) || name.parse::<u8>().is_ok())
}

/// Spring's own keys for positional arguments, which exported route definitions have.
const GENERATED_KEYS: [&str; 4] = ["_genkey_0", "_genkey_1", "_genkey_2", "_genkey_3"];

impl<'a> Definition<'a> {
    fn new(name: &str, item: &Node<'a>) -> Self {
        Self {
            name: name.trim().to_owned(),
            node: item.clone(),
            positional: Vec::new(),
            had_blanks: false,
            named: item.get("args"),
            has_generated_keys: item.get("args").get(GENERATED_KEYS[0]).exists(),
            shortcut: &[],
            extra_arguments: Cell::new(Severity::Warning),
            is_gathered: Cell::new(false),
        }
    }

    /// The name, cut at its first unexpected character: in `Name:value`, the value could be a secret.
    pub(crate) fn shown_name(&self) -> String {
        let end = self
            .name
            .find(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
        match end {
            Some(end) => shorten(&self.name[..end]) + "…",
            None => shorten(&self.name),
        }
    }

    /// Reads the arguments. `shortcut` lists their names in the order of the shortcut form.
    pub(crate) fn read<T>(
        &self,
        shortcut: &'static [&'static str],
        read: impl FnOnce(&Self) -> Option<T>,
    ) -> Option<T> {
        // A node remembers which keys were read. A default filter may be read for each route, so use a copy.
        let mut args = self.clone();
        args.shortcut = shortcut;
        let result = read(&args);
        if self.positional.len() > shortcut.len() && !args.is_gathered.get() {
            let (name, last) = (&self.name, shortcut.len());
            let advice = match args.extra_arguments.get() {
                Severity::Error => format!("one {name} for each, or write "),
                _ => String::new(),
            };
            let message = format!(
                "{name} ignores what follows argument {last} in this form; write {advice}it with \
                 `name:` and `args:`, where values may also hold commas"
            );
            self.node.report(args.extra_arguments.get(), message);
        }
        if !(args.is_gathered.get() && args.has_generated_keys) {
            args.named.reject_unknown_keys();
        }
        result
    }

    /// Every argument, whatever its key, for the predicates that take any number.
    pub(crate) fn all_values(&self) -> Vec<Value<'a>> {
        let nodes = self.named.named().into_iter().flat_map(|it| it.1.items());
        let values = nodes.filter_map(|node| node.value());
        let named = values.flat_map(|value| value.parts(split_arguments(value.text())));
        self.positional.iter().cloned().chain(named).collect()
    }

    /// An argument of the expanded form.
    pub(crate) fn named(&self, key: &'static str) -> Node<'a> {
        self.named.get(key)
    }

    /// Makes extra arguments an error, because dropping them could let more requests through.
    pub(crate) fn forbid_extra_arguments(&self) {
        self.extra_arguments.set(Severity::Error);
    }

    /// Returns `mvc_key` if the file uses that name from Spring's MVC gateway, and `key` otherwise.
    pub(crate) fn spelling(&self, key: &'static str, mvc_key: &'static str) -> &'static str {
        if self.named(mvc_key).exists() {
            mvc_key
        } else {
            key
        }
    }

    /// A list that takes all the arguments of the shortcut form.
    pub(crate) fn gathered(&self, key: &'static str) -> Vec<Value<'a>> {
        self.is_gathered.set(true);
        match self.named(key) {
            _ if self.has_generated_keys => self.all_values(),
            list if list.exists() => list.list(),
            _ => self.positional.clone(),
        }
    }

    /// A required argument that may be a credential. Under `args`, the value keeps its spaces and
    /// may be empty.
    pub(crate) fn verbatim<T>(
        &self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let node = self.named(key);
        if node.exists() && self.value(key).is_none() {
            let spaces = node.unresolved_texts().last();
            let spaces = spaces.filter(|text| text.trim().is_empty());
            let parsed = parse(spaces.unwrap_or_default());
            return parsed.map_err(|reason| node.error(reason)).ok();
        }
        let value = self.required(key)?.secret();
        value.parse(|trimmed| match node.exists() {
            true => parse(value.untrimmed().trim_end_matches('\n')),
            false => parse(trimmed),
        })
    }

    fn find(&self, key: &'static str) -> Result<Value<'a>, Node<'a>> {
        let node = self.named(key);
        let Some(position) = self.shortcut.iter().position(|name| *name == key) else {
            return Err(node);
        };
        let generated = GENERATED_KEYS
            .get(position)
            .filter(|_| self.has_generated_keys);
        match (self.positional.get(position), generated) {
            (Some(value), _) => Ok(value.clone()),
            (None, Some(generated)) if !node.exists() => Err(self.named(generated)),
            (None, _) => Err(node),
        }
    }

    pub(crate) fn value(&self, key: &'static str) -> Option<Value<'a>> {
        self.find(key)
            .map_or_else(|node| resolve(&node, &self.named), Some)
    }

    /// An optional argument. A blank value is an error, because it could let more requests through.
    pub(crate) fn unless_blank(&self, key: &'static str) -> Option<Value<'a>> {
        let value = self.node.unless_errors(|| self.value(key))?;
        let is_blank = match &value {
            Some(value) => value.has_blank_placeholder,
            None => self.find(key).is_err_and(|node| node.exists()),
        };
        self.report_blanks(key, is_blank);
        value
    }

    /// Reports an error, and returns true, if `is_blank` or if the shortcut form had a blank argument.
    fn report_blanks(&self, key: &str, is_blank: bool) -> bool {
        let has_blanks = is_blank || (self.had_blanks && !self.positional.is_empty());
        if has_blanks {
            self.node.error(format!(
                "an argument or a placeholder is empty, so more requests might be let through; \
                 set it, or leave the {key} out"
            ));
        }
        has_blanks
    }

    /// Returns `None` if the argument is absent. The list may be empty.
    pub(crate) fn list(&self, key: &'static str) -> Option<Vec<Value<'a>>> {
        self.find(key).map_or_else(
            |node| node.exists().then(|| node.list()),
            |value| Some(vec![value]),
        )
    }

    /// The shortcut form's last argument, which may be repeated or left out. A blank item is an error.
    pub(crate) fn restricting_list(&self, key: &'static str) -> Option<Vec<Value<'a>>> {
        self.is_gathered.set(true);
        let named = self.named(key);
        if self.has_generated_keys {
            self.node.error("takes no _genkey_ arguments; name them");
            return None;
        }
        let rest = self.positional.iter().skip(self.shortcut.len() - 1);
        let read = || Vec::from_iter(rest.cloned().chain(named.list()));
        let values = self.node.unless_errors(read)?;
        let has_blanks = self.report_blanks(key, values.is_empty() && named.exists());
        (!has_blanks).then(|| within_limit(&self.node, values, MAX_PER_LIST, key))
    }

    pub(crate) fn parse<T>(
        &self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.value(key)?.parse(parse)
    }

    pub(crate) fn duration<T>(
        &self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.value(key)?.duration(parse)
    }

    /// The items of a list argument that `parse` accepts, or `None` if the argument is absent.
    pub(crate) fn parse_each<T>(
        &self,
        key: &'static str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<Vec<T>> {
        let values = self.list(key)?;
        Some(values.iter().filter_map(|it| it.parse(&parse)).collect())
    }

    /// Reports an error if the argument is absent.
    pub(crate) fn required(&self, key: &'static str) -> Option<Value<'a>> {
        let value = self.node.unless_errors(|| self.value(key))?;
        if value.is_none() {
            let name = &self.name;
            let advice = if self.shortcut.contains(&key) {
                let arguments = self.shortcut.join(", ").to_uppercase();
                format!("write {name}={arguments}, or give it under args")
            } else {
                format!("write `name: {name}`, and give it under args")
            };
            self.node
                .error(format!("{name} needs the argument {key}; {advice}"));
        }
        value
    }
}
