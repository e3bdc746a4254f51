//! The arguments that give a configuration.

use std::net::IpAddr;
use std::path::PathBuf;

use breakerbox_config::Loader;
use breakerbox_config::internals::error;
use breakerbox_gateway::GatewayConfig;
use breakerbox_gateway::internals::Target;

use crate::Failure;

/// What `--upstream` stands for. Its placeholder keeps the URL from being read as YAML.
const ONE_UPSTREAM: &str = "
breakerbox:
  breakers.upstream.preset: adaptive
  routes: [{id: upstream, uri: '${--upstream}', filters: [CircuitBreaker]}]
";

#[derive(clap::Args)]
pub(crate) struct Files {
    /// YAML or .properties files; later ones overlay earlier ones
    #[arg(value_name = "FILE", required_unless_present = "upstream")]
    pub(crate) paths: Vec<PathBuf>,

    /// Guard this one service with the adaptive preset; needs no file
    #[arg(long, value_name = "URL", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    upstream: Option<String>,

    /// The traffic port, such as :8080 for every interface [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    listen: Option<String>,

    /// The port for the dashboard, metrics and probes; beyond loopback it needs BREAKERBOX_ADMIN_TOKEN
    #[arg(long, value_name = "ADDR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    admin: Option<String>,

    /// Activate a Spring profile, in place of spring.profiles.active; may be repeated
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<String>,
}

impl Files {
    /// Each option, the variable that carries it, how problems then name it, and its value.
    fn options(&self) -> impl Iterator<Item = (&str, &str, &str, &String)> {
        let (listen, admin) = ("BREAKERBOX_LISTEN", "BREAKERBOX_ADMIN_LISTEN");
        let options = [
            (
                "--upstream",
                "--upstream",
                "breakerbox.routes[0].uri",
                &self.upstream,
            ),
            ("--listen", listen, listen, &self.listen),
            ("--admin", admin, admin, &self.admin),
        ];
        (options.into_iter()).filter_map(|(option, variable, subject, value)| {
            Some((option, variable, subject, value.as_ref()?))
        })
    }

    /// What a problem with the whole configuration is put down to.
    pub(crate) fn name(&self) -> String {
        let first = self.paths.first().map(|path| path.display().to_string());
        first.unwrap_or_else(|| "--upstream".to_owned())
    }

    pub(crate) fn load(&self) -> GatewayConfig {
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()));
        let options = self
            .options()
            .map(|(_, variable, _, value)| (variable.to_owned(), value.clone()));
        let mut loader = Loader::new().environment(variables.chain(options));
        if self.upstream.is_some() {
            loader = loader.text("--upstream", ONE_UPSTREAM);
        }
        let loader = self.paths.iter().fold(loader, Loader::file);
        let mut config = self
            .profiles
            .iter()
            .fold(loader, Loader::profile)
            .load_gateway::<GatewayConfig>();
        let ids = config.outlines.iter().map(|route| &route.id);
        if self.upstream.is_some() && ids.ne(["upstream"]) {
            let message =
                "the files have routes of their own; take them out, or leave out --upstream";
            config.base.problems.push(error(self.name(), message));
        }
        config
    }

    /// Refuses an option's value, in the words that its key's would get.
    pub(crate) fn check_options(&self, config: &GatewayConfig) -> Result<(), Failure> {
        for (option, _, subject, _) in self.options() {
            let problems = config
                .base
                .problems
                .iter()
                .filter(|it| ["--upstream", "environment"].contains(&it.file.as_str()));
            for problem in problems {
                if let Some(rest) = problem.message.strip_prefix(&format!("{subject}: ")) {
                    // The only warning is of a path, which a file may have and Spring ignores.
                    let rest = match problem.is_error() {
                        true => rest,
                        false => "a path or query would not be sent; give only http://HOST:PORT",
                    };
                    return Err(Failure::Usage(format!("{option}: {rest}")));
                }
            }
        }
        if self.upstream.is_some() && leads_to_itself(config) {
            return Err(Failure::Usage(format!(
                "--upstream is the gateway's own address, {}; choose another with --listen",
                config.listen
            )));
        }
        Ok(())
    }
}

/// Many a service has the gateway's default port.
fn leads_to_itself(config: &GatewayConfig) -> bool {
    let Some(Target::Address(upstream)) = config.routes.first().map(|route| &route.target) else {
        return false;
    };
    let own = config.listen.ip();
    let host = upstream
        .host
        .replace("localhost", "127.0.0.1")
        .parse::<IpAddr>();
    upstream.port == config.listen.port()
        && host.is_ok_and(|ip| ip == own || (ip.is_loopback() && own.is_unspecified()))
}
