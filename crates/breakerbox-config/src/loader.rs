//! Which files to read, under which profiles and environment.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use crate::Config;
use crate::dialect::Dialects;
use crate::source::{ConfigFile, Source};

/// Reads config files. A later file overrides an earlier file, and environment variables such as
/// `BREAKERBOX_BREAKERS_ORDERS_COOLDOWN` override all files. Keep the loader to read the files
/// again.
///
/// A file whose name ends in `.properties` is read as such, and any other file as YAML. The local
/// files that `spring.config.import` names are read too. Loading never fails: errors are listed in
/// [`Config::problems`], and the rest is resolved.
///
/// ```
/// use breakerbox_config::Loader;
///
/// let config = Loader::new()
///     .text("app.properties", "breakerbox.breakers.orders.threshold=${THRESHOLD:0.5}")
///     .environment([("THRESHOLD", "0.25")])
///     .load();
/// assert!(config.problems.is_empty());
/// assert_eq!(config.breakers["orders"].settings.threshold(), 0.25);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Loader {
    inputs: Vec<ConfigFile>,
    profiles: Vec<String>,
    environment: Option<HashMap<String, String>>,
}

impl Loader {
    /// A loader with no files yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file. For each active profile, a file `NAME-PROFILE.yml` in the same folder is read
    /// after this file.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.inputs.push(ConfigFile::on_disk(&path.into()));
        self
    }

    /// Adds a file's contents. `name` gives the format and the folder for relative paths, and is
    /// shown in problems.
    pub fn text(mut self, name: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        self.inputs.push(ConfigFile {
            path: name.into(),
            text: Some(text.into()),
        });
        self
    }

    /// Activates a profile, or several with commas between, in place of `spring.profiles.active`.
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.profiles.push(name.into());
        self
    }

    /// Uses these variables in place of the process's environment.
    pub fn environment<K: Into<String>, V: Into<String>>(
        mut self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let variables = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        self.environment = Some(variables.collect());
        self
    }

    /// Resolves breakers and pipelines. The gateway's keys are not looked at.
    pub fn load(&self) -> Config {
        let source = self.read(true);
        for (import, unfollowed) in source.unfollowed_imports() {
            import.warn(&unfollowed.why);
        }
        Dialects::read(&source).into_config()
    }

    /// Resolves all that [`load`](Self::load) does, and the gateway's settings too. `T` is the
    /// `GatewayConfig` of the crate `breakerbox-gateway`.
    ///
    /// This method opens no connection, and no file but the config files.
    pub fn load_gateway<T: ReadGateway>(&self) -> T {
        T::read(&self.read(true))
    }

    pub(crate) fn read(&self, follows_imports: bool) -> Source {
        let environment = self.environment.clone().unwrap_or_else(|| {
            let variables = std::env::vars_os();
            variables
                .map(|(k, v)| (k.display().to_string(), v.display().to_string()))
                .collect()
        });
        Source::load(&self.inputs, &self.profiles, environment, follows_imports)
    }
}

/// Reads the gateway's settings. The crate `breakerbox-gateway` implements this trait.
pub trait ReadGateway {
    /// Reports each problem to `source`.
    fn read(source: &Source) -> Self;
}

/// Leaves out contents and environment, which may hold secrets.
impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files: Vec<_> = self.inputs.iter().map(|input| &input.path).collect();
        f.debug_struct("Loader")
            .field("files", &files)
            .field("profiles", &self.profiles)
            .finish_non_exhaustive()
    }
}
