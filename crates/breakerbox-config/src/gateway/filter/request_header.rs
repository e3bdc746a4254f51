//! `AddRequestHeader`, `SetRequestHeader`, `SetRequestHostHeader` and `RemoveRequestHeader`.

use std::fmt;
use std::net::Ipv6Addr;

use http::HeaderName;
use http::header::HOST;

use super::{Filter, Reader, Syntax};
use crate::gateway::ValueTemplate;
use crate::gateway::args::Args;
use crate::gateway::web::{header_name, settable_header_name};

#[derive(Clone, Debug)]
pub struct RequestHeader(pub HeaderName, pub Change);

/// What happens to a header.
#[derive(Clone, Debug)]
pub enum Change {
    Add(ValueTemplate),
    Set(ValueTemplate),
    Remove,
}

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("AddRequestHeader", &["name", "value"], |args, reader| {
        let (name, value) = name_and_value(args, reader)?;
        Some(Filter::RequestHeader(RequestHeader(
            name,
            Change::Add(value),
        )))
    }),
    Syntax("SetRequestHeader", &["name", "value"], |args, reader| {
        let (name, value) = name_and_value(args, reader)?;
        Some(Filter::RequestHeader(RequestHeader(
            name,
            Change::Set(value),
        )))
    }),
    Syntax("SetRequestHostHeader", &["host"], |args, reader| {
        let value = args.required("host")?;
        let template = reader.template(value.clone(), args.node())?;
        if template.constant.is_some() {
            value.parse(host)?;
        }
        Some(Filter::RequestHeader(RequestHeader(
            HOST,
            Change::Set(template),
        )))
    }),
    Syntax("RemoveRequestHeader", &["name"], |args, _| {
        let name = name_to_remove(args)?;
        Some(Filter::RequestHeader(RequestHeader(name, Change::Remove)))
    }),
];

pub(super) fn name_and_value(
    args: &Args<'_, '_>,
    reader: &mut Reader<'_, '_>,
) -> Option<(HeaderName, ValueTemplate)> {
    let name = args.required("name")?.secret_if_joined();
    name.parse(settable_header_name).zip(reader.value(args))
}

pub(super) fn name_to_remove(args: &Args<'_, '_>) -> Option<HeaderName> {
    args.refuse_surplus();
    args.required("name")?.parse(header_name)
}

/// Whether `text` is a name or an address, perhaps with a port, and no other part of a URL.
pub fn is_host(text: &str) -> bool {
    let with_port = (text.rsplit_once(':')).filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(text, |(name, _)| name);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~".contains(c);
    match name.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => !name.is_empty() && name.chars().all(is_plain),
    }
}

pub(super) fn host(text: &str) -> Result<String, String> {
    match is_host(text) {
        true => Ok(text.to_owned()),
        false => Err("is not a host; write one such as example.org or example.org:8443".into()),
    }
}

impl fmt::Display for RequestHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.1 {
            Change::Add(_) => "Add",
            Change::Set(_) => "Set",
            Change::Remove => "Remove",
        };
        write!(f, "{verb}RequestHeader {}", self.0)
    }
}
