//! The arguments that name a configuration.

use std::path::PathBuf;

use breakerbox_config::Loader;

#[derive(clap::Args)]
pub(crate) struct Files {
    /// YAML or .properties files; later ones overlay earlier ones
    #[arg(value_name = "FILE", required = true)]
    pub(crate) paths: Vec<PathBuf>,

    /// Activate a Spring profile, in place of spring.profiles.active; may be repeated
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<String>,
}

impl Files {
    pub(crate) fn loader(&self) -> Loader {
        let loader = self.paths.iter().fold(Loader::new(), Loader::file);
        self.profiles.iter().fold(loader, Loader::profile)
    }
}
