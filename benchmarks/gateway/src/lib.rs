//! Building and running the binary, for this benchmark and the soak.

pub mod server;

use std::path::{Path, PathBuf};
use std::process::Command;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Builds the release binary, and returns its path.
pub fn build() -> Result<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let arguments = [
        "build",
        "--release",
        "-p",
        "breakerbox-cli",
        "--target-dir",
        "target",
    ];
    // `cargo run` describes the benchmark's package in these variables. The build script of ring watches them, so
    // each benchmark would rebuild the binary.
    let describes_package =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    let variables =
        std::env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(describes_package));
    if !Command::new(env!("CARGO"))
        .env_clear()
        .envs(variables)
        .args(arguments)
        .current_dir(&root)
        .status()?
        .success()
    {
        return Err("the gateway did not build".into());
    }
    Ok(root.join("target/release/breakerbox"))
}
