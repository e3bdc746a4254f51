//! The dashboard's files, and the demo's buttons. The dashboard's figures come from the module `status`.

mod switches;

use http::header::{CONTENT_SECURITY_POLICY, HeaderValue};

use crate::reply::{self, AdminReply};
pub use switches::Switch;
pub(crate) use switches::{Button, Press};

/// The page can load nothing from elsewhere, turn no text into markup, and be framed by no other
/// page. The hash is that of the one inline script in `index.html`.
const CONTENT_POLICY: &str = "default-src 'none'; \
    script-src 'self' 'sha256-Y0XQXim+tYaQcAlmS1dYZNrXaA35dbh2JJjuetb29NM='; \
    style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(crate) struct Asset {
    name: &'static str,
    content: &'static str,
}

macro_rules! assets {
    ($($name:literal),* $(,)?) => {
        &[$(Asset { name: $name, content: include_str!(concat!("../../page/", $name)) }),*]
    };
}

static ASSETS: &[Asset] = assets![
    "address.js",
    "api.js",
    "base.css",
    "board.css",
    "card.js",
    "connection.js",
    "details.js",
    "dom.js",
    "format.js",
    "grid.js",
    "icon.svg",
    "index.html",
    "main.js",
    "notice.js",
    "orders.js",
    "outages.js",
    "overview.js",
    "parts.js",
    "switches.js",
    "traffic.js"
];

pub(crate) fn asset(path: &str) -> Option<&'static Asset> {
    let name = match path {
        "/" => "index.html",
        _ => path.strip_prefix("/dashboard/")?,
    };
    ASSETS.iter().find(|asset| asset.name == name)
}

impl Asset {
    pub(crate) fn reply(&self) -> AdminReply {
        let content_type = match self.name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let mut reply = reply::whole(content_type, self.content);
        let policy = HeaderValue::from_static(CONTENT_POLICY);
        reply.headers_mut().insert(CONTENT_SECURITY_POLICY, policy);
        reply
    }
}
