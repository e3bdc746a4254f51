//! What is measured. Each case has the gateway and its peers in the same rounds.

use std::fs;

use bench_gateway::Result;
use bench_gateway::server::{LOAD_CORE, PROXY_CORE};

use crate::compare::{Length, compare};
use crate::configs::{self, Listener, MANY_ROUTES};
use crate::launcher::Launcher;
use crate::load::Client;
use crate::{latency, transfer};

pub struct Case {
    pub name: &'static str,
    pub title: &'static str,
    /// Besides nginx and taskset.
    pub programs: &'static [&'static str],
    /// Returns whether every target was met.
    pub run: fn(&Launcher, Length) -> Result<bool>,
}

pub const CASES: [Case; 8] = [
    Case {
        name: "plain",
        title: "HTTP/1.1, replies of 27 bytes",
        programs: &["wrk", "haproxy"],
        run: plain,
    },
    Case {
        name: "tls",
        title: "HTTP/1.1 over TLS 1.3",
        programs: &["wrk"],
        run: |launcher, length| encrypted(launcher, length, Listener::Tls, Client::Http1Tls),
    },
    Case {
        name: "http2",
        title: "HTTP/2 over TLS 1.3",
        programs: &["h2load"],
        run: |launcher, length| encrypted(launcher, length, Listener::Http2, Client::Http2Tls),
    },
    Case {
        name: "large",
        title: "HTTP/1.1, replies of 64 KB",
        programs: &["wrk"],
        run: large,
    },
    Case {
        name: "upstream",
        title: "HTTP/1.1, --upstream with its adaptive limit beside a plain route",
        programs: &["wrk"],
        run: adaptive,
    },
    Case {
        name: "latency",
        title: "HTTP/1.1, latency at half of full load",
        programs: &[],
        run: half_load,
    },
    Case {
        name: "token",
        title: "HTTP/1.1, with a bearer token that has been seen before",
        programs: &["wrk"],
        run: token,
    },
    Case {
        name: "traefik",
        title: "HTTP/1.1, beside Traefik with its breaker",
        programs: &["wrk", "traefik"],
        run: traefik,
    },
];

fn plain(launcher: &Launcher, length: Length) -> Result<bool> {
    let upstream = launcher.nginx("upstream", LOAD_CORE, configs::upstream)?;
    let nginx = |name, headers| {
        launcher.nginx(name, PROXY_CORE, |port| {
            configs::nginx(port, Listener::Plain, upstream.port, headers)
        })
    };
    let proxies = [
        launcher.gateway("breakerbox", upstream.port, 1, "")?,
        launcher.gateway("breakerbox, 1,000 routes", upstream.port, MANY_ROUTES, "")?,
        nginx("nginx", "")?,
        nginx("nginx, forwarding headers", configs::FORWARDING_HEADERS)?,
        launcher.haproxy(upstream.port)?,
    ];
    let [_, to_many, to_nginx, _, _] = compare(&proxies, Client::Http1, length)?;
    let under_load = proxies[0].peak_megabytes()?;

    let streaming = launcher.gateway("breakerbox, streaming", transfer::serve()?, 1, "")?;
    transfer::upload_and_download(streaming.port)?;
    let in_transfer = streaming.peak_megabytes()?;

    println!("\nratio of requests per CPU second");
    let to_one = 1.0 / to_many;
    let speed = [
        report(
            "breakerbox to nginx",
            to_nginx,
            "at least 1.0",
            to_nginx >= 1.0,
        ),
        report("1,000 routes to one", to_one, "at least 0.9", to_one >= 0.9),
    ];
    println!("\npeak resident memory, MB");
    let memory = [
        report("under that load", under_load, "under 30", under_load < 30.0),
        report(
            "1 GB up, then 1 GB down",
            in_transfer,
            "under 64",
            in_transfer < 64.0,
        ),
    ];
    Ok(speed.into_iter().chain(memory).all(|is_met| is_met))
}

