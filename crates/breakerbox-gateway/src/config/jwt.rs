//! The settings for bearer tokens: which tokens are accepted, and which paths need no token.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use breakerbox::fields;
use breakerbox::internals::describe::{Field, Fields};
use breakerbox_config::Severity;
use breakerbox_config::source::scalar::{choice, duration};
use breakerbox_config::source::{Node, Value};

use super::definition::within_limit;
use super::keys::{GatewayKeys, JWT_PREFIX};
use super::web::pem_path;
use super::{PathPattern, Url};

/// The keys that are read under Spring's [`JWT_PREFIX`].
#[rustfmt::skip]
pub(crate) const SPRING_KEYS: [&str; 6] = [
    "jwk-set-uri", "issuer-uri", "public-key-location", "audiences", "jws-algorithms", "jws-algorithm",
];

pub(crate) const JAVA_RULES: &str =
    "rules written in Java, such as a SecurityWebFilterChain, do not carry over";
const MAX_ITEMS: usize = 1_000;
const CLOCK_SKEW: Duration = Duration::from_secs(60);
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct Jwt {
    pub keys: KeySource,
    /// What `iss` must be.
    pub issuer: Option<String>,
    /// Unless this list is empty, `aud` must contain one of its items.
    pub audiences: Vec<String>,
    pub algorithms: Vec<Algorithm>,
    /// How far the issuer's clock may be off.
    pub clock_skew: Duration,
    pub public_paths: Vec<PathPattern>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeySource {
    /// A JSON Web Key Set.
    Set(Url),
    /// The key set that this issuer's metadata names.
    Issuer(Url),
    /// A public key in PEM form.
    File(PathBuf),
}

/// `Debug` prints the algorithm's name as tokens and keys spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    RS256,
    RS384,
    RS512,
    PS256,
    PS384,
    PS512,
    ES256,
    ES384,
    EdDSA,
}

impl Algorithm {
    pub const NAMED: [(&str, Self); 9] = [
        ("RS256", Self::RS256),
        ("RS384", Self::RS384),
        ("RS512", Self::RS512),
        ("PS256", Self::PS256),
        ("PS384", Self::PS384),
        ("PS512", Self::PS512),
        ("ES256", Self::ES256),
        ("ES384", Self::ES384),
        ("EdDSA", Self::EdDSA),
    ];
}

