//! A sweep's particle runs: their final values, and their curves on shared axes.

use super::{Row, labels, take_common};
use crate::error::Result;
use crate::plot::{Figure, Mark, Panel, Scale, Series};
use crate::store::{Reader, Status};
use crate::study::{Entry, State};

/// More curves than colours cannot be told apart, whatever the legend says.
const MOST_LABELS: usize = 9;

/// Something that a result holds against time or the step size.
pub(super) struct Curve {
    /// Its column in a table, and its panel in a figure.
    name: String,
    /// The row of a `converge` grid; empty for `sample`.
    row: String,
    against: &'static str,
    x: Vec<f64>,
    y: Vec<f64>,
}

/// Records over time, of the first coordinate and of each average.
fn records(result: &Reader) -> Result<Vec<Curve>> {
    let time: Vec<f64> = result.array("time")?;
    let column = |dataset: &str, place: usize, name: &str| {
        let width = result.shape(dataset)?.get(1).copied().unwrap_or(1).max(1);
        let y = result.array(dataset)?.into_iter().skip(place).step_by(width).collect();
        Ok(Curve { name: name.into(), row: String::new(), against: "time", x: time.clone(), y })
    };
    let plain = ["mean", "variance", "w1", "escaped"].into_iter().filter(|name| result.has(name));
    let averages = if result.has("observable") { result.labels("observable")? } else { Vec::new() };
    let averages =
        averages.iter().enumerate().map(|(place, name)| column("average", place, &format!("average {name}")));
    plain.map(|name| column(name, 0, name)).chain(averages).collect()
}

/// The measure of each row of a grid, against the step size.
fn rates(result: &Reader) -> Result<Vec<Curve>> {
    let steps: Vec<f64> = result.array("step_size")?;
    let Some(name) = ["contraction_rate", "w1", "distance"].into_iter().find(|name| result.has(name)) else {
        return Ok(Vec::new());
    };
    let curve = |(row, y): (String, &[f64])| Curve {
        name: name.into(),
        row,
        against: "step size",
        x: steps.clone(),
        y: y.into(),
    };
    Ok(result.labels("noise")?.into_iter().zip(result.array(name)?.chunks(steps.len().max(1))).map(curve).collect())
}

fn curves(result: &Reader) -> Result<Vec<Curve>> {
    match result.text("kind")?.as_str() {
        "sample" => records(result),
        "converge" => rates(result),
        _ => Ok(Vec::new()),
    }
}

/// Where each record ends, any mean passage time, and each row's fitted slope.
pub(super) fn final_values(result: &Reader) -> Result<Row> {
    let ends = curves(result)?.into_iter().filter(|curve| curve.row.is_empty());
    let mut row: Row = ends.filter_map(|mut curve| Some((curve.name, curve.y.pop()?.into()))).collect();
    if result.has_attribute("mean_passage_time") {
        row.insert("mean_passage_time".into(), result.attribute::<f64>("mean_passage_time")?.into());
    }
    if result.has("slope") {
        let slopes = result.labels("noise")?.into_iter().zip(result.array::<f64>("slope")?);
        row.extend(slopes.map(|(noise, slope)| (format!("slope {noise}"), slope.into())));
    }
    Ok(row)
}

/// The curves of one complete run.
pub(super) struct Finished {
    settings: Row,
    curves: Vec<Curve>,
}

impl Finished {
    pub fn of(entry: &Entry, settings: &Row) -> Result<Option<Self>> {
        let (State::Stored(Status::Complete), Some(result)) = (&entry.state, &entry.result) else { return Ok(None) };
        Ok(Some(Self { settings: settings.clone(), curves: curves(result)? }))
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
    for (run, name) in runs.iter().zip(labels(&settings)) {
        for curve in &run.curves {
            let place = panels
                .iter()
                .position(|panel| panel.title == curve.name && panel.x_label == curve.against)
                .unwrap_or_else(|| {
                    let scale = |is_log| if is_log { Scale::Log } else { Scale::Linear };
                    let (is_rate, axes) =
                        (curve.against != "time", Panel::new(&curve.name, curve.against, &curve.name));
                    panels.push(axes.scales(scale(is_rate), scale(is_rate || curve.name == "w1")));
                    panels.len() - 1
                });
            let parts = [name.as_str(), &curve.row].into_iter().filter(|part| !part.is_empty());
            let label = parts.collect::<Vec<_>>().join(", ");
            let series = Series::of(Mark::Line, &curve.x, &curve.y).colour(panels[place].series.len()).label(label);
            panels[place].series.push(series);
        }
    }
    let crowded = panels.iter_mut().filter(|panel| panel.series.len() > MOST_LABELS);
    crowded.flat_map(|panel| &mut panel.series).for_each(|series| series.label.clear());
    Figure { title: format!("Complete runs: {} of {total}", runs.len()), columns: 3, panels }
}
