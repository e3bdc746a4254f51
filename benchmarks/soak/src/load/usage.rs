//! Whether memory and descriptors stay flat, in the two gateways together.

use std::time::Duration;

use super::Stage;
use crate::Result;
use crate::verdict::Check;

const PERIOD: Duration = Duration::from_millis(250);

/// Samples for `duration`. The first quarter is for warming up; the last may pass the second by a
/// tenth, and by a little more for noise.
pub async fn watch(stage: &Stage, duration: Duration) -> Result<()> {
    let (mut megabytes, mut descriptors) = (Vec::new(), Vec::new());
    let gateways = [&stage.gateway, &stage.scene.fleet.peer];
    while stage.began.elapsed() < duration {
        tokio::time::sleep(PERIOD).await;
        let resident = gateways.iter().map(|it| it.server.resident_megabytes());
        megabytes.push(resident.sum::<Result<f64>>()?);
        let open = gateways.iter().map(|it| it.descriptors());
        descriptors.push(open.sum::<Result<usize>>()? as f64);
    }
    for (check, what, samples, noise) in [
        (Check::Memory, "resident MB", megabytes, 2.0),
        (Check::Descriptors, "descriptors", descriptors, 20.0),
    ] {
        let medians = quarterly_medians(&samples);
        let most = samples.iter().copied().fold(0.0, f64::max);
        println!("{what}: median of each quarter {medians:.1?}, at most {most:.1}");
        let [_, second, _, last] = medians;
        stage.verdict.require(
            check,
            last <= second * 1.1 + noise,
            format!("{what} grew from {second:.1} to {last:.1}"),
        );
    }
    Ok(())
}

fn quarterly_medians(samples: &[f64]) -> [f64; 4] {
    let length = samples.len() / 4;
    std::array::from_fn(|quarter| {
        let mut part = samples[quarter * length..][..length].to_vec();
        part.sort_by(f64::total_cmp);
        part[length / 2]
    })
}
