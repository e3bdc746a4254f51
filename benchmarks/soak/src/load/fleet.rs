//! The store, and a second gateway of the same fleet. That one serves TLS, as an upstream of the first.

use std::net::SocketAddr;
use std::path::Path;

use breakerbox_test_servers::Certificate;
use breakerbox_test_servers::redis::Server;

use crate::Result;
use crate::gateway::{Gateway, MEMORY_CAP};
use crate::verdict::ensure;

pub struct Fleet {
    pub peer: Gateway,
    store: Server,
    certificate: Certificate,
}

impl Fleet {
    pub fn start(binary: &Path, steady: SocketAddr) -> Result<Self> {
        let (store, certificate) = (Server::start(), Certificate::new("localhost"));
        let routes = include_str!("peer.yml").replace("STEADY", &steady.to_string());
        let config = membership(&store) + &certificate.served() + &routes;
        Ok(Self {
            peer: Gateway::start(binary, MEMORY_CAP, &config)?,
            store,
            certificate,
        })
    }

    /// The lines with which the first gateway joins the fleet, and trusts the second.
    pub fn keys(&self) -> String {
        membership(&self.store) + &self.certificate.trusted()
    }
}

fn membership(store: &Server) -> String {
    format!("breakerbox.fleet.url: {}\n", store.url())
}

pub async fn is_whole(gateway: &Gateway) -> Result<()> {
    let metrics = gateway.get("/metrics").await?;
    let nodes = (metrics.lines()).find_map(|line| line.strip_prefix("breakerbox_fleet_nodes "));
    ensure!(nodes == Some("2"), "the fleet has {nodes:?} nodes");
    Ok(())
}
