use std::fs;

use tempfile::TempDir;

/// A self-signed certificate and its key, in the files `cert.pem` and `key.pem` of a temporary folder.
#[derive(Debug)]
pub struct Certificate {
    certificate: rcgen::Certificate,
    key: rcgen::KeyPair,
    folder: TempDir,
}

impl Certificate {
    /// Makes a certificate for `host`, which is a name or an IP address.
    pub fn new(host: &str) -> Self {
        let pair = rcgen::generate_simple_self_signed([host.into()]).unwrap();
        let certificate = Self {
            certificate: pair.cert,
            key: pair.signing_key,
            folder: tempfile::tempdir().unwrap(),
        };
        certificate.save_over(&certificate);
        certificate
    }

    /// Replaces the files of `other` with this certificate and its key.
    pub fn save_over(&self, other: &Self) {
        self.save_as(&other.path("cert.pem"), &other.path("key.pem"));
    }

    /// Writes the certificate and its key to these paths.
    pub fn save_as(&self, certificate: &str, key: &str) {
        fs::write(certificate, self.pem()).unwrap();
        fs::write(key, self.key.serialize_pem()).unwrap();
    }

    /// The path of a file in the certificate's folder.
    pub fn path(&self, file: &str) -> String {
        self.folder.path().join(file).display().to_string()
    }

    /// The certificate as PEM text.
    pub fn pem(&self) -> String {
        self.certificate.pem()
    }

    /// The certificate in DER.
    pub fn der(&self) -> Vec<u8> {
        self.certificate.der().to_vec()
    }

    /// The private key in DER.
    pub fn key_der(&self) -> Vec<u8> {
        self.key.serialize_der()
    }

    /// The line of a gateway's file with which the gateway presents this certificate.
    pub fn served(&self) -> String {
        let (certificate, key) = (self.path("cert.pem"), self.path("key.pem"));
        format!("breakerbox.tls: {{certificate: '{certificate}', key: '{key}'}}\n")
    }

    /// The line of a gateway's file with which the gateway trusts this certificate.
    pub fn trusted(&self) -> String {
        let certificate = self.path("cert.pem");
        format!("breakerbox.upstream.ca-certificates: ['{certificate}']\n")
    }
}
