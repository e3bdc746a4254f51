//! Features of Spring Boot and its starters that breakerbox does not have.
//!
//! A file may have many keys for one feature, and gets one warning for them all.

use breakerbox_config::Severity::Warning;
use breakerbox_config::source::Node;

use super::unsupported::{has_value, is_on};
use crate::config::keys::GatewayKeys;

/// The conditions that turn a feature on, the conditions that suppress the warning, and the warning.
///
/// `KEY` holds if the key is set and not switched off, and `KEY=VALUE` if it has that value. `P.`
/// stands for the gateway's prefix, and `*` for each of [`EXPORTERS`].
type Topic = (
    &'static [&'static str],
    &'static [&'static str],
    &'static str,
);

const NO_REGISTRATION: &str = "the gateway neither registers there nor asks for addresses; \
    register it by other means, and set breakerbox.services or breakerbox.service-template";
const NO_DISCOVERY: &str = "spring.cloud.discovery.enabled=false";

#[rustfmt::skip]
const TOPICS: &[Topic] = &[
    // Operators.
    (
        &["management.endpoints.web.exposure.include", "management.endpoint.health.probes", "management.server.address"],
        &["breakerbox.admin.listen", "management.server.port"],
        "health, probes and metrics are on the admin port only; set breakerbox.admin.listen",
    ),
    (
        &["management.endpoints.web.base-path", "management.endpoints.web.path-mapping", "management.server.base-path"],
        &["management.endpoints.web.base-path=/actuator"],
        "the admin port's paths are fixed, and start with /actuator",
    ),
    (&["management.server.ssl"], &[], "the admin port has no TLS; keep it private, or put a proxy before it"),
    (
        &["management.endpoint.gateway", "management.endpoint.refresh", "management.endpoint.shutdown"],
        &[],
        "there is no such endpoint; changed files are reloaded, and SIGTERM drains",
    ),
    (&["management.endpoint.health.group"], &[], "there are no health groups; readiness fails only during a drain"),
    (
        &["management.metrics.tags", "management.metrics.distribution", "management.observations.key-values",
          "P.metrics.enabled", "P.metrics.prefix", "P.metrics.tags"],
        &[],
        "metrics have fixed labels and buckets, and only Resilience4j's keep their names; relabel them where they are scraped",
    ),
    (
        &["management.*.metrics.export", "management.metrics.export.*",
          "management.prometheus.metrics.export.pushgateway", "management.metrics.export.prometheus.pushgateway"],
        &["management.defaults.metrics.export.enabled=false"],
        "metrics are not pushed; scrape /metrics on the admin port",
    ),
    (
        &["management.tracing", "management.zipkin", "management.otlp.tracing", "management.opentelemetry.tracing",
          "spring.sleuth", "spring.zipkin", "opentracing", "otel"],
        &["management.tracing.enabled=false", "management.tracing.export.enabled=false", "spring.sleuth.enabled=false",
          "otel.sdk.disabled"],
        "these tracing keys are not read; to send spans, set the variable OTEL_EXPORTER_OTLP_ENDPOINT",
    ),
    (
        &["logging.file", "logging.path", "logging.config", "logging.logback", "logging.pattern", "logging.structured",
          "management.otlp.logging", "management.opentelemetry.logging"],
        &[],
        "the log goes to standard error; see --log-format and --log-level",
    ),
    (
        &["server.tomcat.accesslog.enabled", "server.jetty.accesslog.enabled", "server.undertow.accesslog.enabled"],
        &["breakerbox.access-log"],
        "there is no servlet container; set breakerbox.access-log",
    ),
    (&["server.shutdown=immediate"], &["breakerbox.limits.drain-timeout", "breakerbox.limits.drain-timeout=0"], "requests may finish at shutdown; set breakerbox.limits.drain-timeout to 0"),

    // Other servers.
    (&["eureka.client", "eureka.instance"], &[NO_DISCOVERY, "eureka.client.enabled=false"], NO_REGISTRATION),
    (
        &["spring.cloud.consul.discovery", "spring.cloud.consul.host"],
        &[NO_DISCOVERY, "spring.cloud.consul.enabled=false", "spring.cloud.consul.discovery.enabled=false"],
        NO_REGISTRATION,
    ),
    (
        &["spring.cloud.nacos.discovery", "spring.cloud.nacos.server-addr"],
        &[NO_DISCOVERY, "spring.cloud.nacos.discovery.enabled=false"],
        NO_REGISTRATION,
    ),
    (&["spring.cloud.zookeeper", "spring.cloud.polaris"], &[NO_DISCOVERY], NO_REGISTRATION),
    (&["spring.boot.admin.client"], &[], "the gateway does not register there; its admin port has a dashboard"),
    (
        &["spring.cloud.config", "spring.cloud.consul.config", "spring.cloud.nacos.config", "spring.cloud.vault",
          "spring.cloud.kubernetes.config", "spring.cloud.kubernetes.secrets", "spring.cloud.bus", "apollo.bootstrap"],
        &[],
        "settings come from files and variables only; save what is kept there to a file",
    ),

    // Clients.
    (&["spring.cloud.sentinel", "bucket4j"], &[], "this library's limits do not apply; use RequestRateLimiter, Bulkhead and CircuitBreaker"),
    (
        &["spring.codec.max-in-memory-size", "spring.http.codecs.max-in-memory-size", "spring.webflux.multipart"],
        &[],
        "bodies stream at any size; limit them with the filter RequestSize",
    ),
    (
        &["server.connection-timeout", "server.tomcat.connection-timeout", "server.tomcat.keep-alive-timeout",
          "server.tomcat.max-keep-alive-requests", "server.jetty.connection-idle-timeout", "server.undertow.no-request-timeout",
          "server.netty.max-keep-alive-requests", "server.netty.max-initial-line-length"],
        &[],
        "clients' connections follow breakerbox.limits alone",
    ),
    (
        &["server.forward-headers-strategy", "server.use-forward-headers", "server.tomcat.remoteip"],
        &["breakerbox.trusted-proxies", "P.trusted-proxies"],
        "forwarding headers are removed unless their sender is trusted; set breakerbox.trusted-proxies",
    ),
    (
        &["server.error", "spring.web.error", "spring.webflux.problemdetails", "spring.mvc.problemdetails"],
        &[],
        "the gateway's own errors have one JSON form; give a CircuitBreaker a fallback for another",
    ),
    (&["server.compression.enabled"], &[], "bodies pass through unchanged; compress upstream"),
    (&["server.server-header"], &[], "no Server header is added; use the filter SetResponseHeader"),
    (&["spring.session", "server.reactive.session", "server.servlet.session"], &["spring.session.store-type=none"], "the gateway keeps no sessions"),
    (
        &["spring.web.resources", "spring.resources", "spring.webflux.static-path-pattern", "spring.mvc.static-path-pattern",
          "springdoc.swagger-ui", "springdoc.api-docs", "knife4j"],
        &[],
        "the gateway serves no files or API pages; route to a service that does",
    ),
    (&["spring.webflux.hiddenmethod.filter", "spring.mvc.hiddenmethod.filter"], &[], "forms are not parsed, so a request keeps its method"),
    (&["spring.mvc.servlet.path"], &["spring.mvc.servlet.path=/"], "routes match the whole path; put this into their Path predicates"),

    // Upstreams.
    (
        &["spring.cloud.loadbalancer.configurations", "spring.cloud.loadbalancer.sticky-session", "spring.cloud.loadbalancer.hint",
          "spring.cloud.loadbalancer.zone", "spring.cloud.loadbalancer.subset"],
        &["spring.cloud.loadbalancer.configurations=health-check", "spring.cloud.loadbalancer.configurations=default"],
        "a request goes to the least busy instance, with no regard to sessions, zones, hints or weights",
    ),
    (&["P.httpclient.pool.max-connections"], &[], "connections to an upstream are not limited; use the filter Bulkhead"),
    (&["P.httpclient.pool.max-life-time"], &[], "a connection is kept for as long as it is used"),
    (&["spring.http.client.redirects=follow", "spring.http.clients.redirects=follow"], &[], "an upstream's redirect goes to the client"),
    (&["spring.http.client.ssl", "spring.http.clients.ssl"], &[], "bundles are not read; list PEM files under breakerbox.upstream.ca-certificates"),
];

