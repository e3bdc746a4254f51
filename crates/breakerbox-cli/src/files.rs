//! The arguments that give a configuration.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use breakerbox_config::internals::error;
use breakerbox_config::{Loader, Problem};
use breakerbox_gateway::GatewayConfig;
use breakerbox_gateway::internals::{Address, Url};

use crate::output::CommandError;

#[derive(clap::Args)]
pub(crate) struct ConfigArgs {
    /// YAML or .properties files; later ones overlay earlier ones
    #[arg(value_name = "FILE", required_unless_present = "upstream")]
    pub(crate) paths: Vec<PathBuf>,

    /// Guard this service with the adaptive preset; needs no file. Repeat it for each instance
    #[arg(long, value_name = "URL", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    upstream: Vec<String>,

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

impl ConfigArgs {
    /// For each option: its name, the variable that passes it to the loader, its name in problems, and its value.
    fn options(&self) -> impl Iterator<Item = (&str, String, String, &String)> {
        let upstreams = self.upstream.iter().enumerate().map(|(number, url)| {
            let subject = match self.upstream.len() {
                1 => "breakerbox.routes[0].uri".to_owned(),
                _ => format!("breakerbox.services.upstream[{number}]"),
            };
            ("--upstream", format!("--upstream-{number}"), subject, url)
        });
        let ports = [
            ("--listen", "BREAKERBOX_LISTEN", &self.listen),
            ("--admin", "BREAKERBOX_ADMIN_LISTEN", &self.admin),
        ];
        let ports = (ports.into_iter()).filter_map(|(option, variable, value)| {
            Some((option, variable.into(), variable.into(), value.as_ref()?))
        });
        upstreams.chain(ports)
    }

    /// The file that `--upstream` stands for. Its placeholders keep the URLs from being read as YAML.
    fn upstream_file(&self) -> String {
        let urls = Vec::from_iter(
            (0..self.upstream.len()).map(|number| format!("'${{--upstream-{number}}}'")),
        );
        let (uri, services) = match &urls[..] {
            [url] => (url.as_str(), String::new()),
            _ => (
                "'lb://upstream'",
                format!("services.upstream: [{}]", urls.join(", ")),
            ),
        };
        // A server that is known only by its address builds its links from the client's `Host`.
        let is_unnamed =
            |url: &String| Url::parse(url).is_ok_and(|url| ip_of(&url.address).is_some());
        let host = match self.upstream.iter().all(is_unnamed) {
            true => "PreserveHostHeader, ",
            false => "",
        };
        format!(
            "breakerbox:
               breakers.upstream.preset: adaptive
               routes: [{{id: upstream, uri: {uri}, filters: [{host}CircuitBreaker]}}]
               {services}"
        )
    }

    /// The file name under which a problem with the whole configuration is reported.
    pub(crate) fn name(&self) -> String {
        let first = self.paths.first().map(|path| path.display().to_string());
        first.unwrap_or_else(|| "--upstream".to_owned())
    }

    pub(crate) fn load(&self) -> GatewayConfig {
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()));
        let options = self
            .options()
            .map(|(_, variable, _, value)| (variable, value.clone()));
        let mut loader = Loader::new().environment(variables.chain(options));
        if !self.upstream.is_empty() {
            loader = loader.text("--upstream", self.upstream_file());
        }
        let loader = self.paths.iter().fold(loader, Loader::file);
        let loader = self.profiles.iter().fold(loader, Loader::profile);
        let mut config = loader.load_gateway::<GatewayConfig>();
        let ids = config.outlines.iter().map(|route| &route.id);
        let mut given = self.upstream.iter().flat_map(|url| Url::parse(url));
        let listed = config
            .services
            .get("upstream")
            .filter(|_| self.upstream.len() > 1);
        let has_service = listed.is_some_and(|all| given.any(|it| !all.contains(&it.address)));
        if !self.upstream.is_empty() && (ids.ne(["upstream"]) || has_service) {
            let message = "the files have routes of their own, or a service named upstream; take them out, or leave out --upstream";
            config.base.problems.push(error(self.name(), message));
        }
        config
    }

    /// Reports a problem with an option's value as a usage error that names the option.
    pub(crate) fn check_options(&self, config: &GatewayConfig) -> Result<(), CommandError> {
        for (option, _, subject, _) in self.options() {
            let is_of_options = |it: &&Problem| ["--upstream", "environment"].contains(&&*it.file);
            for problem in config.base.problems.iter().filter(is_of_options) {
                if let Some(rest) = problem.message.strip_prefix(&format!("{subject}: ")) {
                    // The only possible warning is about a path in the URL, which is ignored in a file, as in Spring.
                    let rest = match problem.is_error() {
                        true => rest,
                        false => "a path or query would not be sent; give only http://HOST:PORT",
                    };
                    return Err(CommandError::Usage(format!("{option}: {rest}")));
                }
            }
        }
        if self.upstream.iter().any(|url| leads_to(url, config.listen)) {
            return Err(CommandError::Usage(format!(
                "--upstream is the gateway's own address, {}; choose another with --listen",
                config.listen
            )));
        }
        Ok(())
    }
}

/// `None` for a host name other than `localhost`.
fn ip_of(address: &Address) -> Option<IpAddr> {
    match address.host.eq_ignore_ascii_case("localhost") {
        true => Some(Ipv4Addr::LOCALHOST.into()),
        false => address.host.parse().ok(),
    }
}

/// Whether `url` is the gateway's own address. That is an easy mistake, since many services use port 8080.
fn leads_to(url: &str, own: SocketAddr) -> bool {
    let is_own = |ip: IpAddr| ip == own.ip() || (ip.is_loopback() && own.ip().is_unspecified());
    Url::parse(url).is_ok_and(|Url { address, .. }| {
        address.port == own.port() && ip_of(&address).is_some_and(is_own)
    })
}
