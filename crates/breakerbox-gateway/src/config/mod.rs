//! The gateway's settings as validated values, and their parsers. Nothing here looks at a request.

pub(crate) mod args;
pub(crate) mod base_path;
pub(crate) mod cors;
pub(crate) mod jwt;
pub(crate) mod limit_key;
pub(crate) mod pattern;
mod predicate;
pub(crate) mod regex;
mod secret;
mod server;
pub(crate) mod spring;
pub(crate) mod template;
pub(crate) mod url;
pub(crate) mod web;

pub use cors::{AnyOr, Cors};
pub use jwt::{Algorithm, Jwt, KeySource};
pub use pattern::{Glob, HostPattern, PathEnd, PathPattern, Segment};
pub use predicate::Predicate;
pub use regex::Regex;
pub use secret::Secret;
pub use server::{
    Admin, Fleet, HealthCheck, Limits, Timeouts, Tls, TlsVersion, TrustedProxies, Upstream,
};
pub(crate) use template::ValueTemplate;
pub use template::{
    ForwardPath, NOT_IN_PATH, PathTemplate, RESERVED, TemplatePart, has_dot_segment,
};
pub use url::{Address, Scheme, Url};
