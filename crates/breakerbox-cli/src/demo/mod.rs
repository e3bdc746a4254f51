//! `breakerbox demo`: the real gateway between some load and upstreams that fail, all on loopback.

mod journal;
mod load;
mod shop;
mod surge;
mod upstream;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use breakerbox_admin::internals::add_switch;
use breakerbox_gateway::Gateway;
use fastrand::Rng;
use jiff::SignedDuration;

use crate::output::{CommandError, print};
use journal::Journal;
use shop::{SCARCE, SCRIPTED, SERVICES};
use upstream::ShopServer;

const SEED: u64 = 7;

#[derive(clap::Args)]
pub(crate) struct DemoArgs {
    /// Stop after this long, such as 30s or 5m; a bare number is seconds [default: until Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,

    /// The dashboard's port on 127.0.0.1. If it is taken, a free one is used
    #[arg(long, default_value_t = 9090)]
    port: u16,
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = match (text.trim().parse(), text.trim().parse::<SignedDuration>()) {
        (Ok(seconds), _) => Duration::try_from_secs_f64(seconds).ok(),
        (_, spelled) => spelled.ok().and_then(|time| time.try_into().ok()),
    };
    duration.ok_or_else(|| "write a length of time, such as 30s, 5m or 1h".into())
}

pub(crate) fn run(args: &DemoArgs) -> Result<(), CommandError> {
    let cannot_start = |error| CommandError::Input(format!("cannot start the demo: {error}"));
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime
        .worker_threads(1)
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let _context = runtime.enter();
    let mut random = Rng::with_seed(SEED);
    let (journal, lines) = Journal::new();

    let mut upstreams = Vec::new();
    for service in &SERVICES {
        let upstream = ShopServer::start(service, random.fork(), journal.clone());
        upstreams.push(runtime.block_on(upstream).map_err(cannot_start)?);
    }
    let gateway = start_gateway(args.port, &upstreams)?;
    let surge = surge::start(gateway.address(), journal.clone());
    gateway
        .registry()
        .subscribe(move |transition| journal.note_transition(transition));
    let admin = gateway.admin().expect("the demo has an admin port");
    for upstream in upstreams {
        add_switch(admin, upstream.switch.clone());
        load::start(gateway.address(), upstream.service, &mut random);
        if upstream.service.name == SCRIPTED {
            runtime.spawn(upstream::follow_script(upstream.switch.clone()));
        }
    }
    add_switch(admin, surge);

    print(&welcome(&gateway, args.port))?;
    follow(&lines, args.duration.unwrap_or(Duration::MAX));
    print(&journal::summary(gateway.registry()))
}

fn start_gateway(port: u16, upstreams: &[Arc<ShopServer>]) -> Result<Gateway, CommandError> {
    let addresses = Vec::from_iter(upstreams.iter().map(|it| (it.service.name, it.address)));
    let start = |port| Gateway::start(&shop::config(port, &addresses));
    start(port)
        .or_else(|_| start(0))
        .map_err(|error| CommandError::Input(error.to_string()))
}

fn welcome(gateway: &Gateway, wanted_port: u16) -> String {
    let dashboard = gateway.admin_address().expect("the demo has an admin port");
    let remark = match [0, dashboard.port()].contains(&wanted_port) {
        true => String::new(),
        false => format!("  (port {wanted_port} is not free)"),
    };
    format!(
        "Dashboard  http://{dashboard}/{remark}\n\
         Gateway    http://{}/{SCRIPTED}\n\n\
         {} services are under load. \"{SCRIPTED}\" breaks and recovers by itself,\n\
         and the dashboard has buttons to break each one, and to overload \"{SCARCE}\". Ctrl-C stops.\n\n",
        gateway.address(),
        SERVICES.len(),
    )
}

/// Prints lines until the time is up, or nobody reads them.
fn follow(lines: &Receiver<String>, duration: Duration) {
    let started = Instant::now();
    while let Some(left) = duration.checked_sub(started.elapsed())
        && let Ok(line) = lines.recv_timeout(left)
        && io::stdout().write_all(line.as_bytes()).is_ok()
    {}
}
