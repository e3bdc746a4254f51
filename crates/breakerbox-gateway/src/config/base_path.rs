//! `spring.webflux.base-path` and `server.servlet.context-path`.

use breakerbox_config::source::Value;

use super::regex::Regexes;
use super::{PathPattern, has_dot_segment};

const MAX_BYTES: usize = 256;

/// The prefix of every path of a Spring application, such as `/shop`. It may be empty.
#[derive(Default)]
pub(crate) struct BasePath(String);

impl BasePath {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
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

    /// Reads a `Path` pattern, and puts the base path before it.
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

    /// Returns the pattern with and without the base path, for a setting that applies to all routes.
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

    /// The pattern `BASE/**`, or `None` if there is no base path.
    pub(crate) fn everything(&self, regexes: &Regexes) -> Option<PathPattern> {
        let base = Some(&self.0).filter(|base| !base.is_empty())?;
        PathPattern::parse(&format!("{base}/**"), true, regexes).ok()
    }
}
