//! Where requests go: a route's `uri`, services and fixed fallback replies.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use breakerbox_config::source::scalar::whole;
use breakerbox_config::source::{Node, Value, shorten};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};

use super::route::Target;
use crate::config::keys::GatewayKeys;
use crate::config::regex::Regexes;
use crate::config::template::{forward_path, header_text};
use crate::config::url::{parse_address, split_url};
use crate::config::web::{final_status, settable_header_name, without_port};
use crate::config::{Address, PathPattern};
use crate::filter::Fallback;

const NAME: &str = "{name}";

/// The addresses behind `lb://` names, which ignore case, as they do in Eureka.
pub(super) struct ServiceAddresses {
    pub(super) addresses: BTreeMap<String, Vec<Address>>,
    spellings: HashMap<String, String>,
    template: Option<String>,
    /// The services whose address came from `template`.
    templated: RefCell<BTreeMap<String, Vec<Address>>>,
}

impl ServiceAddresses {
    pub(super) fn read(GatewayKeys { own, root, .. }: &GatewayKeys<'_>) -> Self {
        let mut services = Self {
            addresses: BTreeMap::new(),
            spellings: HashMap::new(),
            template: own.get("service-template").value().and_then(template),
            templated: RefCell::default(),
        };
        let is_index = |segment: &str| segment.parse::<usize>().is_ok();
        let discovered = root.get("spring.cloud.discovery.client.simple.instances");
        let own = own.get("services").named_up_to(is_index, usize::MAX);
        let overridden = HashSet::<_>::from_iter(own.iter().map(|it| it.0.to_ascii_lowercase()));
        for (name, node) in discovered.named_up_to(is_index, usize::MAX) {
            if !overridden.contains(&name.to_ascii_lowercase()) {
                services.insert(name, node.items().iter().filter_map(instance).collect());
            }
        }
        for (name, node) in own {
            services.insert(name, node.list().iter().filter_map(address).collect());
        }
        services
    }

    fn insert(&mut self, name: String, addresses: Vec<Address>) {
        let lower = name.to_ascii_lowercase();
        if let Some(earlier) = self.spellings.insert(lower, name.clone()) {
            self.addresses.remove(&earlier);
        }
        if !addresses.is_empty() {
            self.addresses.insert(name, addresses);
        }
    }

    pub(super) fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.addresses.keys().map(String::as_str)
    }

    /// Returns the service's name as `addresses` spells it.
    fn find(&self, name: &str) -> Result<String, String> {
        let lower = name.to_ascii_lowercase();
        let listed = self.spellings.get(&lower);
        if let Some(name) = listed.filter(|name| self.addresses.contains_key(*name)) {
            return Ok(name.clone());
        }
        let list_them = || {
            let name = shorten(name.rsplit('@').next().unwrap_or_default());
            format!("list them as breakerbox.services.{name}: [http://HOST:PORT]")
        };
        let Some(template) = &self.template else {
            return Err(format!(
                "has no addresses; {}, or set breakerbox.service-template",
                list_them()
            ));
        };
        // A service's name must not be able to change the template's port or path.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let address = parse_address(&template.replace(NAME, &lower)).ok();
        let address = address
            .filter(|_| name.chars().all(is_plain))
            .ok_or_else(|| {
                format!(
                    "has no addresses, and its name cannot be part of a host's; {}",
                    list_them()
                )
            })?;
        (self.templated.borrow_mut()).insert(lower.clone(), vec![address]);
        Ok(lower)
    }

    pub(super) fn into_addresses(mut self) -> BTreeMap<String, Vec<Address>> {
        self.addresses.append(self.templated.get_mut());
        self.addresses
    }
}

fn template(value: Value<'_>) -> Option<String> {
    let template = value.parse(|text| {
        parse_address(&text.replace(NAME, "name"))?;
        match split_url(text) {
            Some((_, authority, _)) if authority.contains(NAME) => Ok(text.to_owned()),
            _ => Err("has no {name} in its host; write it as http://{name}:8080".into()),
        }
    })?;
    warn_of_path(&value);
    Some(template)
}

/// One entry of Spring's simple discovery client.
fn instance(node: &Node<'_>) -> Option<Address> {
    if let Some(uri) = node.get("uri").value() {
        return address(&uri);
    }
    let is_secure = node.get("secure").is_true();
    let scheme = if is_secure { "https" } else { "http" };
    let port = node
        .get("port")
        .parse(whole(1, u16::MAX))
        .map(|port| format!(":{port}"));
    let Some(host) = node.get("host").value() else {
        node.error("has no address; give it a uri, or a host and a port");
        return None;
    };
    host.parse(|host| parse_address(&format!("{scheme}://{host}{}", port.unwrap_or_default())))
}

fn address(value: &Value<'_>) -> Option<Address> {
    let address = value.parse(parse_address)?;
    warn_of_path(value);
    Some(address)
}

fn warn_of_path(value: &Value<'_>) {
    if split_url(value.text()).is_some_and(|(_, _, rest)| !matches!(rest, "" | "/")) {
        value.warn(
            "has a path, which is ignored, as in Spring; remove it, or use PrefixPath to send it",
        );
    }
}

/// A route's `uri`.
pub(super) fn target(value: &Value<'_>, services: &ServiceAddresses) -> Option<Target> {
    let scheme = value.text().split(':').next().unwrap_or_default();
    match scheme.to_ascii_lowercase().as_str() {
        "forward" => forward_path(value).map(Target::Forward),
        "no" => Some(Target::NoOp),
        "lb" => value.parse(|text| {
            let parts = split_url(text).filter(|(_, name, _)| !name.is_empty());
            let (_, name, _) = parts.ok_or("names no service; write it as lb://NAME")?;
            warn_of_path(value);
            // As in Spring, a port after the name is ignored: each address has its own.
            services.find(without_port(name)).map(Target::Service)
        }),
        _ => address(value).map(Target::Address),
    }
}

pub(super) fn fallback(node: &Node<'_>, regexes: &Regexes) -> Option<Fallback> {
    let plain_text = HeaderValue::from_static("text/plain; charset=utf-8");
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, plain_text)]);
    for (name, header) in node.get("headers").named() {
        let name =
            settable_header_name(name).map_err(|reason| header.error(format!("this {reason}")));
        let value = header
            .value()
            .and_then(|value| value.secret().parse(header_text));
        if let (Ok(name), Some(value)) = (name, value.map(sensitive))
            && headers.try_insert(name, value).is_err()
        {
            node.error("has too many headers; use fewer");
        }
    }
    if let Some(content_type) = node.get("content-type").parse(header_text) {
        headers.remove(CONTENT_TYPE);
        headers.insert(CONTENT_TYPE, content_type);
    }
    let status = node.get("status").parse(final_status);
    let body = match node.get("body") {
        body if body.exists() && !body.is_scalar() => {
            body.error("takes text; put JSON in single quotes");
            None
        }
        body => body.value(),
    };
    let path = node.get("path");
    if !path.is_set() {
        node.error("has no path; add one, such as `path: /fallback/**`");
    }
    node.reject_unknown_keys();
    let path =
        path.parse(|text| PathPattern::parse(text.trim_start_matches("forward:"), true, regexes))?;
    let body = body
        .map(|body| body.untrimmed().as_bytes().into())
        .unwrap_or_default();
    Some(Fallback {
        path,
        status,
        headers,
        body,
    })
}

/// Keeps the value out of `Debug`.
fn sensitive(mut value: HeaderValue) -> HeaderValue {
    value.set_sensitive(true);
    value
}
