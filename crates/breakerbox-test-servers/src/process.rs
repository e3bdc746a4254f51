use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{fs, io};

use crate::PATIENCE;

/// A child process. Dropping the value ends the process.
#[derive(Debug)]
pub struct Process(pub Child);

impl Process {
    /// Runs `command` with its standard error in the file `log`, and waits until `is_ready` holds for the log.
    ///
    /// # Errors
    ///
    /// The program cannot be run, exits, or is not ready in time. The message includes the log.
    pub fn start_server(
        command: &mut Command,
        log: &Path,
        mut is_ready: impl FnMut(&str) -> bool,
    ) -> io::Result<Self> {
        let program = command.get_program().display().to_string();
        let failure = |why: String| io::Error::other(format!("{program} did not start: {why}"));
        let child = command.stderr(fs::File::create(log)?).spawn();
        let mut process = Self(child.map_err(|error| failure(error.to_string()))?);
        let began = Instant::now();
        while !is_ready(&read_log(log)) {
            if process.0.try_wait()?.is_some() || began.elapsed() > PATIENCE {
                return Err(failure(read_log(log)));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(process)
    }

    /// Sends the signal called `name`, such as `HUP`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        let status = Command::new("sh").args(["-c", &kill]).status();
        assert!(status.unwrap().success(), "{kill} failed");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// A port of 127.0.0.1 that is free now, for a program that cannot choose a port itself.
pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// The text of a log, without a last line that is still being written.
pub fn read_log(path: &Path) -> String {
    let bytes = fs::read(path).unwrap();
    let end = bytes.iter().rposition(|byte| *byte == b'\n');
    String::from_utf8_lossy(&bytes[..end.unwrap_or(0)]).into()
}

/// Replaces a file in one step, as a deployment does.
pub fn replace_file(path: &Path, text: &str) {
    let draft = path.with_extension("new");
    fs::write(&draft, text).unwrap();
    fs::rename(draft, path).unwrap();
}

/// A figure of a process's memory on Linux, such as `VmRSS`, or `None` if the process has ended.
pub fn kilobytes(pid: u32, field: &str) -> Option<usize> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    line.split_whitespace().nth(1)?.parse().ok()
}
