//! A server process on one core, and what it has used.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crate::Result;

pub const PROXY_CORE: &str = "0";
/// For the client and the upstream together.
pub const LOAD_CORE: &str = "1";

/// Dropping it ends the process.
pub struct Server {
    pub name: &'static str,
    pub port: u16,
    pub config: PathBuf,
    pub log: PathBuf,
    pub child: Child,
    /// One more header for the load to send it.
    pub header: Option<String>,
}

impl Server {
    /// Runs `program` with `arguments` and then the path of the file that `config` gives for a free port.
    pub fn start(
        name: &'static str,
        folder: &Path,
        core: &str,
        program: &Path,
        arguments: &[&str],
        config: impl Fn(u16) -> String,
    ) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        // Traefik goes by the ending, and nginx and HAProxy do not mind it.
        let (file, log) = (
            folder.join(format!("{port}.yml")),
            folder.join(format!("{port}.log")),
        );
        fs::create_dir_all(folder)?;
        fs::write(&file, config(port))?;
        let child = Command::new("taskset")
            .args(["-c", core])
            .arg(program.canonicalize().as_deref().unwrap_or(program))
            .args(arguments)
            .arg(&file)
            .current_dir(folder)
            .stderr(fs::File::create(&log)?)
            .spawn()
            .map_err(|error| format!("cannot run taskset: {error}"))?;
        let mut server = Self {
            name,
            port,
            config: file,
            log,
            child,
            header: None,
        };
        let began = Instant::now();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            if server.child.try_wait()?.is_some() || began.elapsed() > Duration::from_secs(20) {
                return Err(
                    format!("{name} did not start: {}", fs::read_to_string(&server.log)?).into(),
                );
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(server)
    }

    /// The time that all its threads have run, in the kernel too.
    pub fn cpu_time(&self) -> Result<Duration> {
        let mut nanos = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let statistics = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanos += statistics
                .split(' ')
                .next()
                .unwrap_or_default()
                .parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanos))
    }

    /// The most that was ever resident.
    pub fn peak_megabytes(&self) -> Result<f64> {
        self.megabytes("VmHWM:")
    }

    pub fn resident_megabytes(&self) -> Result<f64> {
        self.megabytes("VmRSS:")
    }

    fn megabytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let size = status
            .lines()
            .find_map(|line| line.strip_prefix(field))
            .ok_or("the process has ended")?;
        Ok(size.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
