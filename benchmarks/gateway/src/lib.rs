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
    if !Command::new(env!("CARGO"))
        .args(arguments)
        .current_dir(&root)
        .status()?
        .success()
    {
        return Err("the gateway did not build".into());
    }
    Ok(root.join("target/release/breakerbox"))
}
