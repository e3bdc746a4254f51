//! The filters that edit a request or reply, and the table of all filters.

use http::HeaderName;
use percent_encoding::utf8_percent_encode;

use super::args::{Args, Definition};
use super::policy_filters::{self, KeyResolvers};
use super::web::{final_status, header_name, settable_header_name, size};
use crate::gateway::template::RESERVED;
use crate::gateway::{
    DedupeStrategy, FallbackHeadersFilter, Filter, PathTemplate, Rewrite, ValueTemplate,
};
use crate::source::scalar::{boolean, choice, whole};
use crate::source::{nearest, similarity};

/// How a filter's arguments are read.
#[derive(Clone, Copy)]
pub(super) enum Reader {
    /// The same on every route.
    Plain(fn(&Args<'_, '_>) -> Option<Filter>),
    RateLimiter(fn(&Args<'_, '_>, &KeyResolvers, bool) -> Option<Filter>),
    /// Its defaults depend on the route.
    PerRoute(fn(&Args<'_, '_>, &mut policy_filters::RouteContext<'_, '_>) -> Option<Filter>),
}

pub(super) struct Kind {
    name: &'static str,
    /// The arguments of the shortcut form, in order.
    pub(super) shortcut: &'static [&'static str],
    pub(super) reader: Reader,
}

const fn plain(
    name: &'static str,
    shortcut: &'static [&'static str],
    read: fn(&Args<'_, '_>) -> Option<Filter>,
) -> Kind {
    Kind {
        name,
        shortcut,
        reader: Reader::Plain(read),
    }
}

const NAME: &[&str] = &["name"];
const NAME_VALUE: &[&str] = &["name", "value"];

const KINDS: &[Kind] = &[
    Kind {
        name: "CircuitBreaker",
        shortcut: NAME,
        reader: Reader::PerRoute(policy_filters::circuit_breaker),
    },
    Kind {
        name: "Hystrix",
        shortcut: NAME,
        reader: Reader::PerRoute(policy_filters::hystrix),
    },
    Kind {
        name: "Bulkhead",
        shortcut: &["maxConcurrent", "maxWait"],
        reader: Reader::PerRoute(policy_filters::bulkhead),
    },
    Kind {
        name: "RequestRateLimiter",
        shortcut: &[],
        reader: Reader::RateLimiter(policy_filters::rate_limiter),
    },
    plain(
        "Retry",
        policy_filters::RETRY_SHORTCUT,
        policy_filters::retry,
    ),
    plain("Hedge", &["delay", "backups"], policy_filters::hedge),
    plain("FallbackHeaders", &[], fallback_headers),
    plain("StripPrefix", &["parts"], |args| {
        Some(Filter::StripPrefix(
            args.parse("parts", whole(0, 1_000)).unwrap_or(1),
        ))
    }),
    plain("PrefixPath", &["prefix"], |args| {
        args.required("prefix")?
            .parse(PathTemplate::parse)
            .map(Filter::PrefixPath)
    }),
    plain("SetPath", &["template"], |args| {
        args.required("template")?
            .parse(PathTemplate::parse)
            .map(Filter::SetPath)
    }),
    plain("RewritePath", &["regexp", "replacement"], rewrite_path),
    plain("AddRequestHeader", NAME_VALUE, |args| {
        header(args, Filter::AddRequestHeader)
    }),
    plain("SetRequestHeader", NAME_VALUE, |args| {
        header(args, Filter::SetRequestHeader)
    }),
    plain("SetResponseHeader", NAME_VALUE, |args| {
        header(args, Filter::SetResponseHeader)
    }),
    plain(
        "AddResponseHeader",
        &["name", "value", "override"],
        add_response_header,
    ),
    plain("RemoveRequestHeader", NAME, |args| {
        args.required("name")?
            .parse(header_name)
            .map(Filter::RemoveRequestHeader)
    }),
    plain("RemoveResponseHeader", NAME, |args| {
        args.required("name")?
            .parse(header_name)
            .map(Filter::RemoveResponseHeader)
    }),
    plain("AddRequestParameter", NAME_VALUE, |args| {
        let (name, value) = (args.required("name"), value_template(args));
        let name = utf8_percent_encode(name?.text(), RESERVED).to_string();
        Some(Filter::AddRequestParameter(name, value?))
    }),
    plain(
        "DedupeResponseHeader",
        &["name", "strategy"],
        dedupe_response_header,
    ),
    plain("PreserveHostHeader", &[], |_| {
        Some(Filter::PreserveHostHeader)
    }),
    plain("RequestSize", &["maxSize"], |args| {
        Some(Filter::RequestSize(
            args.parse("maxSize", size).unwrap_or(5_000_000),
        ))
    }),
    plain("SetStatus", &["status"], |args| {
        args.required("status")?
            .parse(final_status)
            .map(Filter::SetStatus)
    }),
];

