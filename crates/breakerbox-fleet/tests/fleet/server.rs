//! A store of the test's own. The command's tests and the benchmarks use this file too.
#![allow(dead_code, reason = "each user needs a part of it")]

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    folder: TempDir,
    options: Vec<String>,
    child: Option<Child>,
}

impl Server {
    pub(crate) fn start() -> Self {
        Self::with(&[])
    }

    pub(crate) fn with(options: &[&str]) -> Self {
        let mut server = Self::stopped();
        server.add_options(options);
        server.run();
        server
    }

    /// On Linux each has a loopback address to itself, so nothing takes its port while it is down.
    pub(crate) fn stopped() -> Self {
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
            child: None,
        }
    }

    pub(crate) fn add_options(&mut self, options: &[&str]) {
        self.options
            .extend(options.iter().map(|option| option.to_string()));
    }

    pub(crate) fn path(&self, file: &str) -> String {
        self.folder.path().join(file).to_str().unwrap().into()
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// Starts it, empty unless it has saved. `FLEET_SERVER` can name another program, such as `valkey-server`.
    pub(crate) fn run(&mut self) {
        fs::write(self.path("log"), "").unwrap();
        let program = std::env::var("FLEET_SERVER").unwrap_or("redis-server".into());
        let child = Command::new(program)
            .args(&self.options)
            .args(["--save", "", "--protected-mode", "no"])
            .current_dir(&self.folder)
            .stdout(Stdio::null())
            .spawn();
        self.child = Some(child.expect("cannot start redis-server; .ci/fleet installs it"));
        let began = Instant::now();
        loop {
            let log = fs::read_to_string(self.path("log")).unwrap();
            if log.contains("Ready to accept connections") {
                return;
            }
            let has_exited = self.child.as_mut().unwrap().try_wait().unwrap().is_some();
            assert!(
                !has_exited && began.elapsed().as_secs() < 30,
                "the store did not start:\n{log}"
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub(crate) fn freeze(&self) {
        self.signal("STOP");
    }

    pub(crate) fn thaw(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.as_ref().unwrap().id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    /// Runs a command, and returns its answer with one value on each line.
    pub(crate) fn ask(&self, command: &[&str]) -> String {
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

    pub(crate) fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.ask(&["KEYS", "*"]).lines().map(String::from).collect();
        keys.sort();
        keys
    }

    /// A figure from `INFO`.
    pub(crate) fn figure(&self, name: &str) -> f64 {
        let info = self.ask(&["INFO"]);
        let value = info
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap().trim().parse().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
