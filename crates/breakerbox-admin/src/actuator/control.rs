//! Overruling a breaker.

use breakerbox::{Mode, Registry};
use serde::Deserialize;

use crate::reading::BreakerReading;
use crate::reply::{self, AdminReply, ErrorReply};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StateUpdate {
    update_state: String,
    /// The breaker's name can be given here when a path cannot carry it, as with `..`.
    name: Option<String>,
}

pub(crate) fn update_state(
    registry: &Registry,
    name_in_path: Option<String>,
    update: StateUpdate,
) -> Result<AdminReply, ErrorReply> {
    let name = match (name_in_path, update.name) {
        (Some(in_path), Some(in_body)) if in_path != in_body => {
            return Err(ErrorReply::bad_request(format!(
                "the path names {in_path:?} and the body names {in_body:?}"
            )));
        }
        (in_path, in_body) => in_path.or(in_body).ok_or_else(|| {
            ErrorReply::bad_request(r#"name the breaker in the path, or as "name" in the body"#)
        })?,
    };
    let breaker = registry.find(&name);
    let breaker = breaker.ok_or_else(|| ErrorReply::unknown_breaker(&name))?;
    let wanted = update.update_state.trim().to_uppercase().replace('-', "_");
    match wanted.as_str() {
        "CLOSE" => breaker.reset(),
        "FORCE_OPEN" => breaker.set_mode(Mode::ForcedOpen),
        "DISABLE" => breaker.set_mode(Mode::Disabled),
        "METRICS_ONLY" => breaker.set_mode(Mode::MetricsOnly),
        _ => {
            return Err(ErrorReply::bad_request(format!(
                "updateState is {:?}, but must be CLOSE, FORCE_OPEN, DISABLE or METRICS_ONLY",
                update.update_state
            )));
        }
    }
    tracing::info!(target: "breakerbox_admin", breaker = name, update = %wanted, "overruled through the admin API");
    let state = BreakerReading::of(breaker).status().to_string();
    Ok(reply::json(&serde_json::json!({
        "circuitBreakerName": name,
        "currentState": state,
        "message": format!("{name} is now {state}"),
    })))
}