fn encrypted(
    launcher: &Launcher,
    length: Length,
    listener: Listener,
    client: Client,
) -> Result<bool> {
    launcher.make_certificate()?;
    let upstream = launcher.nginx("upstream", LOAD_CORE, configs::upstream)?;
    let proxies = [
        launcher.gateway("breakerbox", upstream.port, 1, configs::BREAKERBOX_TLS)?,
        launcher.nginx("nginx", PROXY_CORE, |port| {
            configs::nginx(port, listener, upstream.port, "")
        })?,
    ];
    let [_, to_nginx] = compare(&proxies, client, length)?;
    Ok(report_ratio("breakerbox to nginx", to_nginx, 1.1))
}

fn large(launcher: &Launcher, length: Length) -> Result<bool> {
    fs::write(
        launcher.folder.join(configs::LARGE_FILE),
        vec![b'x'; 64 << 10],
    )?;
    let upstream = launcher.nginx("upstream", LOAD_CORE, configs::large_upstream)?;
    let proxies = [
        launcher.gateway("breakerbox", upstream.port, 1, "")?,
        launcher.nginx("nginx", PROXY_CORE, |port| {
            configs::nginx(port, Listener::Plain, upstream.port, configs::LARGE_BUFFERS)
        })?,
    ];
    let [_, to_nginx] = compare(&proxies, Client::Http1, length)?;
    Ok(report_ratio("breakerbox to nginx", to_nginx, 0.95))
}

fn adaptive(launcher: &Launcher, length: Length) -> Result<bool> {
    let upstream = launcher.nginx("upstream", LOAD_CORE, configs::upstream)?;
    let proxies = [
        launcher.adaptive_gateway(upstream.port)?,
        launcher.gateway("a plain route", upstream.port, 1, "")?,
    ];
    let [_, to_plain] = compare(&proxies, Client::Http1, length)?;
    Ok(report_ratio("--upstream to a plain route", to_plain, 0.97))
}

fn half_load(launcher: &Launcher, length: Length) -> Result<bool> {
    let upstream = launcher.nginx("upstream", LOAD_CORE, configs::upstream)?;
    let proxies = [
        launcher.gateway("breakerbox", upstream.port, 1, "")?,
        launcher.nginx("nginx", PROXY_CORE, |port| {
            configs::nginx(port, Listener::Plain, upstream.port, "")
        })?,
    ];
    latency::compare(&proxies, length).map(|()| true)
}

fn token(launcher: &Launcher, length: Length) -> Result<bool> {
    let header = format!("Authorization: Bearer {}", launcher.make_token()?);
    let upstream = launcher.nginx("upstream", LOAD_CORE, configs::upstream)?;
    let checks = "jwt: {public-key-location: issuer.pub, audiences: any}";
    let mut proxies = [
        launcher.gateway("checking the token", upstream.port, 1, checks)?,
        launcher.gateway("passing it on unchecked", upstream.port, 1, "")?,
        launcher.gateway("with no token sent", upstream.port, 1, "")?,
    ];
    (proxies[0].header, proxies[1].header) = (Some(header.clone()), Some(header));
    let [_, _, to_none] = compare(&proxies, Client::Http1, length)?;
    Ok(report_ratio("with a token to without", to_none, 0.85))
}

fn traefik(launcher: &Launcher, length: Length) -> Result<bool> {
    let upstream = launcher.nginx("upstream", LOAD_CORE, configs::upstream)?;
    let proxies = [
        launcher.gateway("breakerbox", upstream.port, 1, "")?,
        launcher.nginx("nginx", PROXY_CORE, |port| {
            configs::nginx(port, Listener::Plain, upstream.port, "")
        })?,
        launcher.traefik(upstream.port)?,
    ];
    compare(&proxies, Client::Http1, length).map(|_| true)
}

fn report_ratio(what: &str, ratio: f64, target: f64) -> bool {
    println!("\nratio of requests per CPU second");
    report(what, ratio, &format!("at least {target}"), ratio >= target)
}

fn report(what: &str, value: f64, target: &str, is_met: bool) -> bool {
    println!(
        "  {what:<34} {value:>8.2}   target {target}: {}",
        if is_met { "met" } else { "MISSED" }
    );
    is_met
}
