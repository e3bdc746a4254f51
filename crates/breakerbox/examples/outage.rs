//! Guards real TCP calls to a loopback server, which is stopped and then started again.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use breakerbox::{Breaker, Error, Settings, State, Window};

const PAUSE: Duration = Duration::from_millis(150);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let settings = Settings::default()
        .with_window(Window::count(6))
        .with_cooldown(Duration::from_millis(700))
        .with_half_open_max(2);
    let breaker = Breaker::builder()
        .name("greeter")
        .settings(settings)
        .on_state_change(|t| println!("  >>> {} -> {} ({})", t.from, t.to, t.reason))
        .build()?;

    let server = Server::start((Ipv4Addr::LOCALHOST, 0).into())?;
    let address = server.address;
    println!("The server is up on {address}.");
    make_calls(&breaker, address, 4);

    server.stop()?;
    println!("The server is down.");
    make_calls(&breaker, address, 10);

    let server = Server::start(address)?;
    println!("The server is up again.");
    make_calls(&breaker, address, 7);
    server.stop()?;

    match breaker.state() {
        State::Closed => Ok(()),
        state => Err(format!("the circuit ended {state}").into()),
    }
}

fn make_calls(breaker: &Breaker, address: SocketAddr, calls: u32) {
    for _ in 0..calls {
        let began = Instant::now();
        let result = breaker.call(|| fetch_greeting(address));
        let took = began.elapsed();
        match result {
            Ok(greeting) => println!("  ok        {took:>9.1?}  {greeting}"),
            Err(Error::Rejected(rejected)) => println!("  rejected  {took:>9.1?}  {rejected}"),
            Err(error) => println!("  failed    {took:>9.1?}  {error}"),
        }
        thread::sleep(PAUSE);
    }
}

fn fetch_greeting(address: SocketAddr) -> io::Result<String> {
    let mut stream = TcpStream::connect_timeout(&address, Duration::from_secs(1))?;
    stream.set_read_timeout(Some(Duration::from_secs(1)))?;
    let mut greeting = String::new();
    stream.read_to_string(&mut greeting)?;
    Ok(greeting)
}

struct Server {
    address: SocketAddr,
    stopping: Arc<AtomicBool>,
    thread: JoinHandle<io::Result<()>>,
}

impl Server {
    fn start(address: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let address = listener.local_addr()?;
        let stopping = Arc::new(AtomicBool::new(false));
        let told_to_stop = Arc::clone(&stopping);
        let thread = thread::spawn(move || {
            let wanted = |_: &_| !told_to_stop.load(Ordering::SeqCst);
            listener
                .incoming()
                .take_while(wanted)
                .try_for_each(|stream| stream?.write_all(b"hello"))
        });
        Ok(Self {
            address,
            stopping,
            thread,
        })
    }

    fn stop(self) -> io::Result<()> {
        self.stopping.store(true, Ordering::SeqCst);
        // The thread is blocked in `accept`, and only a connection wakes it.
        TcpStream::connect(self.address)?;
        self.thread.join().expect("the server does not panic")
    }
}
