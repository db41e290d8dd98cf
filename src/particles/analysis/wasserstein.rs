//! A cell's Wasserstein-1 distance, and the signs that it has not mixed.

use crate::particles::engine::tally::{Record, Tallies};
use crate::particles::statistics::distance::{Distance, Distribution};
use crate::particles::statistics::uncertainty::{self, Withheld};

/// A distance below this many floors cannot be told from none.
pub const CLEAR_OF_FLOOR: f64 = 3.0;
/// A chain is not mixed while it has more than this share of its distance still to move.
pub const STILL_TO_MOVE: f64 = 0.05;

/// Whether the W1 along every slice has an error.
pub fn check_distance(cell: &Tallies) -> Result<(), Withheld> {
    cell.layout
        .binnings()
        .try_for_each(|binning| uncertainty::check_distance(&cell.last().moments[binning.channels[0]], 1.0))
}

/// The law along each slice; in one dimension there is one.
pub fn distributions(record: Record) -> Option<Vec<Distribution>> {
    record.layout.binnings().map(|binning| Distribution::binned(record, binning)).collect()
}

pub fn sliced(sample: &[Distribution], reference: &[Distribution]) -> Distance {
    Distance::mean(
        &sample.iter().zip(reference).map(|(sample, reference)| sample.distance(reference)).collect::<Vec<_>>(),
    )
}

/// Whether the law's last two moves, continued as a geometric series, add up to much of its distance from p*.
pub fn is_moving(cell: &Tallies, w1: f64) -> bool {
    let back = |rows: usize| distributions(cell.row(cell.rows().saturating_sub(1 + rows)));
    let (Some(earlier), Some(late), Some(last)) = (back(2), back(1), back(0)) else { return false };
    let before = sliced(&earlier, &late);
    let latest = sliced(&late, &last);
    let ratio = latest.w1 / before.w1;
    latest.w1 > CLEAR_OF_FLOOR * latest.floor
        && (ratio >= 1.0 || latest.w1 * ratio / (1.0 - ratio) > STILL_TO_MOVE * w1)
}
