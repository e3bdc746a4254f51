//! Decides which profiles are active, and which conditional documents then apply.

use super::{Node, Source, shorten};

const MAX_NESTING: usize = 16;
const MAX_PROFILES: usize = 64;

/// Returns the active profiles, once the documents without a condition have been read. `requested`
/// overrides the environment, which overrides the files.
pub(super) fn active(source: &Source, requested: &[String]) -> Vec<String> {
    let settings = source.root().get("spring.profiles");
    let names = |node: Node<'_>| Vec::from_iter(node.list().iter().map(|it| it.text().to_owned()));
    // Unlike other lists, the `include` lists of all documents add up.
    let includes = settings.get("include").leaves().into_iter();
    let mut pending = Vec::from_iter(includes.flat_map(names));
    if requested.is_empty() {
        pending.extend(names(settings.get("active")));
    } else {
        pending.extend(split(requested).map(Into::into));
    }
    if pending.is_empty() {
        pending = names(settings.get("default"));
    }
    if pending.is_empty() {
        pending.push("default".to_owned());
    }

    let groups = settings.get("group").named();
    let mut profiles = Vec::new();
    pending.reverse();
    while let Some(profile) = pending.pop() {
        if profiles.contains(&profile) {
            continue;
        }
        if profiles.len() == MAX_PROFILES {
            settings.error(format!(
                "more than {MAX_PROFILES} profiles are active; use fewer"
            ));
            break;
        }
        if let Some((_, members)) = groups.iter().find(|(name, _)| *name == profile) {
            pending.extend(names(members.clone()).into_iter().rev());
        }
        profiles.push(profile);
    }
    profiles
}

/// The names in lists such as `prod, eu`.
fn split(lists: &[String]) -> impl Iterator<Item = &str> {
    let names = lists.iter().flat_map(|names| names.split(','));
    names.map(str::trim).filter(|name| !name.is_empty())
}

/// Returns warnings about active profiles that no document or file has `mentioned`.
pub(super) fn misspellings(
    requested: &[String],
    active: &[String],
    mentioned: &[String],
) -> Vec<String> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars()
            .filter(|c| c.is_alphanumeric())
            .flat_map(char::to_lowercase)
    }
    let warning = |profile: &String| {
        let is_near = |name: &&String| letters(name).eq(letters(profile));
        let advice = match mentioned.iter().find(is_near) {
            Some(near) => format!(
                "the files have \"{}\", so spell both names alike",
                shorten(near)
            ),
            // Files often turn on profiles that only Java code looks at.
            None if split(requested).all(|name| name != profile) => return None,
            None => "check its spelling".to_owned(),
        };
        Some(format!(
            "no document or file is for the profile \"{}\"; {advice}",
            shorten(profile)
        ))
    };
    active
        .iter()
        .filter(|profile| !mentioned.contains(profile))
        .filter_map(warning)
        .collect()
}

/// The conditions at the top of one document.
pub(super) struct Activation<'a> {
    profiles: Option<Node<'a>>,
    platform: Node<'a>,
}

impl<'a> Activation<'a> {
    pub(super) fn of(document: &Node<'a>) -> Self {
        let modern = document.get("spring.config.activate.on-profile");
        // `spring.profiles` is also the parent of `active` and `include`, which are not conditions.
        let legacy = document.get("spring.profiles").without_named_children();
        Self {
            profiles: [modern, legacy].into_iter().find(Node::is_set),
            platform: document.get("spring.config.activate.on-cloud-platform"),
        }
    }

    pub(super) fn is_unconditional(&self) -> bool {
        self.profiles.is_none() && !self.platform.is_set()
    }

    /// Whether the document applies. Adds the profiles that it names to `mentioned`.
    pub(super) fn applies(
        &self,
        source: &Source,
        active: &[String],
        mentioned: &mut Vec<String>,
    ) -> bool {
        let on_platform = self.platform.value().is_none_or(|platform| {
            platform.text().eq_ignore_ascii_case("kubernetes")
                && source.variable("KUBERNETES_SERVICE_HOST").is_some()
        });
        let Some(profiles) = &self.profiles else {
            return on_platform;
        };
        let mut is_match = false;
        for value in profiles.list() {
            let matches = value.parse(|text| {
                let mut expression = Expression {
                    rest: text,
                    active,
                    mentioned,
                };
                let matches = expression
                    .any(0)
                    .filter(|_| expression.rest.trim().is_empty());
                matches.ok_or_else(|| {
                    "is not a profile expression; write names joined by !, &, | and ( )".into()
                })
            });
            is_match |= matches == Some(true);
        }
        is_match && on_platform
    }
}

/// Evaluates a profile expression such as `prod & !(eu | us)` while parsing it.
struct Expression<'a> {
    rest: &'a str,
    active: &'a [String],
    mentioned: &'a mut Vec<String>,
}

impl Expression<'_> {
    fn take(&mut self, symbol: char) -> bool {
        let rest = self.rest.trim_start().strip_prefix(symbol);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn any(&mut self, nesting: usize) -> Option<bool> {
        let mut matches = self.all(nesting)?;
        while self.take('|') {
            matches |= self.all(nesting)?;
        }
        Some(matches)
    }

    fn all(&mut self, nesting: usize) -> Option<bool> {
        let mut matches = self.one(nesting)?;
        while self.take('&') {
            matches &= self.one(nesting)?;
        }
        Some(matches)
    }

    fn one(&mut self, nesting: usize) -> Option<bool> {
        if nesting > MAX_NESTING {
            return None;
        }
        if self.take('!') {
            return self.one(nesting + 1).map(|matches| !matches);
        }
        if self.take('(') {
            return self.any(nesting + 1).filter(|_| self.take(')'));
        }
        let end = self
            .rest
            .find(['!', '&', '|', '(', ')'])
            .unwrap_or(self.rest.len());
        let name = self.rest[..end].trim();
        self.rest = &self.rest[end..];
        self.mentioned.push(name.to_owned());
        (!name.is_empty()).then(|| self.active.iter().any(|profile| profile == name))
    }
}
