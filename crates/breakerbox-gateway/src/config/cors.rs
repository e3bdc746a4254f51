//! The CORS settings. Each key has the meaning that Spring gives it.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use breakerbox::fields;
use breakerbox::internals::describe::{Field, Fields};
use breakerbox_config::Severity;
use breakerbox_config::source::scalar::duration;
use breakerbox_config::source::{Node, Value};
use http::{HeaderName, Method};

use super::definition::within_limit;
use super::keys::{GatewayKeys, Grammar};
use super::regex::Regexes;
use super::web::{header_name, method};
use super::{PathPattern, Regex};

const MAX_PATHS: usize = 100;
const MAX_ORIGINS: usize = 10_000;
/// The limit for each of the other lists.
const MAX_ITEMS: usize = 100;

#[derive(Clone, Debug)]
pub struct Cors {
    /// The origins are in lower case, without a final slash.
    pub origins: AnyOr<BTreeSet<String>>,
    /// Each pattern's text, and its compiled form.
    pub origin_patterns: Vec<(String, Regex)>,
    pub methods: AnyOr<Vec<Method>>,
    pub headers: AnyOr<Vec<HeaderName>>,
    /// The list may contain `*`.
    pub exposed_headers: Vec<HeaderName>,
    /// This is always false if the origin is `*`.
    pub allows_credentials: bool,
    pub allows_private_network: bool,
    pub max_age: Option<Duration>,
}

/// `*`, or a list.
#[derive(Clone, Debug)]
pub enum AnyOr<T> {
    Any,
    Only(T),
}

/// Reads the settings by path, for routes without `metadata.cors`. The first path that matches applies.
pub(crate) fn by_path(keys: &GatewayKeys<'_>) -> Vec<(PathPattern, Cors)> {
    let (own, regexes) = (keys.own.get("cors"), &keys.regexes);
    let mut blocks = Vec::new();
    if own.is_scalar() {
        own.reject_unknown_keys();
    } else {
        blocks = own.without_value().named();
        blocks.retain(|(name, _)| name.starts_with('/'));
        // One more than the limit is enough for the error below.
        blocks.truncate(MAX_PATHS + 1);
        let keys = Vec::from_iter((blocks.iter()).map(|it| format!("breakerbox.cors[{}]", it.0)));
        blocks.push(("/**", own.except(&keys)));
    }
    let ours = blocks.len();
    for (_, prefix) in &keys.prefixes {
        let global = prefix.get("globalcors");
        blocks.extend(global.get("cors-configurations").named());
        // The gateway always answers preflights, so this switch is not needed.
        global.accept(&["add-to-simple-url-handler-mapping"]);
        global.reject_unknown_keys();
    }
    if let Some((_, node)) = blocks.get(MAX_PATHS + 1) {
        node.error(format!(
            "CORS is set for more than the limit of {MAX_PATHS} paths; use a route's metadata.cors"
        ));
        return Vec::new();
    }
    let mut by_path = Vec::new();
    for (number, (path, node)) in blocks.into_iter().enumerate() {
        let grammar = match number < ours {
            true => Grammar::Own,
            false => Grammar::WebFlux,
        };
        if let Some(cors) = Cors::read(&node, grammar, regexes) {
            match keys.base_path.both_patterns(path, regexes) {
                Ok(paths) => by_path.extend(paths.into_iter().map(|path| (path, cors.clone()))),
                Err(reason) => node.error(format!("the path {reason}")),
            }
        }
    }
    by_path
}

impl Cors {
    /// Returns `None` if `node` is not set.
    pub(crate) fn read(node: &Node<'_>, grammar: Grammar, regexes: &Regexes) -> Option<Self> {
        if !node.is_set() {
            return None;
        }
        // Spring starts despite a mistake in these keys, and a mistake can only refuse more
        // requests. Under Spring's keys, a mistake is therefore only a warning.
        let severity = match grammar {
            Grammar::Own => Severity::Error,
            Grammar::WebFlux | Grammar::Mvc => Severity::Warning,
        };
        let origins = any_or(&node.get("allowed-origins"), MAX_ORIGINS, origin);
        let patterns = items(&node.get("allowed-origin-patterns"), MAX_ITEMS);
        let compile = |text: &str| Ok((text.to_owned(), origin_pattern(text, regexes)?));
        let name = |value: &Value<'_>| value.parse(header_name);
        let mut methods = any_or(&node.get("allowed-methods"), MAX_ITEMS, |it| {
            it.parse(method)
        });
        if matches!(&methods, AnyOr::<Vec<_>>::Only(listed) if listed.is_empty()) {
            methods = AnyOr::Only(vec![Method::GET, Method::HEAD]);
        }
        let credentials = node.get("allow-credentials");
        let mut allows_credentials = credentials.is_true();
        if allows_credentials && matches!(origins, AnyOr::Any) {
            allows_credentials = false;
            credentials.report(
                severity,
                "cannot be combined with the origin \"*\", since any site could then act as its visitors; \
                 list the origins, or use allowed-origin-patterns",
            );
        }
        let exposed = items(&node.get("exposed-headers"), MAX_ITEMS);
        let cors = Self {
            origins,
            origin_patterns: patterns.iter().filter_map(|it| it.parse(compile)).collect(),
            methods,
            headers: any_or(&node.get("allowed-headers"), MAX_ITEMS, name),
            exposed_headers: exposed.iter().filter_map(name).collect(),
            allows_credentials,
            allows_private_network: node.get("allow-private-network").is_true(),
            max_age: node.get("max-age").parse(max_age),
        };
        node.report_unknown_keys(severity);
        if matches!(&cors.origins, AnyOr::Only(listed) if listed.is_empty()) && patterns.is_empty()
        {
            node.warn("allows no origin, so cross-origin requests get a 403; set allowed-origins");
        }
        Some(cors)
    }

