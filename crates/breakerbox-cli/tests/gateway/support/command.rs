//! Running the binary.

use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_breakerbox");

pub(crate) fn command() -> Command {
    let mut command = Command::new(BINARY);
    command.env_clear();
    command
}

/// Runs `program` with `arguments`, and none of those that `Gateway::start_by` adds.
pub(crate) fn exactly(program: impl AsRef<Path>, arguments: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell
        .env_clear()
        .arg("-c")
        .arg(format!("exec \"$0\" {arguments}"))
        .arg(program.as_ref());
    shell
}

pub(crate) struct Run {
    pub(crate) status: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

/// Runs in a folder that has `files`, as `0.yml`, `1.yml` and so on.
pub(crate) fn run(arguments: &str, files: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    for (number, text) in files.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{number}.yml")), text).unwrap();
    }
    let output = command()
        .current_dir(&folder)
        .args(arguments.split(' '))
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        status: output.status.code().unwrap(),
        out: text(output.stdout),
        err: text(output.stderr),
    }
}

/// A path below the root of the repository.
pub(crate) fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}