/// The monitoring systems that Spring Boot pushes metrics to.
#[rustfmt::skip]
const EXPORTERS: &[&str] = &[
    "appoptics", "atlas", "cloudwatch", "datadog", "dynatrace", "elastic", "ganglia", "graphite", "humio",
    "influx", "kairos", "newrelic", "otlp", "signalfx", "stackdriver", "statsd", "wavefront",
];

pub(super) fn report(keys: &GatewayKeys<'_>) {
    let meeting = |conditions: &'static [&'static str]| {
        conditions.iter().flat_map(|condition| {
            let (key, value) = condition.split_once('=').unzip();
            let nodes = nodes(keys, key.unwrap_or(condition)).into_iter();
            nodes.filter(move |node| {
                value.map_or_else(|| is_on(node), |value| has_value(node, value))
            })
        })
    };
    for (conditions, unless, instead) in TOPICS {
        if meeting(unless).next().is_none()
            && let Some(node) = meeting(conditions).find(|it| keys.without_ignored(it).is_set())
        {
            keys.unsupported(&node, Warning, instead);
        }
    }

    // -1 turns Spring's endpoints off.
    let port = keys.root.get("management.server.port");
    let admin = keys.own.get("admin.listen").peek().unwrap_or_default();
    if !has_value(&port, "-1")
        && !has_value(&port, admin.rsplit(':').next().unwrap_or_default().trim())
    {
        let instead = "nothing listens there; give breakerbox.admin.listen this port, for health, probes and metrics";
        keys.unsupported(&port, Warning, instead);
    }
}

fn nodes<'a>(keys: &GatewayKeys<'a>, key: &'static str) -> Vec<Node<'a>> {
    if let Some(key) = key.strip_prefix("P.") {
        return vec![keys.spring(key)];
    }
    let Some((before, after)) = key.split_once(".*") else {
        return vec![keys.root.get(key)];
    };
    let parent = keys.root.get(before);
    let exporters = EXPORTERS.iter().map(|name| parent.get(name));
    match after.strip_prefix('.') {
        Some(after) => exporters.map(|exporter| exporter.get(after)).collect(),
        None => exporters.collect(),
    }
}
