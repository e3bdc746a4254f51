//! A Redis or Valkey server of the caller's own, on loopback.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::Process;

/// A server's process and its folder. Dropping the value ends the process.
#[derive(Debug)]
pub struct Server {
    /// Where the server listens.
    pub address: SocketAddr,
    // The process is dropped first, so that it writes nothing into a folder that is being removed.
    process: Option<Process>,
    folder: TempDir,
    options: Vec<String>,
}

impl Server {
    /// Starts a server, and waits until it is ready.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Starts a server with these options on its command line.
    pub fn with(options: &[&str]) -> Self {
        let mut server = Self::stopped();
        server.add_options(options);
        server.run();
        server
    }

    /// Prepares a server without starting it. On Linux each server has a loopback address to itself, so
    /// nothing takes its port while it is down.
    pub fn stopped() -> Self {
        let [a, b, c, ..] = RandomState::new().hash_one(()).to_le_bytes();
        let ip = match cfg!(target_os = "linux") {
            true => Ipv4Addr::new(127, a % 200 + 20, b, c % 250 + 2),
            false => Ipv4Addr::LOCALHOST,
        };
        let listeners = [(); 2].map(|()| TcpListener::bind((ip, 0)).unwrap());
        let [address, bus] = listeners.map(|listener| listener.local_addr().unwrap());
        let options = format!(
            "--bind {ip} --port {} --cluster-announce-ip {ip} --cluster-port {} --unixsocket socket --logfile log",
            address.port(),
            bus.port(),
        );
        let options = options.split(' ').map(String::from).collect();
        Self {
            address,
            folder: tempfile::tempdir().unwrap(),
            options,
            process: None,
        }
    }

    /// Adds options to the command line of the next start.
    pub fn add_options(&mut self, options: &[&str]) {
        self.options
            .extend(options.iter().map(|option| option.to_string()));
    }

    /// The path of a file in the server's folder.
    pub fn path(&self, file: &str) -> String {
        self.folder.path().join(file).to_str().unwrap().into()
    }

    /// The URL for a fleet.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// Starts the server, which is empty unless it has saved.
    /// `FLEET_SERVER` can name another program, such as `valkey-server`.
    pub fn run(&mut self) {
        let program = std::env::var("FLEET_SERVER").unwrap_or("redis-server".into());
        let mut command = Command::new(program);
        command
            .args(&self.options)
            .args(["--save", "", "--protected-mode", "no"])
            .current_dir(&self.folder)
            .stdout(Stdio::null());
        let is_ready = |log: &str| log.contains("Ready to accept connections");
        let started = Process::start_server(&mut command, self.path("log").as_ref(), is_ready);
        self.process = Some(started.expect("the tests need a store, which .ci/fleet installs"));
    }

    /// Ends the process at once.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Suspends the process, so that its clients hang.
    pub fn freeze(&self) {
        self.process.as_ref().unwrap().signal("STOP");
    }

    /// Resumes the suspended process.
    pub fn thaw(&self) {
        self.process.as_ref().unwrap().signal("CONT");
    }

    /// Runs a command, and returns its answer with one value on each line.
    pub fn ask(&self, command: &[&str]) -> String {
        let mut client = Command::new("redis-cli");
        client
            .args(["-e", "-s", &self.path("socket")])
            .args(command);
        if let Some(at) = self
            .options
            .iter()
            .position(|option| option == "--requirepass")
        {
            client.env("REDISCLI_AUTH", &self.options[at + 1]);
        }
        let output = client.output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// All keys, in sorted order.
    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.ask(&["KEYS", "*"]).lines().map(String::from).collect();
        keys.sort();
        keys
    }

    /// A figure from `INFO`.
    pub fn figure(&self, name: &str) -> f64 {
        let info = self.ask(&["INFO"]);
        let value = info
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap().trim().parse().unwrap()
    }
}
