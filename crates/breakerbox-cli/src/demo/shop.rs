//! The services behind the demo's gateway, and the gateway's configuration.

use std::net::SocketAddr;
use std::time::Duration;

use breakerbox_config::Loader;
use breakerbox_gateway::GatewayConfig;

/// The service whose outages come by themselves.
pub(super) const SCRIPTED: &str = "orders";

/// The service that can be overloaded.
pub(super) const SCARCE: &str = "store";
/// That service's routes. The surge goes to `browsing`, and `checkout` has critical priority.
pub(super) const SCARCE_ROUTES: [&str; 2] = ["browsing", "checkout"];
pub(super) const SCARCE_WORKERS: u32 = 6;
pub(super) const SCARCE_WORK: Duration = Duration::from_millis(100);

/// Each service has a breaker of its name in `shop.yml`.
pub(super) static SERVICES: [ShopService; 6] = [
    ShopService::new("accounts", 24.0, 0.0, Breakage::Errors),
    ShopService::new("inventory", 32.0, 0.03, Breakage::Errors),
    ShopService::new("orders", 48.0, 0.0, Breakage::Errors),
    ShopService::new("payments", 16.0, 0.0, Breakage::Hangs),
    ShopService::new("store", 20.0, 0.01, Breakage::Errors),
    ShopService::new("shipping", 12.0, 0.01, Breakage::Errors),
];

pub(super) struct ShopService {
    pub(super) name: &'static str,
    pub(super) requests_per_second: f64,
    /// The share of requests that fail even while it is healthy.
    pub(super) usual_errors: f64,
    pub(super) breakage: Breakage,
}

/// What a service does while it is broken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Breakage {
    Errors,
    Hangs,
}

impl ShopService {
    /// The routes that share the service's requests. A route's path is its name.
    pub(super) fn routes(&self) -> &[&'static str] {
        match self.name {
            SCARCE => &SCARCE_ROUTES,
            _ => std::slice::from_ref(&self.name),
        }
    }

    const fn new(
        name: &'static str,
        requests_per_second: f64,
        usual_errors: f64,
        breakage: Breakage,
    ) -> Self {
        Self {
            name,
            requests_per_second,
            usual_errors,
            breakage,
        }
    }
}

pub(super) fn config(dashboard_port: u16, addresses: &[(&str, SocketAddr)]) -> GatewayConfig {
    let mut ports = format!(
        "breakerbox.listen: 127.0.0.1:0\n\
         breakerbox.workers: 1\n\
         breakerbox.admin.listen: 127.0.0.1:{dashboard_port}\n"
    );
    for (name, address) in addresses {
        ports += &format!("breakerbox.services.{name}: ['http://{address}']\n");
    }
    Loader::new()
        .environment([("", ""); 0])
        .text("shop.yml", include_str!("shop.yml"))
        .text("ports.yml", ports)
        .load_gateway()
}
