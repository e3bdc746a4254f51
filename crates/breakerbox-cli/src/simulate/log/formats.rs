//! The logs of known servers. To teach the simulator another server, add a row.

use super::columns::ColumnRole::{self, *};
use super::number::TimeUnit;
use Meaning::*;

pub(super) struct LogFormat {
    pub(super) name: &'static str,
    /// The parts of a regular expression whose groups name the fields, or no parts for JSON. After the
    /// empty group `more` come further fields, such as `key=value`.
    pub(super) pattern: &'static [&'static str],
    /// Keys that a line must have to be in this format.
    pub(super) marks: &'static str,
    /// For each role, keys to try before the role's usual names.
    pub(super) keys: &'static [(ColumnRole, &'static str)],
    /// Keys that only some lines have.
    pub(super) sometimes: &'static str,
    /// The unit of durations whose key names none.
    pub(super) unit: Option<TimeUnit>,
    /// Whether the time is when the line was written, unless its key is named as a start.
    pub(super) logs_ends: bool,
    /// Rules for lines whose status does not tell what the upstream did. The first matching rule applies.
    pub(super) cases: &'static [Case],
}

/// Each role's value must be among the listed values. A `*` stands for any start or end.
type Case = (&'static [(ColumnRole, &'static str)], Meaning);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    NoRequest,
    /// The server answered by itself, and would have done so with any breaker.
    NotSent,
    /// The server's own breaker kept the request from the upstream.
    CircuitOpen,
    /// The server's limit on calls in flight kept the request from the upstream.
    OverLimit,
    ClientLeft,
    Unreachable,
    Failed,
}

#[rustfmt::skip]
pub(super) const CSV: LogFormat = LogFormat {
    name: "CSV", pattern: &[], marks: "", keys: &[], sometimes: "", unit: None, logs_ends: false, cases: &[],
};
const JSON: LogFormat = LogFormat {
    name: "JSON Lines",
    logs_ends: true,
    ..CSV
};

/// The common format, up to the size. Each byte that a pattern covers makes reading slower. The pattern must never
/// have to look ahead to choose a branch, or the regex library cannot use its fast one-pass engine.
const COMMON: &str = r#"(?:(?<client>[^\s\[]\S*) \S+ \S+ )?\[(?<timestamp>[^\[\]]+)\] "(?<request>[^"\\]*(?:\\.[^"\\]*)*)"\s+(?<status>\S+)\s+\S+"#;
const MORE: &str = "(?<more>)";
const ENVOY_START: &str = r#"\[(?<start_time>[^\[\]]+)\] "(?<request>.*?)" (?<response_code>\d+) (?<response_flags>\S+) "#;
const ENVOY_END: &str = r#"\d+ \d+ (?<duration>\d+|-) (?<upstream_service_time>\d+|-) "(?<x_forwarded_for>[^"]*)" ".*" "(?<upstream_host>[^"]*)""#;

#[rustfmt::skip]
const GATEWAY: LogFormat = LogFormat {
    name: "the gateway's log",
    marks: "target complete duration_ms",
    keys: &[(Status, "upstream"), (SentStatus, "status"), (Flags, "reason"), (Head, "headers_ms"),
            (Attempts, "attempts")],
    sometimes: "route instance reason attempts",
    cases: &[
        (&[(Flags, "unreachable no_instance")], Unreachable),
        (&[(Status, "none"), (Flags, "breaker endpoint_breaker")], CircuitOpen),
        (&[(Status, "none"), (Flags, "adaptive_limit bulkhead")], OverLimit),
        // Release 0.2.0 logged no reason.
        (&[(Status, "none"), (Flags, ""), (SentStatus, "503")], CircuitOpen),
        (&[(Status, "none")], NotSent),
        (&[(SentStatus, "499")], ClientLeft),
        (&[(Status, "failed")], Failed),
        // A gRPC call fails under the status 200.
        (&[(Status, "200"), (Flags, "error_status")], Failed),
    ],
    ..JSON
};
#[rustfmt::skip]
const ENVOY: LogFormat = LogFormat {
    name: "Envoy's log",
    keys: &[(Time, "start_time"), (Flags, "response_flags"), (Head, "upstream_service_time"),
            (Client, "downstream_remote_address x_forwarded_for"), (Service, "upstream_cluster")],
    unit: Some(TimeUnit::Ms),
    cases: &[
        (&[(Path, "-*")], NoRequest),
        (&[(Flags, "UO")], OverLimit),
        (&[(Flags, "NR RL RLSE UAEX")], NotSent),
        (&[(Flags, "UH UF* *UF")], Unreachable),
        (&[(Status, "0")], ClientLeft),
    ],
    ..CSV
};
#[rustfmt::skip]
const TRAEFIK: LogFormat = LogFormat {
    name: "Traefik's log",
    marks: "DownstreamStatus",
    keys: &[(Time, "StartUTC StartLocal"), (Status, "DownstreamStatus OriginStatus"),
            (Latency, "Duration OriginDuration"),
            (Path, "RequestPath"), (Method, "RequestMethod"), (Client, "ClientHost"), (Route, "RouterName"),
            (Service, "ServiceName"), (Instance, "ServiceAddr"), (Flags, "OriginStatus")],
    sometimes: "RouterName ServiceName ServiceAddr",
    unit: Some(TimeUnit::Ns),
    cases: &[(&[(Flags, "0"), (Status, "503")], CircuitOpen), (&[(Flags, "0")], NotSent)],
    ..JSON
};
const NGINX: LogFormat = LogFormat {
    name: "nginx's log",
    keys: &[(Time, "msec time_iso8601"), (Latency, "request_time")],
    unit: Some(TimeUnit::S),
    ..JSON
};

