//! A self-signed certificate for `localhost`.

use std::process::Command;

use tempfile::TempDir;

use crate::Result;
use crate::verdict::ensure;

const REQUEST: &str = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out chain.pem \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";

pub struct Certificate(TempDir);

impl Certificate {
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let made = Command::new("openssl")
            .args(REQUEST.split(' '))
            .current_dir(&folder)
            .output()
            .map_err(|error| format!("cannot run openssl: {error}"))?;
        ensure!(
            made.status.success(),
            "openssl: {}",
            String::from_utf8_lossy(&made.stderr)
        );
        Ok(Self(folder))
    }

    /// The line of a gateway's file that has it presented.
    pub fn served(&self) -> String {
        let folder = self.0.path().display();
        format!("breakerbox.tls: {{certificate: {folder}/chain.pem, key: {folder}/key.pem}}\n")
    }

    /// The line that has it trusted.
    pub fn trusted(&self) -> String {
        let folder = self.0.path().display();
        format!("breakerbox.upstream.ca-certificates: [{folder}/chain.pem]\n")
    }
}
