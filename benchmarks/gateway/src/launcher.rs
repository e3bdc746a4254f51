//! Starting each program, in one folder.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use bench_gateway::Result;
use bench_gateway::server::{PROXY_CORE, Server};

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
        let began = Instant::now();
        while !is_routed(server.port)? {
            if began.elapsed() > Duration::from_secs(20) {
                return Err("Traefik did not load its route".into());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(server)
    }

    /// Writes `certificate.pem` and `key.pem`.
    pub fn make_certificate(&self) -> Result<()> {
        let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
                         -subj /CN=localhost -out certificate.pem -keyout key.pem";
        self.openssl(arguments).map(drop)
    }

    /// Writes `issuer.pub`, and returns an RS256 token of some 800 bytes, as issuers' are.
    pub fn make_token(&self) -> Result<String> {
        self.openssl("genpkey -algorithm RSA -out issuer.pem")?;
        self.openssl("pkey -in issuer.pem -pubout -out issuer.pub")?;
        let claims = format!(
            r#"{{"sub":"42","exp":32503680000,"more":"{}"}}"#,
            "x".repeat(288)
        );
        let text = [r#"{"alg":"RS256"}"#, &claims]
            .map(|it| BASE64.encode(it))
            .join(".");
        fs::write(self.folder.join("unsigned"), &text)?;
        let signature = self.openssl("dgst -sha256 -sign issuer.pem unsigned")?;
        Ok(format!("{text}.{}", BASE64.encode(signature)))
    }

    fn openssl(&self, arguments: &str) -> Result<Vec<u8>> {
        let output = Command::new("openssl")
            .args(arguments.split(' '))
            .current_dir(&self.folder)
            .output()?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(format!("openssl: {}", String::from_utf8_lossy(&output.stderr)).into())
        }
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