pub(crate) fn read(config_keys: &GatewayKeys<'_>) -> Option<Jwt> {
    if !config_keys.wants_tokens {
        return None;
    }
    let (own, theirs) = (&config_keys.own.get("jwt"), config_keys.global(JWT_PREFIX));
    let setting = |key| match own.get(key) {
        node if node.exists() => node,
        _ => theirs.get(key),
    };
    let errors_before = own.error_count();
    let (set, file) = (own.get("jwk-set-uri"), own.get("public-key-location"));
    let is_own = set.is_set() || file.is_set();
    let (set, file) = match is_own {
        true => (set, file),
        false => (theirs.get("jwk-set-uri"), theirs.get("public-key-location")),
    };
    // If a Spring file has both `public-key-location` and `issuer-uri`, Spring uses `issuer-uri`. A
    // production profile can thus override a developer's key.
    let is_file_unused = set.is_set() || (!is_own && theirs.get("issuer-uri").is_set());
    if is_file_unused && file.is_set() {
        file.warn("is not used, since the keys come from jwk-set-uri or issuer-uri");
    }
    let file = (!is_file_unused).then(|| file.value()).flatten();
    let issuer = restriction(&setting("issuer-uri"), |node| Vec::from_iter(node.value())).pop();
    let keys = match (set.value(), file, &issuer) {
        (Some(set), ..) => set.parse(Url::parse).map(KeySource::Set),
        (None, Some(file), _) => pem_path(file).map(KeySource::File),
        (None, None, Some(issuer)) => issuer.parse(Url::parse).map(KeySource::Issuer),
        (None, None, None) => None,
    };
    let block = if theirs.exists() { &theirs } else { own };
    if keys.is_none() && own.error_count() == errors_before {
        block.error("names no keys; set issuer-uri, jwk-set-uri or public-key-location");
    }

    let listed = match setting("jws-algorithms") {
        list if list.exists() => list,
        _ => theirs.get("jws-algorithm"),
    };
    let mut algorithms = listed.parse_each(choice(&Algorithm::NAMED));
    if algorithms.is_empty() {
        // As in Spring, keys that are discovered from an issuer may use any algorithm.
        algorithms = match keys {
            Some(KeySource::Issuer(_)) => Algorithm::NAMED.map(|(_, it)| it).into(),
            _ => vec![Algorithm::RS256],
        };
    }
    let listed = setting("audiences");
    let mut audiences = restriction(&listed, Node::list);
    if own.get("audiences").is_scalar()
        && matches!(&audiences[..], [it] if it.text().eq_ignore_ascii_case("any"))
    {
        audiences.clear();
    } else if let Some(any) = audiences
        .iter()
        .find(|it| ["any", "*"].contains(&it.text()))
    {
        any.warn(
            "is taken for an audience's name; to accept all, write `breakerbox.jwt.audiences: any`",
        );
    } else if !listed.exists() && keys.is_some() {
        // Spring accepts every audience by default, so under Spring's keys this is only a warning.
        let (block, severity) = match is_own || own.get("issuer-uri").is_set() {
            true => (own, Severity::Error),
            false => (&theirs, Severity::Warning),
        };
        block.report(
            severity,
            "has no audiences, so the tokens of every application of this issuer would be accepted; \
             list yours as breakerbox.jwt.audiences, or set that key to `any`",
        );
    }
    let public = own.get("public-paths");
    if theirs.exists() && !public.exists() {
        theirs.warn(format!(
            "every route needs a valid token and no more, since {JAVA_RULES}; add RequireScope or \
             RequireClaim to routes, and list the open paths, or none, as breakerbox.jwt.public-paths"
        ));
    }
    let public_paths = within_limit(&public, public.list(), MAX_ITEMS, "items");
    let patterns = |text: &str| {
        config_keys
            .base_path
            .both_patterns(text, &config_keys.regexes)
    };
    let public_paths = public_paths.iter().filter_map(|it| it.parse(patterns));
    let clock_skew = own.get("clock-skew").duration(clock_skew);
    own.reject_unknown_keys();
    Some(Jwt {
        keys: keys?,
        issuer: issuer.map(|issuer| issuer.text().to_owned()),
        audiences: audiences.iter().map(|it| it.text().to_owned()).collect(),
        algorithms,
        clock_skew: clock_skew.unwrap_or(CLOCK_SKEW),
        public_paths: public_paths.flatten().collect(),
    })
}

/// Reads a key that restricts tokens. A blank value is an error, because more tokens would be accepted.
fn restriction<'a>(node: &Node<'a>, read: impl Fn(&Node<'a>) -> Vec<Value<'a>>) -> Vec<Value<'a>> {
    let Some(values) = node.unless_errors(|| read(node)) else {
        return Vec::new();
    };
    if values.is_empty() && node.exists() {
        node.error("is empty, so more tokens would be accepted; set it, or remove the key");
    }
    within_limit(node, values, MAX_ITEMS, "items")
}

fn clock_skew(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|skew| *skew <= MAX_CLOCK_SKEW)
        .ok_or_else(|| "is over the limit of 10m; synchronise the clocks instead".into())
}

impl Jwt {
    pub(crate) fn describe(&self) -> Fields {
        fields![
            "keys": Field::text(&self.keys),
            "algorithms": Field::list(self.algorithms.iter().map(|it| format!("{it:?}"))),
            "issuer": self.issuer.as_deref(),
            "any_issuer": self.issuer.is_none(),
            "audiences": Field::list(&self.audiences),
            "any_audience": self.audiences.is_empty(),
            "clock_skew_ms": self.clock_skew,
            "public_paths": Field::list(&self.public_paths),
        ]
    }
}

impl KeySource {
    pub fn file(&self) -> Option<&PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Set(_) | Self::Issuer(_) => None,
        }
    }

    pub(crate) fn url(&self) -> Option<&Url> {
        match self {
            Self::Set(url) | Self::Issuer(url) => Some(url),
            Self::File(_) => None,
        }
    }
}

impl fmt::Display for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(url) => url.fmt(f),
            Self::Issuer(url) => write!(f, "those of the issuer {url}"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
