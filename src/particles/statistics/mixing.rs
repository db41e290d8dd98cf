//! What the records show of a run that has not moved, or has not settled.

use crate::number::significant;
use crate::particles::engine::backend::RecordGrid;
use crate::particles::engine::ensemble::Shape;
use crate::particles::engine::tally::{Moments, Tallies};
use crate::particles::statistics::distance::Distribution;
use crate::particles::statistics::exact::ExactLaw;
use crate::particles::statistics::relaxation;

/// A distance is visible if it is this share of the law's spread, and this many Monte Carlo floors.
const VISIBLE: f64 = 0.05;
const CLEAR_OF_FLOOR: f64 = 3.0;
/// A run that no longer moves is held back if it is this share of the spread from p*, and the limit half as far.
const FAR: f64 = 0.2;

/// Whether every coordinate's moments and extremes are at every record what they were at the start.
pub fn is_still(tallies: &Tallies, dimension: usize) -> bool {
    let facts = |row: usize| {
        let coordinates = tallies.row(row).moments[..dimension].iter();
        coordinates.flat_map(|moments| [moments.mean, moments.squares, moments.least, moments.most])
    };
    tallies.rows() > 1 && (1..tallies.rows()).all(|row| facts(row).eq(facts(0)))
}

/// The record nearest to three quarters of the run, and before its last.
fn earlier_row(records: RecordGrid, last: usize) -> usize {
    (records.rows_by(records.steps - records.steps / 4) - 1).min(last.saturating_sub(1))
}

/// The [`warning`] of a run without histograms, by the means and spreads of all coordinates together.
pub fn warning_by_spread(tallies: &Tallies, shape: &Shape, step_size: f64) -> Option<String> {
    let last = tallies.rows() - 1;
    let earlier = Some(earlier_row(shape.records, last)).filter(|&row| row > 0)?;
    let [before, after] = [earlier, last].map(|row| &tallies.row(row).moments[..shape.dimension]);
    let [spread_before, spread] = [before, after].map(|all| all.iter().map(Moments::variance).sum::<f64>().sqrt());
    let shift = before.iter().zip(after).map(|(before, after)| (before.mean - after.mean).powi(2)).sum::<f64>().sqrt();
    let moved = shift.hypot(spread - spread_before) / spread;
    // Two independent samples of one law are about this far apart.
    let floor = (3.0 / after[0].count).sqrt();
    (spread > 0.0 && moved > VISIBLE.max(CLEAR_OF_FLOOR * floor)).then(|| {
        format!(
            "the run may not have mixed: the particles moved by {}% of their spread after time {}; its long-run law, if \
             it has one, takes a longer run",
            significant(100.0 * moved, 2),
            significant(shape.records.step_of(earlier) as f64 * step_size, 3)
        )
    })
}

/// A warning, if the particles of a model without `t` have visibly not reached their long-run law. They move
/// `speed` times as fast as the overdamped SDE, or in another way if that is 0.
pub fn warning(
    tallies: &Tallies,
    records: RecordGrid,
    step_size: f64,
    speed: f64,
    law: Option<&ExactLaw>,
) -> Option<String> {
    let binnings: Vec<_> = tallies.layout.binnings().collect();
    let of = |row: usize, coordinate: usize| Distribution::binned(tallies.row(row), binnings[coordinate]);
    let last = tallies.rows() - 1;
    let dimension = tallies.layout.histograms[0].channels.len();
    let mut from_law = None;
    if let Some(law) = law {
        let distance = of(last, 0)?.distance(&law.distribution());
        let spread = law.spread();
        if distance.w1 < (VISIBLE * spread).max(CLEAR_OF_FLOOR * distance.floor) + distance.bound {
            return None;
        }
        from_law = Some((law, distance.w1, spread));
    }

    let earlier = earlier_row(records, last);
    for coordinate in (0..dimension).filter(|_| earlier > 0) {
        let before = of(earlier, coordinate)?;
        let after = of(last, coordinate)?;
        let moved = after.distance(&before);
        let spread = after.spread();
        let floor = moved.floor.max(before.distance(&after).floor);
        if moved.w1 > (VISIBLE * spread).max(CLEAR_OF_FLOOR * floor) + moved.bound && spread > 0.0 {
            let name = if dimension == 1 { "x".into() } else { format!("x[{coordinate}]") };
            // Without p*, a law that has only just arrived looks the same.
            let verdict = if law.is_some() { "has not mixed" } else { "may not have mixed" };
            return Some(format!(
                "the run {verdict}: the law of {name} moved by {}% of its spread after time {}; its long-run law, \
                 if it has one, takes a longer run",
                significant(100.0 * moved.w1 / spread, 2),
                significant(records.step_of(earlier) as f64 * step_size, 3)
            ));
        }
    }

    let (law, w1, _) = from_law.filter(|&(_, w1, spread)| w1 > FAR * spread && records.steps > 0 && speed > 0.0)?;
    let remaining = relaxation::remaining(law, &of(0, 0)?, records.steps as f64 * step_size * speed);
    (remaining > w1 / 2.0).then(|| {
        format!(
            "the run has not mixed: at this time even the limit is still W1 = {} from p*, as behind a barrier; run for \
             longer, or start elsewhere",
            significant(remaining, 2)
        )
    })
}
