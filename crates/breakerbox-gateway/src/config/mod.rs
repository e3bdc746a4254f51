//! The gateway's settings as validated values, each beside its reader. Nothing here looks at a request.

pub(crate) mod base_path;
pub(crate) mod control;
pub(crate) mod cors;
pub(crate) mod definition;
pub(crate) mod health_check;
pub(crate) mod jwt;
pub(crate) mod keys;
pub(crate) mod limit_key;
pub(crate) mod pattern;
pub(crate) mod regex;
mod secret;
pub(crate) mod server;
pub(crate) mod template;
pub(crate) mod upstream;
pub(crate) mod url;
pub(crate) mod web;

pub use control::{AdminSettings, FleetSettings};
pub use cors::{AnyOr, Cors};
pub use health_check::HealthCheck;
pub use jwt::{Algorithm, Jwt, KeySource};
pub use pattern::{Glob, HostPattern, PathEnd, PathPattern, PathSegment};
pub use regex::Regex;
pub use server::{Limits, Tls, TlsVersion, TrustedProxies};
pub use template::{PathTemplate, has_dot_segment};
pub use upstream::{Timeouts, UpstreamSettings};
pub use url::{Address, Scheme, Url};
