//! The loss curve of a finite sum, with its error bars.

use crate::particles::engine::loss_curve::LossTally;
use crate::particles::results::MeanLoss;
use crate::particles::statistics::uncertainty::{self, Families};

/// The loss and the test loss, as far as they were taken.
pub(super) fn curves(losses: Option<&LossTally>, rows: usize, families: &Families) -> [Option<MeanLoss>; 2] {
    [0, 1].map(|which| {
        let losses = losses.filter(|tally| which < tally.losses)?;
        let moments = || (0..rows).map(|row| losses.row(row)[which]);
        let error = |row: usize| {
            let moments = losses.row(row)[which];
            // Particles that all start at one point are still there.
            if row == 0 && moments.count > 1.0 && moments.least == moments.most && moments.mean.is_finite() {
                return 0.0;
            }
            uncertainty::of_mean(&moments, families.greatest_inflation(moments.count as u64)).unwrap_or(f64::NAN)
        };
        Some(MeanLoss {
            loss: moments().map(|moments| moments.average()).collect(),
            loss_error: (0..rows).map(error).collect(),
            loss_count: moments().map(|moments| moments.count as u64).collect(),
        })
    })
}
