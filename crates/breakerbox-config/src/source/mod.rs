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
mod store;
mod value;
mod yaml;
mod yaml_input;
mod yaml_syntax;

pub use crate::problem::shorten;
pub(crate) use files::ConfigFile;
pub(crate) use key::suggest_nearest;
pub use key::{looks_secret, nearest, relaxed, same_name, similarity};
pub use node::Node;
pub use store::Source;
pub use value::Value;
