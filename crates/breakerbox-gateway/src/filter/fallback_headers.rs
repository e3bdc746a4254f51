//! `FallbackHeaders` tells a fallback route's upstream what went wrong.

use http::{HeaderName, HeaderValue};

use super::prelude::*;
use crate::config::web::settable_header_name;

/// The headers for the class of the exception and of its root cause: each argument, and its default.
const TYPES: [(&str, &str); 2] = [
    (
        "executionExceptionTypeHeaderName",
        "execution-exception-type",
    ),
    (
        "rootCauseExceptionTypeHeaderName",
        "root-cause-exception-type",
    ),
];

/// The headers for the message of the exception and of its root cause.
const MESSAGES: [(&str, &str); 2] = [
    (
        "executionExceptionMessageHeaderName",
        "execution-exception-message",
    ),
    (
        "rootCauseExceptionMessageHeaderName",
        "root-cause-exception-message",
    ),
];

pub(super) const SYNTAX: &[Syntax] = &[Syntax("FallbackHeaders", &[], |args, _| {
    let name = |(key, default)| {
        let name = args.parse(key, settable_header_name);
        name.unwrap_or(HeaderName::from_static(default))
    };
    let [types, messages] = [TYPES, MESSAGES].map(|headers| headers.map(name));
    let settings = fields!["headers": Field::list(types.iter().chain(&messages))];
    let edit = move |request: &mut Request, context: &Context<'_>| {
        let Some(cause) = context.cause else {
            return Ok(None);
        };
        let printable = (cause.message).replace(|c: char| c != ' ' && !c.is_ascii_graphic(), "?");
        let message = HeaderValue::try_from(printable).expect("printable ASCII");
        let class = HeaderValue::from_static(java_class(cause.kind));
        for (type_name, message_name) in types.iter().zip(&messages) {
            request.headers.insert(type_name, class.clone());
            request.headers.insert(message_name, message.clone());
        }
        Ok(None)
    };
    Some(Filter::edit(Role::Other, settings, edit))
})];

/// The exception that Spring would name, since fallback services tell causes apart by it.
fn java_class(kind: FailureKind) -> &'static str {
    use FailureKind::*;
    match kind {
        ErrorStatus => {
            "org.springframework.cloud.gateway.filter.factory.\
             SpringCloudCircuitBreakerFilterFactory$CircuitBreakerStatusCodeException"
        }
        Unreachable => "java.net.ConnectException",
        Reset => "reactor.netty.http.client.PrematureCloseException",
        NoInstance => "org.springframework.cloud.gateway.support.NotFoundException",
        ResponseTimeout => "org.springframework.cloud.gateway.support.TimeoutException",
        TimeLimit => "java.util.concurrent.TimeoutException",
        CircuitOpen | EndpointCutOff => {
            "io.github.resilience4j.circuitbreaker.CallNotPermittedException"
        }
        Overloaded | AdaptiveLimit | BulkheadFull => {
            "io.github.resilience4j.bulkhead.BulkheadFullException"
        }
        _ => "java.io.IOException",
    }
}
