//! Opens the scenario or log that a TRAFFIC argument names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::log::HEAD_BYTES;
use super::scenario::{self, GROUPS, Scenario};
use crate::output::{CommandError, show_problems};
use crate::text::{decoded, printable};

pub(super) struct Input {
    pub(super) name: String,
    pub(super) content: TrafficSource,
}

pub(super) enum TrafficSource {
    Scenario(Scenario),
    Log {
        file: Box<dyn Read + Send>,
        bytes: Option<u64>,
    },
}

impl Input {
    pub(super) fn open(name: &str, rate: Option<f64>) -> Result<Self, CommandError> {
        let (path, shown) = (Path::new(name), printable(name));
        let ending = path
            .extension()
            .map(|ending| ending.to_string_lossy().to_lowercase());
        let content = match (scenario::built_in(name, rate), ending.as_deref()) {
            (Some(scenario), _) => TrafficSource::Scenario(scenario),
            (None, Some(ending @ ("yml" | "yaml" | "json" | "properties")))
                if ending != "json" || !is_json_log(path) =>
            {
                let (scenario, problems) = scenario::read(path, None, rate);
                show_problems(&problems, "the scenario")?;
                TrafficSource::Scenario(scenario)
            }
            _ if name == "-" => TrafficSource::Log {
                file: Box::new(io::stdin()),
                bytes: None,
            },
            (None, None) if !path.exists() && path.components().count() <= 1 => {
                let groups = GROUPS.map(|(name, _)| {
                    let members = scenario::group(name).unwrap_or_default();
                    format!("\n  {name}: {}", members.join(", "))
                });
                return Err(CommandError::Usage(format!(
                    "\"{shown}\" is neither a file nor a built-in scenario; those are, by group:{}",
                    groups.concat()
                )));
            }
            (None, _) => {
                let file = File::open(path).map_err(|error| {
                    CommandError::Input(format!("{shown}: cannot be read ({error})"))
                })?;
                let metadata = file.metadata().ok().filter(|it| it.is_file());
                let bytes = metadata.map(|it| it.len());
                TrafficSource::Log {
                    file: Box::new(file),
                    bytes,
                }
            }
        };
        if let TrafficSource::Scenario(scenario) = &content {
            scenario
                .check_size()
                .map_err(|complaint| CommandError::Input(format!("{shown}: {complaint}")))?;
        }
        Ok(Self {
            name: name.into(),
            content,
        })
    }

    pub(super) fn has_workers(&self) -> bool {
        matches!(&self.content, TrafficSource::Scenario(scenario) if scenario.callers.is_some())
    }

    pub(super) fn is_log(&self) -> bool {
        matches!(self.content, TrafficSource::Log { .. })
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
