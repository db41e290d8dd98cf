//! A finite sum's loss curve, in a summary and in a figure.

use crate::particles::results::{MeanLoss, SampleResult};
use crate::plot::{Mark, Panel, Scale, Series};
use crate::report::Summary;

const MOST_POINTS: usize = 2000;
/// A positive loss that changes by this factor is drawn on a logarithmic axis.
const WIDE: f64 = 30.0;

/// Whether the particles lack a variance, and a few of them decide the last loss. It may then have no mean.
fn is_in_doubt(result: &SampleResult, curve: &MeanLoss) -> bool {
    let is_unsettled = |last: usize| curve.loss[last].is_finite() && curve.loss_error[last].is_nan();
    result.tails.as_ref().is_some_and(|tails| !tails.all_have_moment(2))
        && curve.records().next_back().is_some_and(is_unsettled)
}

/// The curves that have any point and are not in doubt, with their names.
pub fn named(result: &SampleResult) -> impl Iterator<Item = (&'static str, &MeanLoss)> {
    let curves = [("loss", &result.loss), ("test_loss", &result.test_loss)].into_iter();
    curves
        .filter_map(|(name, curve)| Some((name, curve.as_ref()?)))
        .filter(|(_, curve)| curve.records().next().is_some() && !is_in_doubt(result, curve))
}

pub fn summarise(result: &SampleResult, summary: &mut Summary) {
    let Some(last) = result.loss.as_ref().and_then(|curve| curve.records().next_back()) else { return };
    if result.loss.iter().chain(&result.test_loss).any(|curve| is_in_doubt(result, curve)) {
        summary.note("under these tails the loss may have no mean, and it is left out");
    }
    for (name, curve) in named(result) {
        summary.fact(name, curve.loss[last]);
        summary.fact(&format!("{name}_standard_error"), curve.loss_error[last]);
        summary.fact(&format!("{name}_at_start"), curve.loss[0]);
        if !curve.loss[last].is_finite() {
            summary.note(format!("`{name}` is not finite for some particles, so it has no mean"));
        }
    }
    let count = result.loss.as_ref().map_or(0, |curve| curve.loss_count[last]);
    if count < result.count[last] {
        summary.fact("loss_from", format!("the first {count} particles; `--average loss` takes all"));
    }
    if last < result.last_record() {
        summary.fact("loss_time", result.time[last]);
    }
}

pub fn panel(result: &SampleResult) -> Option<Panel> {
    let (_, first) = named(result).next()?;
    let title = match first.loss_count[0] {
        count if count < result.count[0] => format!("Loss (the first {count} particles)"),
        _ => "Loss".into(),
    };
    let mut panel = Panel::new(title, "time", "mean loss");
    for (place, (name, curve)) in named(result).enumerate() {
        let rows = curve.records().step_by(curve.records().count() / MOST_POINTS + 1);
        let series = Series::new(Mark::Line, rows.map(|row| (result.time[row], curve.loss[row])));
        panel.series.push(series.colour(place).label(name.replace('_', " ")));
    }
    let values = || named(result).flat_map(|(_, curve)| curve.loss.iter().copied());
    let least = values().fold(f64::INFINITY, f64::min);
    let is_wide = least > 0.0 && values().any(|loss| loss > WIDE * least);
    Some(panel.scales(Scale::Linear, if is_wide { Scale::Log } else { Scale::Linear }))
}
