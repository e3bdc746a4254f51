//! `spring.webflux.base-path` and `server.servlet.context-path`.

use breakerbox_config::source::{Node, Value};

use super::regex::Regexes;
use super::spring::{Grammar, Spring};
use super::{PathPattern, has_dot_segment};

const MAX_BYTES: usize = 256;

/// What the paths of a Spring application start with: empty, or such as `/shop`.
#[derive(Default)]
pub(crate) struct BasePath(String);

impl BasePath {
    /// Each of Spring's gateways passes over the other's key, and a service's is its own business.
    pub(crate) fn read<'a>(spring: &Spring<'a>, heeded: impl Fn(&Node<'a>) -> Node<'a>) -> Self {
        let keys = [
            (Grammar::Mvc, "server.servlet", "context-path"),
            (Grammar::WebFlux, "spring.webflux", "base-path"),
        ];
        let base = (keys.into_iter())
            .filter(|(grammar, ..)| spring.has_routes(*grammar))
            .find_map(|(_, block, key)| {
                let block = heeded(&spring.global(block));
                // What YAML makes of `base-path:/shop`.
                if block.without_named_children().is_set() {
                    block.error(format!(
                        "takes keys; write `{key}: /PATH`, with a plain space after the colon"
                    ));
                }
                block.get(key).parse(Self::parse)
            });
        base.unwrap_or_default()
    }

    fn parse(text: &str) -> Result<Self, String> {
        let is_plain = |c: char| !c.is_whitespace() && !"*?{}#;\\\"'".contains(c);
        if text.len() > MAX_BYTES {
            return Err(format!(
                "is over the limit of {MAX_BYTES} bytes; shorten it"
            ));
        }
        if !text.chars().all(is_plain) || text.contains(":/") || has_dot_segment(text) {
            return Err("is not a plain path; write one such as /shop".into());
        }
        let segments = text.split('/').filter(|segment| !segment.is_empty());
        Ok(Self(segments.flat_map(|segment| ["/", segment]).collect()))
    }

    pub(crate) fn segments(&self) -> usize {
        self.0.matches('/').count()
    }

    /// Reads a `Path` pattern as one below the base.
    pub(crate) fn pattern(
        &self,
        value: &Value<'_>,
        match_trailing_slash: bool,
        regexes: &Regexes,
    ) -> Option<PathPattern> {
        let (base, text) = (&self.0, value.text());
        let relative = text.strip_prefix('/').unwrap_or(text);
        let whole = if base.is_empty() {
            text.to_owned()
        } else if format!("/{relative}/").starts_with(&format!("{base}/")) {
            // Older releases of Spring did not add the base, so files for them spell it out.
            value.warn(format!(
                "starts with the base path, which is not added again; leave {base} out, \
                 or write it twice if that is meant"
            ));
            text.to_owned()
        } else {
            format!("{base}/{relative}")
        };
        value.parse(|_| PathPattern::parse(&whole, match_trailing_slash, regexes))
    }

    /// For a setting that is about all routes: the pattern as it is, and below the base.
    pub(crate) fn both_patterns(
        &self,
        text: &str,
        regexes: &Regexes,
    ) -> Result<Vec<PathPattern>, String> {
        let below = format!("{}/{}", self.0, text.strip_prefix('/').unwrap_or(text));
        let texts = [text]
            .into_iter()
            .chain((!self.0.is_empty()).then_some(&*below));
        texts
            .map(|text| PathPattern::parse(text, true, regexes))
            .collect()
    }

    /// The pattern for all that is below the base, if there is one.
    pub(crate) fn everything(&self, regexes: &Regexes) -> Option<PathPattern> {
        let base = Some(&self.0).filter(|base| !base.is_empty())?;
        PathPattern::parse(&format!("{base}/**"), true, regexes).ok()
    }
}
