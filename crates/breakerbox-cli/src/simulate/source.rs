//! What a TRAFFIC argument names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::log::HEAD_BYTES;
use super::scenario::{self, GROUPS, Scenario};
use super::show_problems;
use super::text::{decoded, printable};
use crate::Failure;

pub(super) struct Source {
    pub(super) name: String,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Scenario(Scenario),
    Log {
        file: Box<dyn Read + Send>,
        bytes: Option<u64>,
    },
}

impl Source {
    /// Opens everything first, so that a mistake in the last argument does not wait for a long run.
    pub(super) fn open_all(arguments: &[String], rate: Option<f64>) -> Result<Vec<Self>, Failure> {
        let names = arguments
            .iter()
            .flat_map(|name| scenario::group(name).unwrap_or_else(|| vec![name]));
        names.map(|name| Self::open(name, rate)).collect()
    }

    fn open(name: &str, rate: Option<f64>) -> Result<Self, Failure> {
        let (path, shown) = (Path::new(name), printable(name));
        let ending = path
            .extension()
            .map(|ending| ending.to_string_lossy().to_lowercase());
        let kind = match (scenario::built_in(name, rate), ending.as_deref()) {
            (Some(scenario), _) => Kind::Scenario(scenario),
            (None, Some(ending @ ("yml" | "yaml" | "json" | "properties")))
                if ending != "json" || !is_json_log(path) =>
            {
                let (scenario, problems) = scenario::read(path, None, rate);
                show_problems(&problems, "the scenario")?;
                Kind::Scenario(scenario)
            }
            _ if name == "-" => Kind::Log {
                file: Box::new(io::stdin()),
                bytes: None,
            },
            (None, None) if !path.exists() && path.components().count() <= 1 => {
                let groups = GROUPS.map(|name| {
                    let members = scenario::group(name).unwrap_or_default();
                    format!("\n  {name}: {}", members.join(", "))
                });
                return Err(Failure::Usage(format!(
                    "\"{shown}\" is neither a file nor a built-in scenario; those are, by group:{}",
                    groups.concat()
                )));
            }
            (None, _) => {
                let file = File::open(path).map_err(|error| {
                    Failure::Input(format!("{shown}: cannot be read ({error})"))
                })?;
                let bytes = file
                    .metadata()
                    .ok()
                    .filter(|about| about.is_file())
                    .map(|about| about.len());
                Kind::Log {
                    file: Box::new(file),
                    bytes,
                }
            }
        };
        if let Kind::Scenario(scenario) = &kind {
            scenario
                .check_size()
                .map_err(|complaint| Failure::Input(format!("{shown}: {complaint}")))?;
        }
        Ok(Self {
            name: name.into(),
            kind,
        })
    }

    pub(super) fn has_workers(&self) -> bool {
        matches!(&self.kind, Kind::Scenario(scenario) if scenario.callers.is_some())
    }

    pub(super) fn is_log(&self) -> bool {
        matches!(self.kind, Kind::Log { .. })
    }
}

/// Servers' logs are often named `.json` too, but have no phases.
fn is_json_log(path: &Path) -> bool {
    let mut head = Vec::new();
    if path.is_file() {
        _ = File::open(path).and_then(|file| decoded(file).take(HEAD_BYTES).read_to_end(&mut head));
    }
    let head = String::from_utf8_lossy(&head);
    !head.contains("\"phases\"") && (head.contains("{\"") || head.contains("status\""))
}
