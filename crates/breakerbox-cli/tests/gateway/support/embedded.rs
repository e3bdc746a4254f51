//! A gateway in the test's process, whose names resolve as the test says.

use std::sync::Arc;

use breakerbox_config::Loader;
use breakerbox_gateway::{Gateway, GatewayConfig, internals};

use super::dns::Dns;
use super::{Message, Wire};

pub(crate) struct Embedded(pub(crate) Gateway);

fn load(yaml: &str) -> GatewayConfig {
    let base = "breakerbox: {listen: '127.0.0.1:0', admin.listen: '127.0.0.1:0', workers: 2, upstream.dns-refresh: 100ms}";
    let loader = Loader::new().text("base.yml", base);
    loader.text("gateway.yml", yaml).load_gateway()
}

impl Embedded {
    pub(crate) fn start(dns: &Dns, yaml: impl AsRef<str>) -> Self {
        let dns = dns.clone();
        let resolver = Arc::new(move |name: &str| dns.resolve(name));
        Self(internals::start_with(&load(yaml.as_ref()), resolver).unwrap())
    }

    pub(crate) fn reload(&self, yaml: impl AsRef<str>) {
        self.0.reload(&load(yaml.as_ref())).unwrap();
    }

    pub(crate) fn connect(&self) -> Wire {
        Wire::connect(self.0.address())
    }

    pub(crate) fn get(&self) -> Message {
        self.connect().ask("GET /", &[])
    }

    pub(crate) fn statuses(&self, requests: usize) -> Vec<u16> {
        (0..requests).map(|_| self.get().status()).collect()
    }

    /// Each as its name and its state.
    pub(crate) fn breakers(&self) -> Vec<String> {
        let breakers = self.0.registry().breakers().into_iter();
        (breakers.map(|it| format!("{} {:?}", it.name(), it.state()))).collect()
    }

    pub(crate) fn metrics(&self) -> String {
        let mut admin = Wire::connect(self.0.admin_address().unwrap());
        admin
            .ask("GET /metrics", &["host: localhost"])
            .text()
            .into()
    }
}
