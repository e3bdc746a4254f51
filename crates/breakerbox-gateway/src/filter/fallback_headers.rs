//! `FallbackHeaders`.

use breakerbox_config::gateway::filter::fallback_headers::FallbackHeaders;
use http::HeaderValue;

use super::chain::{Context, Edit, Edited};
use crate::exchange::{FailureKind, Request};

impl Edit for FallbackHeaders {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        let Some(cause) = context.cause else {
            return Ok(None);
        };
        let printable = (cause.message).replace(|c: char| c != ' ' && !c.is_ascii_graphic(), "?");
        let message = HeaderValue::try_from(printable).expect("printable ASCII");
        let class = HeaderValue::from_static(java_class(cause.kind));
        for (type_name, message_name) in self.types.iter().zip(&self.messages) {
            request.headers.insert(type_name, class.clone());
            request.headers.insert(message_name, message.clone());
        }
        Ok(None)
    }
}

/// The exception that Spring would name, since fallback services tell causes apart by it.
fn java_class(kind: Option<FailureKind>) -> &'static str {
    use FailureKind::*;
    match kind {
        None => {
            "org.springframework.cloud.gateway.filter.factory.\
             SpringCloudCircuitBreakerFilterFactory$CircuitBreakerStatusCodeException"
        }
        Some(Unreachable) => "java.net.ConnectException",
        Some(Reset) => "reactor.netty.http.client.PrematureCloseException",
        Some(NoInstance) => "org.springframework.cloud.gateway.support.NotFoundException",
        Some(ResponseTimeout) => "org.springframework.cloud.gateway.support.TimeoutException",
        Some(TimeLimit) => "java.util.concurrent.TimeoutException",
        Some(CircuitOpen) => "io.github.resilience4j.circuitbreaker.CallNotPermittedException",
        Some(Overloaded) => "io.github.resilience4j.bulkhead.BulkheadFullException",
        Some(Garbled | Declined | Refused) => "java.io.IOException",
    }
}
