//! The gateway beside nginx, HAProxy and Traefik: requests per CPU second, latency, and resident memory.
//!
//! ```text
//! cargo run --release --manifest-path benchmarks/Cargo.toml -p bench-gateway -- [CASE]... [--quick] [BREAKERBOX]
//! ```
//!
//! The cases are `plain`, `tls`, `http2`, `large`, `upstream`, `latency`, `token` and `traefik`; by default, all.
//! `--quick` runs fewer and shorter rounds, for tuning. Without the path of a `breakerbox` binary it builds one.
//!
//! It needs Linux and two cores, and says which programs it misses on the path. It exits with 1 if a
//! target is missed.

mod cases;
mod compare;
mod configs;
mod latency;
mod launcher;
mod load;
mod transfer;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bench_gateway::{Result, build};

use cases::{CASES, Case};
use compare::Length;
use launcher::Launcher;

fn main() -> ExitCode {
    let folder = std::env::temp_dir().join(format!("bench-gateway-{}", std::process::id()));
    let outcome = run(&folder);
    _ = std::fs::remove_dir_all(&folder);
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

/// Whether every target was met.
fn run(folder: &Path) -> Result<bool> {
    let (mut cases, mut length, mut binary) = (Vec::new(), Length::FULL, None);
    for argument in std::env::args_os().skip(1) {
        if let Some(case) = CASES.iter().find(|case| argument == case.name) {
            cases.push(case);
        } else if argument == "--quick" {
            length = Length::QUICK;
        } else if Path::new(&argument).is_file() {
            binary = Some(PathBuf::from(argument));
        } else {
            let names = CASES.map(|case| case.name).join(", ");
            return Err(format!(
                "{argument:?} is not a case ({names}), --quick, or a binary's path"
            )
            .into());
        }
    }
    if cases.is_empty() {
        cases.extend(&CASES);
    }
    require_programs(&cases)?;

    std::fs::create_dir_all(folder)?;
    let launcher = Launcher {
        folder: folder.to_owned(),
        breakerbox: binary.map_or_else(build, Ok)?,
    };
    let mut are_met = true;
    for case in cases {
        println!("\n{}: {}", case.name, case.title);
        are_met &= (case.run)(&launcher, length)?;
    }
    Ok(are_met)
}

fn require_programs(cases: &[&Case]) -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut missing = BTreeSet::from(["nginx", "taskset"]);
    missing.extend(cases.iter().flat_map(|case| case.programs));
    missing.retain(|program| {
        !std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
    });
    if missing.is_empty() {
        Ok(())
    } else {
        Err(format!("not on the path: {}", Vec::from_iter(missing).join(", ")).into())
    }
}
