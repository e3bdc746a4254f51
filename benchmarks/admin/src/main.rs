//! What watching costs: the time of a scrape, and what stalled viewers do to calls and memory.
//! Linux only, because it reads its memory from /proc. `docs/design/benchmarks.md` has the results.

use std::error::Error;
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use breakerbox::{Breaker, Registry};
use breakerbox_admin::Admin;
use breakerbox_test_servers::kilobytes;
use tokio::runtime::Runtime;

const BREAKERS: usize = 10_000;
const FETCHES: usize = 21;
const STALLED_VIEWERS: usize = 100;
const STALLED_SCRAPERS_A_STEP: usize = 50;
/// Longer than the stream's rolling window, which has to fill before memory can be level.
const SETTLING: Duration = Duration::from_secs(12);
const STALL_STEP: Duration = Duration::from_secs(6);

fn main() -> Result<(), Box<dyn Error>> {
    let runtime = Runtime::new()?;
    let (_, untimed) = serve(&runtime, false)?;
    let (registry, timed) = serve(&runtime, true)?;

    println!("{BREAKERS} breakers; from connecting to the last byte, {FETCHES} times");
    time_fetches("/metrics, untimed", untimed, "/metrics")?;
    for path in [
        "/metrics",
        "/actuator/circuitbreakers",
        "/status",
        "/status?cards=48",
    ] {
        time_fetches(&format!("{path}, timed"), timed, path)?;
    }

    let breaker = registry.get(&name(0));
    println!(
        "\nno viewer: {:.0} ns a call",
        call_for(&breaker, Duration::from_secs(3))
    );
    let viewers = (0..STALLED_VIEWERS).map(|_| request(timed, "/hystrix.stream"));
    let _viewers = viewers.collect::<io::Result<Vec<_>>>()?;
    let start = Instant::now();
    for length in [SETTLING, STALL_STEP, STALL_STEP, STALL_STEP] {
        let nanos = call_for(&breaker, length);
        println!(
            "{STALLED_VIEWERS} viewers stalled for {} s: {nanos:.0} ns a call, {} resident",
            start.elapsed().as_secs(),
            resident_memory()?
        );
    }
    let mut scrapers = Vec::new();
    for _ in 0..5 {
        for _ in 0..STALLED_SCRAPERS_A_STEP {
            let mut scraper = request(timed, "/metrics")?;
            scraper.read_exact(&mut [0])?;
            scrapers.push(scraper);
        }
        println!(
            "and {} stalled scrapers: {} resident",
            scrapers.len(),
            resident_memory()?
        );
    }
    Ok(())
}

fn name(index: usize) -> String {
    format!("host-{index:05}.example.com")
}

fn serve(runtime: &Runtime, timed: bool) -> Result<(Registry, SocketAddr), Box<dyn Error>> {
    let registry = Registry::builder().timed(timed).build()?;
    for index in 0..BREAKERS {
        let breaker = registry.get(&name(index));
        for call in 0..30 + index % 7 {
            let _ = breaker.call(|| if call % 9 == 8 { Err(()) } else { Ok(()) });
        }
    }
    let admin = Admin::builder(registry.clone()).build()?;
    let server = runtime.block_on(admin.bind(([127, 0, 0, 1], 0).into()))?;
    let address = server.local_addr();
    runtime.spawn(server.serve());
    Ok((registry, address))
}

fn request(address: SocketAddr, path: &str) -> io::Result<TcpStream> {
    let mut socket = TcpStream::connect(address)?;
    let head = format!("GET {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n");
    socket.write_all(head.as_bytes())?;
    Ok(socket)
}

fn time_fetches(label: &str, address: SocketAddr, path: &str) -> io::Result<()> {
    let (mut times, mut reply) = (Vec::new(), Vec::new());
    for _ in 0..FETCHES {
        reply.clear();
        let start = Instant::now();
        request(address, path)?.read_to_end(&mut reply)?;
        times.push(start.elapsed());
        assert!(reply.starts_with(b"HTTP/1.1 200"));
    }
    times.sort_unstable();
    let (median, slowest) = (times[FETCHES / 2], times[FETCHES - 1]);
    let megabytes = reply.len() as f64 / 1e6;
    println!("{label:34} median {median:>7.1?}  slowest {slowest:>7.1?}  {megabytes:.1} MB");
    Ok(())
}

/// The mean nanoseconds of a call.
fn call_for(breaker: &Breaker, length: Duration) -> f64 {
    const BATCH: u32 = 10_000;
    let (start, mut calls) = (Instant::now(), 0.0);
    while start.elapsed() < length {
        for _ in 0..BATCH {
            black_box(breaker.call(|| Ok::<_, ()>(()))).expect("the circuit is closed");
        }
        calls += f64::from(BATCH);
    }
    start.elapsed().as_nanos() as f64 / calls
}

fn resident_memory() -> io::Result<String> {
    let resident = kilobytes(std::process::id(), "VmRSS").ok_or(io::ErrorKind::NotFound)?;
    Ok(format!("{resident} kB"))
}