    pub(crate) fn describe(&self) -> Fields {
        fields![
            "origins": self.origins.describe(),
            "origin_patterns": Field::list(self.origin_patterns.iter().map(|(text, _)| text)),
            "methods": self.methods.describe(),
            "headers": self.headers.describe(),
            "exposed_headers": Field::list(&self.exposed_headers),
            "with_credentials": self.allows_credentials,
            "private_network": self.allows_private_network,
            "max_age_ms": self.max_age,
        ]
    }
}

/// The values of a list, split at the commas that are outside `[ports]`.
fn items<'a>(list: &Node<'a>, limit: usize) -> Vec<Value<'a>> {
    let split = |value: Value<'a>| {
        let mut is_inside = false;
        value.parts(value.text().split(|c| {
            is_inside = (is_inside || c == '[') && c != ']';
            c == ',' && !is_inside
        }))
    };
    let values = list.items().into_iter().filter_map(|item| item.value());
    within_limit(list, values.flat_map(split).collect(), limit, "items")
}

fn any_or<T, List: FromIterator<T>>(
    list: &Node<'_>,
    limit: usize,
    read: impl Fn(&Value<'_>) -> Option<T>,
) -> AnyOr<List> {
    let values = items(list, limit);
    match values.iter().any(|value| value.text() == "*") {
        true => AnyOr::Any,
        false => AnyOr::Only(values.iter().filter_map(read).collect()),
    }
}

fn origin(value: &Value<'_>) -> Option<String> {
    let origin = value.text().trim_end_matches('/').to_ascii_lowercase();
    let is_bare = |(scheme, host): (&str, &str)| {
        !host.contains('/') && scheme.starts_with(|c: char| c.is_ascii_alphabetic())
    };
    if origin.contains('*') {
        value
            .warn("has a wildcard, which matches nothing here; move it to allowed-origin-patterns");
    } else if origin != "null" && !origin.split_once("://").is_some_and(is_bare) {
        value.warn(
            "is not an origin that a browser sends; write it as https://HOST or http://HOST:PORT",
        );
    }
    Some(origin)
}

/// `*` matches any text. A final `:[8080,8081]` matches either port, and `:[*]` any port or none.
fn origin_pattern(text: &str, regexes: &Regexes) -> Result<Regex, String> {
    let text = text.trim_end_matches('/');
    let listed = (text.strip_suffix(']')).and_then(|text| text.rsplit_once(":["));
    let (host, ports) = match listed {
        Some((host, "*")) => (host, "(:[0-9]+)?".to_owned()),
        Some((host, ports)) => {
            let port = |port: &str| port.trim().parse::<u16>().map(|port| port.to_string());
            let ports: Result<Vec<_>, _> = ports.split(',').map(port).collect();
            let ports = ports.map_err(|_| "has a bad port; write :[8080,8081] or :[*]")?;
            (host, format!(":({})", ports.join("|")))
        }
        None => (text, String::new()),
    };
    let pieces = Vec::from_iter(host.split('*').map(regex_syntax::escape));
    regexes.compile(&format!("^(?i:{}){ports}$", pieces.join(".*")))
}

/// Unlike in other durations, a bare number means seconds. Spring's -1 turns caching off.
fn max_age(text: &str) -> Result<Duration, String> {
    match text.parse::<i64>() {
        Ok(seconds) => Ok(Duration::from_secs(seconds.try_into().unwrap_or(0))),
        Err(_) => duration(text),
    }
}

impl<T> AnyOr<T>
where
    for<'a> &'a T: IntoIterator<Item: fmt::Display>,
{
    fn describe(&self) -> Field {
        match self {
            Self::Any => Field::list(["*"]),
            Self::Only(listed) => Field::list(listed),
        }
    }
}
