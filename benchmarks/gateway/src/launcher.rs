//! Starting each program, in one folder.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bench_gateway::Result;
use bench_gateway::server::{PROXY_CORE, Server};
use breakerbox_test_servers::{Certificate, KEYS, SigningKey, wait_until};

use crate::configs;

pub struct Launcher {
    pub folder: PathBuf,
    pub breakerbox: PathBuf,
}

impl Launcher {
    pub fn gateway(
        &self,
        name: &'static str,
        upstream: u16,
        routes: usize,
        settings: &str,
    ) -> Result<Server> {
        Server::start(
            name,
            &self.folder,
            PROXY_CORE,
            &self.breakerbox,
            &["gateway"],
            |port| configs::breakerbox(port, upstream, routes, settings),
        )
    }

    /// The gateway as `--upstream` sets it up, with the adaptive preset and its limit.
    pub fn adaptive_gateway(&self, upstream: u16) -> Result<Server> {
        Server::start(
            "breakerbox --upstream",
            &self.folder,
            PROXY_CORE,
            &self.breakerbox,
            &[
                "gateway",
                &format!("--upstream=http://127.0.0.1:{upstream}"),
            ],
            configs::breakerbox_without_routes,
        )
    }

    pub fn nginx(
        &self,
        name: &'static str,
        core: &str,
        config: impl Fn(u16) -> String,
    ) -> Result<Server> {
        let arguments = ["-p", ".", "-e", "stderr", "-c"];
        Server::start(
            name,
            &self.folder,
            core,
            Path::new("nginx"),
            &arguments,
            config,
        )
    }

    pub fn haproxy(&self, upstream: u16) -> Result<Server> {
        Server::start(
            "HAProxy",
            &self.folder,
            PROXY_CORE,
            Path::new("haproxy"),
            &["-f"],
            |port| configs::haproxy(port, upstream),
        )
    }

    pub fn traefik(&self, upstream: u16) -> Result<Server> {
        fs::write(
            self.folder.join(configs::TRAEFIK_ROUTES_FILE),
            configs::traefik_routes(upstream),
        )?;
        let server = Server::start(
            "Traefik, with its breaker",
            &self.folder,
            PROXY_CORE,
            Path::new("traefik"),
            &["--configfile"],
            configs::traefik,
        )?;
        // It opens its port before it has read its routes.
        wait_until("Traefik has loaded its route", || {
            is_routed(server.port).unwrap_or(false)
        });
        Ok(server)
    }

    /// Writes `certificate.pem` and `key.pem`.
    pub fn make_certificate(&self) -> Result<()> {
        let certificate = Certificate::new("localhost");
        fs::copy(
            certificate.path("cert.pem"),
            self.folder.join("certificate.pem"),
        )?;
        fs::copy(certificate.path("key.pem"), self.folder.join("key.pem"))?;
        Ok(())
    }

    /// Writes `issuer.pub`, and returns an RS256 token of some 800 bytes, as issuers' are.
    pub fn make_token(&self) -> Result<String> {
        fs::copy(format!("{KEYS}/first.pub"), self.folder.join("issuer.pub"))?;
        let claims = format!(
            r#"{{"sub":"42","exp":32503680000,"more":"{}"}}"#,
            "x".repeat(288)
        );
        Ok(SigningKey::rsa("first").sign(r#"{"alg":"RS256"}"#, claims))
    }
}

fn is_routed(port: u16) -> Result<bool> {
    let mut socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.set_read_timeout(Some(Duration::from_secs(20)))?;
    write!(
        socket,
        "GET {} HTTP/1.0\r\nhost: localhost\r\n\r\n",
        configs::PATH
    )?;
    Ok(io::read_to_string(socket)?.split(' ').nth(1) == Some("200"))
}
