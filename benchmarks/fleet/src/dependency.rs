//! A service on loopback that fails for some nodes. A call is the node's number, and the answer 1 or 0.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread;

pub(crate) struct Dependency {
    pub(crate) address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    cut_off: AtomicUsize,
    failed: AtomicU64,
}

impl Dependency {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        let address = listener.local_addr().expect("it is bound");
        let shared = Arc::<Shared>::default();
        let served = Arc::clone(&shared);
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let shared = Arc::clone(&served);
                thread::spawn(move || serve(stream, &shared));
            }
        });
        Self { address, shared }
    }

    /// Fails the calls of the first so many nodes.
    pub(crate) fn cut_off(&self, nodes: usize) {
        self.shared.cut_off.store(nodes, SeqCst);
    }

    pub(crate) fn failed_calls(&self) -> u64 {
        self.shared.failed.load(SeqCst)
    }
}

fn serve(mut stream: TcpStream, shared: &Shared) -> std::io::Result<()> {
    let mut node = [0];
    loop {
        stream.read_exact(&mut node)?;
        let fails = usize::from(node[0]) < shared.cut_off.load(SeqCst);
        shared.failed.fetch_add(fails.into(), SeqCst);
        stream.write_all(&[(!fails).into()])?;
    }
}
