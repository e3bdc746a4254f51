//! A server process on one core, and what it has used.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use breakerbox_test_servers::{Process, free_port, kilobytes};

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
    pub process: Process,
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
        let port = free_port();
        // Traefik goes by the ending, and nginx and HAProxy do not mind it.
        let (file, log) = (
            folder.join(format!("{port}.yml")),
            folder.join(format!("{port}.log")),
        );
        fs::create_dir_all(folder)?;
        fs::write(&file, config(port))?;
        let mut command = Command::new("taskset");
        command
            .args(["-c", core])
            .arg(program.canonicalize().as_deref().unwrap_or(program))
            .args(arguments)
            .arg(&file)
            .current_dir(folder);
        let is_ready = |_: &str| TcpStream::connect(("127.0.0.1", port)).is_ok();
        let process = Process::start_server(&mut command, &log, is_ready);
        Ok(Self {
            name,
            port,
            config: file,
            log,
            process: process.map_err(|error| format!("{name}: {error}"))?,
            header: None,
        })
    }

    /// The time that all its threads have run, in the kernel too.
    pub fn cpu_time(&self) -> Result<Duration> {
        let mut nanos = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.process.0.id()))? {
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
        self.megabytes("VmHWM")
    }

    pub fn resident_megabytes(&self) -> Result<f64> {
        self.megabytes("VmRSS")
    }

    fn megabytes(&self, field: &str) -> Result<f64> {
        let size = kilobytes(self.process.0.id(), field).ok_or("the process has ended")?;
        Ok(size as f64 * 1024.0 / 1e6)
    }
}