/// The kind of filter that `definition` names; if there is none, that is reported.
pub(super) fn kind_of(definition: &Definition<'_>) -> Option<&'static Kind> {
    let kind = KINDS
        .iter()
        .find(|kind| kind.name.eq_ignore_ascii_case(&definition.name));
    if kind.is_none() {
        let name = definition.shown_name();
        let near = nearest(&name, KINDS.iter().map(|kind| kind.name));
        let near = near.filter(|near| similarity(&name, near) > 0.75);
        let or_near = near
            .map(|near| format!("write {near} if that is meant, or "))
            .unwrap_or_default();
        definition.node.error(format!(
            "breakerbox has no filter \"{name}\"; {or_near}list it in breakerbox.ignore-filters \
             to serve the route without it"
        ));
    }
    kind
}

fn value_template(args: &Args<'_, '_>) -> Option<ValueTemplate> {
    let value = args.required("value")?.secret();
    if value.text().starts_with("#{") {
        value.warn("is Java code, which is sent as it is written; put the value itself here");
    }
    value.parse(ValueTemplate::parse)
}

fn header(args: &Args<'_, '_>, filter: fn(HeaderName, ValueTemplate) -> Filter) -> Option<Filter> {
    let name = args.required("name")?.secret_if_joined();
    let (name, value) = (name.parse(settable_header_name), value_template(args));
    Some(filter(name?, value?))
}

fn add_response_header(args: &Args<'_, '_>) -> Option<Filter> {
    let overrides = args.value("override").and_then(|value| {
        value.secret().parse(|text| {
            boolean(text).map_err(|_| {
                "is taken as `override`, which is true or false; \
                 for a value with commas, use `name:` and `args:`"
                    .into()
            })
        })
    });
    match overrides {
        Some(false) => header(args, Filter::AddResponseHeaderIfAbsent),
        _ => header(args, Filter::AddResponseHeader),
    }
}

fn rewrite_path(args: &Args<'_, '_>) -> Option<Filter> {
    let rewrite = args
        .required("regexp")
        .and_then(|regexp| regexp.parse(Rewrite::parse));
    // An empty replacement removes the match.
    let is_empty = args.named("replacement").exists() && args.value("replacement").is_none();
    if is_empty {
        return rewrite.map(Filter::RewritePath);
    }
    let replacement = args.required("replacement")?;
    let rewrite = rewrite?;
    replacement
        .parse(|text| rewrite.with_replacement(text))
        .map(Filter::RewritePath)
}

fn dedupe_response_header(args: &Args<'_, '_>) -> Option<Filter> {
    let strategies = [
        ("RETAIN_FIRST", DedupeStrategy::RetainFirst),
        ("RETAIN_LAST", DedupeStrategy::RetainLast),
        ("RETAIN_UNIQUE", DedupeStrategy::RetainUnique),
    ];
    let strategy = args.parse("strategy", choice(&strategies));
    let names = args.required("name")?;
    let names = names.parts(names.text().split([' ', '\t', '\n', ',']));
    let names = names
        .iter()
        .filter_map(|name| name.parse(header_name))
        .collect();
    Some(Filter::DedupeResponseHeader(
        names,
        strategy.unwrap_or(DedupeStrategy::RetainFirst),
    ))
}

fn fallback_headers(args: &Args<'_, '_>) -> Option<Filter> {
    let name = |key, default| {
        args.parse(key, settable_header_name)
            .unwrap_or(HeaderName::from_static(default))
    };
    Some(Filter::FallbackHeaders(FallbackHeadersFilter {
        exception_type: name(
            "executionExceptionTypeHeaderName",
            "execution-exception-type",
        ),
        exception_message: name(
            "executionExceptionMessageHeaderName",
            "execution-exception-message",
        ),
        root_cause_type: name(
            "rootCauseExceptionTypeHeaderName",
            "root-cause-exception-type",
        ),
        root_cause_message: name(
            "rootCauseExceptionMessageHeaderName",
            "root-cause-exception-message",
        ),
    }))
}
