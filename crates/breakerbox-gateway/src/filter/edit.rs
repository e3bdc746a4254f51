//! The filters that only change a request or its reply.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use breakerbox_config::gateway::{DedupeStrategy, Filter, ValueTemplate};
use http::header::{CONTENT_LENGTH, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use pin_project_lite::pin_project;

use super::{Running, Visit};
use crate::reply::{Answer, Failure, Reply, headers_of};
use crate::request::Request;
use crate::request::path::respell;

pub(super) fn request(
    edits: &[Filter],
    request: &mut Request,
    visit: &Visit<'_>,
) -> Result<(), Box<Failure>> {
    let variables = &visit.variables;
    let value = |template: &ValueTemplate| {
        template
            .header_value(variables)
            .ok_or_else(|| Failure::bad_request("the URL has a control character"))
    };
    for edit in edits {
        match edit {
            Filter::StripPrefix(parts) => {
                request.set_path(&strip_prefix(request.path(), *parts))?
            }
            Filter::PrefixPath(prefix) => {
                let prefix = prefix.expand(variables).ok_or_else(Failure::unsafe_path)?;
                request.set_path(&[prefix.trim_end_matches('/'), request.path()].concat())?;
            }
            Filter::RewritePath(rewrite) => {
                let patterns = visit
                    .route
                    .config
                    .path_patterns()
                    .unwrap_or_default()
                    .iter();
                let literal = patterns
                    .map(|pattern| pattern.literal_prefix().count())
                    .max();
                let path = respell(request.path(), literal.unwrap_or(0));
                request.set_path(&rewrite.apply(&path).ok_or_else(Failure::unsafe_path)?)?;
            }
            Filter::SetPath(path) => {
                request.set_path(&path.expand(variables).ok_or_else(Failure::unsafe_path)?)?
            }
            Filter::AddRequestParameter(name, template) => {
                let (path, query) = (request.path(), request.query());
                let separator = if query.is_empty() || query.ends_with('&') {
                    ""
                } else {
                    "&"
                };
                request.set_target(format!(
                    "{path}?{query}{separator}{name}={}",
                    template.query_value(variables)
                ))?;
            }
            Filter::AddRequestHeader(name, template) if name != HOST => {
                request.headers.append(name, value(template)?);
            }
            Filter::AddRequestHeader(name, template) | Filter::SetRequestHeader(name, template) => {
                request.headers.insert(name, value(template)?);
                request.keeps_host |= name == HOST;
                request.decided.push(name.clone());
            }
            Filter::RemoveRequestHeader(name) => {
                request.headers.remove(name);
                request.decided.push(name.clone());
            }
            Filter::PreserveHostHeader => request.keeps_host = true,
            Filter::RequestSize(limit) => {
                if request.body.length().is_some_and(|length| length > *limit) {
                    return Err(Failure::too_large());
                }
                visit.exchange.upload.limit_size(*limit);
            }
            Filter::FallbackHeaders(names) => {
                if let Some(cause) = visit.cause {
                    cause.describe(names, &mut request.headers);
                }
            }
            // A value that cannot be sent is refused before the upstream acts on the request.
            Filter::AddResponseHeader(_, template)
            | Filter::AddResponseHeaderIfAbsent(_, template)
            | Filter::SetResponseHeader(_, template) => drop(value(template)?),
            _ => {}
        }
    }
    Ok(())
}

/// As in Spring, empty segments go too, and a trailing slash stays.
fn strip_prefix(path: &str, parts: usize) -> String {
    let mut stripped = String::with_capacity(path.len());
    for segment in path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .skip(parts)
    {
        stripped.extend(["/", segment]);
    }
    if stripped.is_empty() || path.ends_with('/') {
        stripped.push('/');
    }
    stripped
}

/// Runs `inner`, and then the edits on its answer.
pub(super) fn after<'a>(
    edits: &'a [Filter],
    visit: &'a Visit<'a>,
    inner: impl Future<Output = Answer> + 'a,
) -> Running<'a> {
    Box::pin(After {
        inner,
        edits,
        visit,
    })
}

pin_project! {
    /// An `async` block would hold `inner` twice.
    struct After<'a, F> {
        #[pin]
        inner: F,
        edits: &'a [Filter],
        visit: &'a Visit<'a>,
    }
}

impl<F: Future<Output = Answer>> Future for After<'_, F> {
    type Output = Answer;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Answer> {
        let this = self.project();
        let mut answer = ready!(this.inner.poll(cx));
        if let Err(failure) = &mut answer {
            this.visit
                .exchange
                .site
                .plan
                .failure_log
                .note(failure, this.visit.route);
        }
        reply(this.edits, &mut answer, this.visit);
        Poll::Ready(answer)
    }
}

/// The gateway's own errors get the headers too, since a browser needs those for CORS to read them.
fn reply(edits: &[Filter], answer: &mut Answer, visit: &Visit<'_>) {
    for edit in edits.iter().rev() {
        let headers = headers_of(answer);
        let value = |template: &ValueTemplate| template.header_value(&visit.variables);
        match edit {
            Filter::AddResponseHeaderIfAbsent(name, _) if headers.contains_key(name) => {}
            Filter::AddResponseHeader(name, template)
            | Filter::AddResponseHeaderIfAbsent(name, template) => {
                if let Some(value) = value(template) {
                    headers.append(name, value);
                }
            }
            Filter::SetResponseHeader(name, template) => {
                if let Some(value) = value(template) {
                    headers.insert(name, value);
                }
            }
            Filter::RemoveResponseHeader(name) => drop(headers.remove(name)),
            Filter::DedupeResponseHeader(names, strategy) => {
                names
                    .iter()
                    .for_each(|name| dedupe(headers, name, *strategy));
            }
            Filter::SetStatus(status) => {
                if let Ok(reply) = answer {
                    set_status(reply, *status);
                }
            }
            _ => {}
        }
    }
}

fn set_status(reply: &mut Reply, status: StatusCode) {
    let has_no_body = |status| matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
    if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
        return;
    }
    if has_no_body(reply.status()) != has_no_body(status) {
        reply.headers_mut().remove(CONTENT_LENGTH);
        *reply.body_mut() = Default::default();
    }
    *reply.status_mut() = status;
}

fn dedupe(headers: &mut HeaderMap, name: &HeaderName, strategy: DedupeStrategy) {
    let values = headers.get_all(name).iter();
    let mut kept: Vec<HeaderValue> = Vec::new();
    match strategy {
        DedupeStrategy::RetainFirst => kept.extend(values.take(1).cloned()),
        DedupeStrategy::RetainLast => kept.extend(values.rev().take(1).cloned()),
        _ => values.for_each(|value| {
            if !kept.contains(value) {
                kept.push(value.clone());
            }
        }),
    }
    headers.remove(name);
    for value in kept {
        headers.append(name, value);
    }
}