/// A request is read by the first format that matches it.
#[rustfmt::skip]
pub(super) const FORMATS: &[LogFormat] = &[
    GATEWAY,
    LogFormat {
        name: "Caddy's log",
        marks: "logger request.uri",
        keys: &[(Client, "request.client_ip request.remote_ip"), (Method, "request.method"), (Flags, "size")],
        sometimes: "size",
        unit: Some(TimeUnit::S),
        // Caddy logs a request twice if it met an error, once without a size.
        cases: &[(&[(Flags, "")], NoRequest), (&[(Status, "0")], ClientLeft)],
        ..JSON
    },
    TRAEFIK,
    LogFormat { marks: "OriginDuration", ..TRAEFIK },
    LogFormat {
        name: "Kong's log",
        marks: "started_at latencies.request",
        keys: &[(Time, "started_at"), (Status, "response.status"), (Latency, "latencies.request"),
                (Path, "request.uri"), (Method, "request.method"), (Route, "route.name"), (Flags, "latencies.proxy")],
        sometimes: "route.name",
        unit: Some(TimeUnit::Ms),
        cases: &[(&[(Flags, "-1"), (Status, "401 403 404 429")], NotSent)],
        ..JSON
    },
    LogFormat { marks: "response_flags", ..ENVOY },
    LogFormat { marks: "start_time response_code", ..ENVOY },
    LogFormat { marks: "request_time", ..NGINX },
    LogFormat { marks: "upstream_response_time", ..NGINX },
    LogFormat { marks: "time_local", ..NGINX },
    LogFormat { marks: "time_iso8601", ..NGINX },
    JSON,
    LogFormat { pattern: &[r"(?<timestamp>\d{4}-\d\d-\d\dT[\d:.]+Z) +INFO breakerbox_gateway::access: request", MORE], marks: "", ..GATEWAY },
    LogFormat {
        name: "Istio's log",
        pattern: &[ENVOY_START, r#"[^"]*(?:"[^"]*" )+"#, ENVOY_END,
                   r" (?<upstream_cluster>\S+) \S+ \S+ (?<downstream_remote_address>\S+) \S+ (?<route>\S+)"],
        ..ENVOY
    },
    LogFormat { pattern: &[ENVOY_START, ENVOY_END], ..ENVOY },
    LogFormat {
        name: "HAProxy's log",
        pattern: &[r"(?<client>\S+):\d+ \[(?<timestamp>[^\]]+)\] \S+ (?<backend>[^ /]+)/(?:<\w+>|(?<server>\S+)) ",
                   r"(?:-?\d+/){3}(?:-1|(?<Tr>\d+))/\+?(?<Ta>\d+) (?<status>-?\d+) \S+ \S+ \S+ (?<state>\S\S)",
                   r#"[^"]*"(?<request>[^"]*)"#],
        keys: &[(Latency, "Ta"), (Head, "Tr"), (Route, "backend"), (Instance, "server"), (Flags, "state")],
        unit: Some(TimeUnit::Ms),
        cases: &[
            (&[(Flags, "*R *T")], NotSent),
            (&[(Flags, "CQ CC CH")], ClientLeft),
            (&[(Flags, "SC sC")], Unreachable),
            (&[(Flags, "C*"), (Status, "-1")], ClientLeft),
            (&[(Status, "-1")], Failed),
        ],
        ..CSV
    },
    LogFormat {
        name: "Traefik's log",
        pattern: &[COMMON, r#" ".*" \d+ "(?<route>[^"]*)" "(?<instance>[^"]*)" (?<duration>\d+ms)$"#],
        keys: &[(Flags, "instance")],
        cases: &[(&[(Flags, "-"), (Status, "503")], CircuitOpen), (&[(Flags, "-")], NotSent)],
        ..CSV
    },
    LogFormat { pattern: &[COMMON, MORE], marks: "request_time", ..NGINX },
    LogFormat { pattern: &[COMMON, MORE], marks: "upstream_response_time", ..NGINX },
    LogFormat { name: "the common format", pattern: &[COMMON, MORE], ..CSV },
];

impl LogFormat {
    /// Whether a web server wrote the log, so that any three digits may be a status.
    pub(super) fn is_server_log(&self) -> bool {
        ![CSV.name, JSON.name].contains(&self.name)
    }
}
