//! The checks, and what has failed them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use tokio::task::JoinHandle;

use crate::Result;

/// How many faults are printed for each check.
const SHOWN: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Check {
    /// Every request gets a fitting answer or a close, in time
    Answers,
    /// No body that was cut or changed looks whole
    Bodies,
    /// Resident memory stays flat
    Memory,
    /// Descriptors stay flat, and are all given back
    Descriptors,
    /// Every circuit ends closed, with no call in flight
    Circuits,
    /// No circuit of a healthy upstream ever opens
    Blame,
    /// Good files are applied, and bad ones rejected
    Reloads,
    /// Only a valid token with the right scope passes, and its subject reaches the upstream
    Tokens,
    /// An allowed origin may read every reply, and another origin is refused
    Cors,
    /// Requests follow a name's addresses as they change
    Addresses,
    /// A broken endpoint is cut off and comes back, while the other endpoints are served
    Endpoints,
    /// An overload is shed, and the critical route is served throughout
    Overload,
    /// All that the load is meant to bring about has happened
    Coverage,
    /// Past each limit the refusal is quick, and the gateway still serves
    Limits,
}

#[derive(Clone, Default)]
pub struct Verdict(Arc<Mutex<BTreeMap<Check, usize>>>);

impl Verdict {
    pub fn fail(&self, check: Check, fault: impl Display) {
        let mut faults = self.0.lock().unwrap();
        let count = faults.entry(check).or_default();
        *count += 1;
        if *count <= SHOWN {
            println!("FAULT {check:?}: {fault}");
        }
    }

    pub fn require(&self, check: Check, holds: bool, fault: impl Display) {
        if !holds {
            self.fail(check, fault);
        }
    }

    /// An error of `task` fails `check`.
    pub fn spawn(
        &self,
        check: Check,
        task: impl Future<Output = Result<()>> + Send + 'static,
    ) -> JoinHandle<()> {
        let verdict = self.clone();
        tokio::spawn(async move {
            if let Err(error) = task.await {
                verdict.fail(check, error);
            }
        })
    }

    /// The failed checks, each with its number of faults.
    pub fn failures(&self) -> BTreeMap<Check, usize> {
        self.0.lock().unwrap().clone()
    }
}

/// Returns an error with the formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+).into());
        }
    };
}
pub(crate) use ensure;
