//! A sweep's particle runs: their final values, and their curves on shared axes.

use super::colours::shade_by_setting;
use super::rows::{JsonRow, labels, take_common};
use crate::particles::results::{ConvergeResult, EnsembleResult, MeanLoss, SampleResult};
use crate::plot::{Figure, Mark, Panel, Scale, Series};
use crate::report::file::AnyResult;
use crate::report::particles::losses;
use crate::store::Status;
use crate::study::{Entry, RunState};
use ndarray::Axis;

/// Something that a result holds against time, the step size or a probability.
pub(super) struct Curve {
    /// Its column in a table, and its panel in a figure.
    name: String,
    /// The row of a `converge` grid; empty for `sample`.
    row: String,
    against: &'static str,
    x: Vec<f64>,
    y: Vec<f64>,
}

/// Records over time: of any loss, of the first coordinate and of each average.
fn records(result: &SampleResult) -> Vec<Curve> {
    let moments = [(1, "mean", &result.mean), (2, "variance", &result.variance)];
    let existing = moments.into_iter().filter(|&(order, ..)| result.variables.is_none() && result.has_moment(0, order));
    let mut all: Vec<_> = existing.map(|(_, name, over_time)| (name.into(), over_time.column(0).to_vec())).collect();
    all.extend(result.to_limit.as_ref().map(|distances| ("w1".into(), distances.w1.to_vec())));
    all.extend(result.escape.as_ref().map(|one| ("escaped".into(), one.escaped.mapv(|count| count as f64).to_vec())));
    if let Some(averages) = &result.averages {
        let columns = averages.observable.iter().zip(averages.average.columns());
        all.extend(columns.map(|(name, column)| (format!("average {name}"), column.to_vec())));
    }
    let curve = |(name, y)| Curve { name, row: String::new(), against: "time", x: result.time.to_vec(), y };
    let loss_curve = |(name, taken): (&str, &MeanLoss)| {
        let (x, y) = taken.records().map(|row| (result.time[row], taken.loss[row])).unzip();
        Curve { x, ..curve((name.into(), y)) }
    };
    losses::named(result).map(loss_curve).chain(all.into_iter().map(curve)).collect()
}

/// Those of the first coordinate, which stand in for moments that it lacks.
fn quantiles(result: &SampleResult) -> Option<Curve> {
    let quantiles = result.quantiles.as_ref().filter(|_| !result.has_moment(0, 2))?;
    let x: Vec<f64> = quantiles.probability.iter().copied().filter(|one| (0.05..=0.95).contains(one)).collect();
    let y = x.iter().map(|&probability| quantiles.at(0, probability)).collect();
    Some(Curve { name: "quantile".into(), row: String::new(), against: "probability", x, y })
}

/// The measure of each row of a grid, against the step size.
fn rates(result: &ConvergeResult) -> Vec<Curve> {
    let (name, values) = match (&result.reflection, &result.wasserstein, &result.shared_path) {
        (Some(reflection), ..) => ("contraction_rate", reflection.contraction_rate.view().insert_axis(Axis(0))),
        (_, Some(wasserstein), _) => ("w1", wasserstein.w1.view()),
        (.., Some(paths)) => ("distance", paths.distance.view()),
        _ => return Vec::new(),
    };
    let x = result.step_size.to_vec();
    let rows = result.noise.iter().cloned().zip(values.rows());
    rows.map(|(row, y)| Curve { name: name.into(), row, against: "step size", x: x.clone(), y: y.to_vec() }).collect()
}

fn curves(result: &AnyResult) -> Vec<Curve> {
    match result {
        AnyResult::Ensemble(EnsembleResult::Sample(result)) => {
            records(result).into_iter().chain(quantiles(result)).collect()
        }
        AnyResult::Ensemble(EnsembleResult::Converge(result)) => rates(result),
        _ => Vec::new(),
    }
}

