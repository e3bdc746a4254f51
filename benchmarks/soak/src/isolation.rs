//! A network and a resolver's configuration of the soak's own.
//!
//! The gateway asks the system's resolver, which only `/etc/resolv.conf` can point to the soak's DNS
//! server. So the soak runs itself again in new namespaces, where that file is replaced and loopback is
//! the only interface. Nothing changes for the rest of the machine, and no privilege is needed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::{Result, dns};

/// Holds the gateway's binary, and is set only inside the namespaces.
const BINARY: &str = "SOAK_ISOLATED_BINARY";

/// `$0` is the folder of the replacements, and the other arguments are the command to run.
const SETUP: &str = r#"ip link set lo up &&
    mount --bind "$0/resolv.conf" /etc/resolv.conf &&
    mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf &&
    touch "$0/ready" && exec "$@""#;

/// The gateway's binary, if this process is inside the namespaces.
pub fn binary() -> Option<PathBuf> {
    env::var_os(BINARY).map(PathBuf::from)
}

/// Runs this program with the same arguments inside the namespaces, and returns whether it passed.
pub fn run_again(binary: &Path) -> Result<bool> {
    let folder = tempfile::tempdir()?;
    let file = |name| folder.path().join(name);
    fs::write(file("resolv.conf"), format!("nameserver {}\n", dns::SERVER))?;
    fs::write(file("nsswitch.conf"), "hosts: files dns\n")?;
    let status = Command::new("unshare")
        .args(["--map-root-user", "--mount", "--net", "sh", "-c", SETUP])
        .args([folder.path(), &env::current_exe()?])
        .args(env::args_os().skip(1))
        .env(BINARY, binary)
        .status()
        .map_err(|error| format!("cannot run unshare: {error}"))?;
    match status.code() {
        _ if !file("ready").exists() => Err("cannot set up the soak's namespaces".into()),
        Some(code @ (0 | 1)) => Ok(code == 0),
        _ => Err(format!("the soak did not finish ({status})").into()),
    }
}