/// Where each record ends, any mean passage time and tail index, and each row's fitted slope.
pub(super) fn final_values(result: &AnyResult) -> JsonRow {
    let ends = curves(result).into_iter().filter(|curve| curve.against == "time");
    let mut row: JsonRow = ends.filter_map(|mut curve| Some((curve.name, curve.y.pop()?.into()))).collect();
    match result {
        AnyResult::Ensemble(EnsembleResult::Sample(result)) => {
            row.extend(result.escape.as_ref().map(|one| ("mean_passage_time".into(), one.mean_passage_time.into())));
            if let Some((tails, quantiles)) = result.tails.as_ref().zip(result.quantiles.as_ref()) {
                row.insert("median".into(), quantiles.at(0, 0.5).into());
                row.insert("tail_index".into(), tails.tail_index[0].into());
                row.insert("tail_index_error".into(), tails.tail_index_error[0].into());
            }
        }
        AnyResult::Ensemble(EnsembleResult::Converge(result)) => {
            let of_w1 = result.wasserstein.as_ref().map(|wasserstein| &wasserstein.rates);
            let rates = of_w1.or(result.shared_path.as_ref().map(|paths| &paths.rates));
            let slopes = result.noise.iter().zip(rates.into_iter().flat_map(|rates| &rates.slope));
            row.extend(slopes.map(|(noise, &slope)| (format!("slope {noise}"), slope.into())));
        }
        _ => {}
    }
    row
}

/// The curves of one complete run.
pub(super) struct Finished {
    settings: JsonRow,
    curves: Vec<Curve>,
}

impl Finished {
    pub fn of(entry: &Entry, result: Option<&AnyResult>, settings: &JsonRow) -> Option<Self> {
        let result = result.filter(|_| matches!(entry.state, RunState::Stored(Status::Complete)))?;
        Some(Self { settings: settings.clone(), curves: curves(result) })
    }
}

/// `total` also counts the runs that are unfinished or diverged.
pub(super) fn figure(runs: Vec<Finished>, total: usize) -> Figure {
    let mut settings: Vec<_> = runs.iter().map(|run| run.settings.clone()).collect();
    take_common(&mut settings);
    // A grid's rows already name these.
    for (_, own) in
        runs.iter().zip(&mut settings).filter(|(run, _)| run.curves.iter().any(|curve| !curve.row.is_empty()))
    {
        own.retain(|key, _| !["noise", "method"].contains(&key.as_str()));
    }
    let mut panels: Vec<Panel> = Vec::new();
    // The settings behind each panel's series, but for the rows of grids.
    let mut owners: Vec<Vec<&JsonRow>> = Vec::new();
    for ((run, name), own) in runs.iter().zip(labels(&settings)).zip(&settings) {
        for curve in &run.curves {
            let place = panels
                .iter()
                .position(|panel| panel.title == curve.name && panel.x_label == curve.against)
                .unwrap_or_else(|| {
                    let scale = |is_log| if is_log { Scale::Log } else { Scale::Linear };
                    let is_rate = curve.against == "step size";
                    let axes = Panel::new(&curve.name, curve.against, &curve.name);
                    panels.push(axes.scales(scale(is_rate), scale(is_rate || curve.name == "w1")));
                    owners.push(Vec::new());
                    panels.len() - 1
                });
            let parts = [name.as_str(), &curve.row].into_iter().filter(|part| !part.is_empty());
            let label = parts.collect::<Vec<_>>().join(", ");
            let series = Series::of(Mark::Line, &curve.x, &curve.y).colour(panels[place].series.len()).label(label);
            panels[place].series.push(series);
            owners[place].extend(curve.row.is_empty().then_some(own));
        }
    }
    panels.iter_mut().zip(&owners).for_each(|(panel, rows)| shade_by_setting(panel, rows));
    Figure { title: format!("Complete runs: {} of {total}", runs.len()), columns: 3, panels }
}
