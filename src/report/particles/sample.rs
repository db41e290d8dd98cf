//! The summary and the figure of a `sample`.

use super::histogram::Histogram;
use super::{lengths, short};
use crate::error::Result;
use crate::number::significant;
use crate::plot::{Mark, Panel, Scale, Series};
use crate::report::Summary;
use crate::store::{Reader, Status};
use serde_json::json;

const MOST_CURVES: usize = 8;
const MOST_PATHS: usize = 100;
const MOST_POINTS: usize = 2000;
/// The share of a panel's width that particles in one place are drawn with.
const POINT_WIDTH: f64 = 0.05;

/// The records of a run.
struct Records<'a> {
    file: &'a Reader,
    time: Vec<f64>,
    /// The last record that any particle has reached.
    last: usize,
}

impl<'a> Records<'a> {
    fn new(file: &'a Reader) -> Result<Self> {
        let [rows] = lengths(file, "time")?;
        let reached = file.array_of::<u64>("tally/particles", rows)?.iter().rposition(|&particles| particles > 0);
        Ok(Self { file, time: file.array_of("time", rows)?, last: reached.unwrap_or(0) })
    }

    /// An array over time, as one curve for each place on its other axis.
    fn curves(&self, name: &str) -> Result<Vec<Vec<f64>>> {
        let width = self.file.shape(name)?.get(1).copied().unwrap_or(1).max(1);
        let values: Vec<f64> = self.file.array_of(name, self.time.len() * width)?;
        Ok((0..width).map(|column| values[column..].iter().step_by(width).copied().collect()).collect())
    }

    fn latest(&self, name: &str) -> Result<Vec<f64>> {
        Ok(self.curves(name)?.iter().map(|curve| curve[self.last]).collect())
    }

    fn line(&self, values: impl IntoIterator<Item = f64>) -> Series {
        let points = self.time.iter().copied().zip(values).take(self.last + 1);
        Series::new(Mark::Line, points.step_by(self.last / MOST_POINTS + 1))
    }

    /// A panel of the first few curves, each with a label.
    fn panel(&self, title: &str, quantity: &str, curves: Vec<Vec<f64>>, label: impl Fn(usize) -> String) -> Panel {
        let line = |(place, curve)| self.line(curve).colour(place).label(label(place));
        Panel {
            title: first_of(title, MOST_CURVES, curves.len()),
            series: curves.into_iter().take(MOST_CURVES).enumerate().map(line).collect(),
            ..Panel::new("", "time", quantity)
        }
    }
}

/// A title that says so if only some curves are drawn.
fn first_of(title: &str, most: usize, count: usize) -> String {
    if count > most { format!("{title} (the first {most} of {count})") } else { title.into() }
}

pub fn summarise(file: &Reader, summary: &mut Summary) -> Result<()> {
    let records = Records::new(file)?;
    summary.fact(if file.has_attribute("covariance") { "method" } else { "noise" }, file.text("noise")?);
    if file.has_attribute("covariance") {
        summary.fact("covariance", file.attribute::<f64>("covariance")?);
    }
    summary.fact("step_size", file.attribute::<f64>("step_size")?);
    summary.fact("steps", file.attribute::<u64>("steps")?);
    summary.fact("time", records.time[records.last]);
    if file.has_attribute("start_time") {
        let start: f64 = file.attribute("start_time")?;
        if start != 0.0 {
            summary.fact("start_time", start);
            summary.fact("end_time", start + records.time[records.last]);
        }
    }
    let [count, diverged] = [records.latest("count")?[0] as u64, records.latest("diverged")?[0] as u64];
    summary.fact("diverged", diverged);
    if diverged > 0 {
        let rest = if count > 0 {
            format!("the statistics are those of the other {count} alone")
        } else {
            "none is left".into()
        };
        summary.note(format!(
            "{diverged} particles diverged, to NaN or beyond 1e30, and {rest}; take a smaller step, or keep a root or a \
             logarithm in its domain, as in `sqrt(max(x, 0))`"
        ));
    }
    match file.status()? {
        Status::Interrupted if records.last == 0 => {
            summary.note("no particle has come to a later record yet, so the statistics are those of the start")
        }
        Status::Interrupted => {
            summary.note(format!("the statistics are those of the {count} particles that have come to this time"))
        }
        _ if records.latest("mean")?.len() == 1 && !file.has("exact") && !file.has_attribute("escape") => summary.note(
            "there is no w1, because p* was not found: that takes no `t`, noise that is linear in theta, \
             and a density with a mean that quadrature resolves",
        ),
        _ => {}
    }
    if file.text("noise")?.ends_with("sgld") && !file.has("exact") && !file.has("posterior") {
        summary.note(
            "the distance to the posterior is not known here, and minibatch noise makes SGLD's law wider than that; \
             compare with a smaller step or a larger batch",
        );
    }
    for name in ["mean", "variance", "third_cumulant"] {
        match &records.latest(name)?[..] {
            [only] => summary.fact(name, *only),
            all => summary.fact(name, all),
        }
    }
    if file.has("w1") {
        let (w1, bound, error) =
            (records.latest("w1")?[0], records.latest("w1_bound")?[0], file.attribute::<f64>("w1_error")?);
        summary.fact("w1", w1);
        summary.fact("w1_standard_error", error);
        summary.fact("w1_monte_carlo_floor", file.attribute::<f64>("w1_floor")?);
        summary.fact("w1_binning_bound", bound);
        if bound > error.max(0.1 * w1) {
            summary.note(
                "the histogram may be too coarse for this w1; raise --bins, record less often, or widen any --range",
            );
        }
    }
    if file.has("posterior_w1") {
        summary.fact("posterior_w1", records.latest("posterior_w1")?[0]);
        summary.fact("posterior_w1_standard_error", file.attribute::<f64>("posterior_w1_error")?);
    }
    let outside = records.latest("histogram/outside")?.into_iter().fold(0.0, f64::max) as u64;
    if outside > 0 {
        summary.fact("outside_histogram", outside);
    }
    summary.fact("kept", if file.has("position") { lengths::<1>(file, "position")?[0] } else { 0 });
    if file.has_attribute("escape") {
        summarise_escape(&records, summary)?;
    }
    if file.has("average") {
        let (means, errors) = (records.latest("average")?, records.latest("average_error")?);
        let mut rows = Vec::new();
        for ((name, formula), (mean, error)) in
            file.labels("observable")?.iter().zip(file.labels("formula")?).zip(means.iter().zip(errors))
        {
            summary.fact(&format!("average_{name}"), *mean);
            if mean.is_nan() && count > 0 {
                summary.note(format!("`{formula}` is not finite for some particles, so it has no average"));
            }
            rows.push(json!({ "name": name, "formula": formula, "mean": mean, "error": error }));
        }
        summary.table("averages", rows);
    }
    Ok(())
}

fn summarise_escape(records: &Records, summary: &mut Summary) -> Result<()> {
    let (file, unfinished) = (records.file, records.file.attribute::<u64>("unfinished")?);
    summary.fact("escape", file.text("escape")?);
    summary.fact("escaped", records.latest("escaped")?[0] as u64);
    summary.fact("unfinished", unfinished);
    summary.fact("mean_passage_time", file.attribute::<f64>("mean_passage_time")?);
    summary.fact("passage_standard_error", file.attribute::<f64>("mean_passage_time_error")?);
    let at_once = records.curves("escaped")?[0][0];
    if at_once > 0.0 {
        summary.note(format!("the condition holds at the start for {at_once} particles, whose passage time is 0"));
    }
    if unfinished > 0 {
        summary.note(format!(
            "{unfinished} paths had not escaped by the end and count with that time, so the mean passage time is a lower \
             bound; run for longer"
        ));
    }
    Ok(())
}

pub fn panels(file: &Reader) -> Result<(String, Vec<Panel>)> {
    let records = Records::new(file)?;
    let histograms = Histogram::all(file, "histogram", records.last)?;
    let (dimension, time) = (histograms.len(), significant(records.time[records.last], 6));
    let coordinate = |place: usize| if dimension == 1 { String::new() } else { format!("x[{place}]") };
    let mut panels = Vec::new();
    if file.has("joint") {
        let pairs: Vec<usize> = file.array("joint/coordinates")?;
        for (joint, pair) in Histogram::all(file, "joint", records.last)?.iter().zip(pairs.chunks_exact(2)) {
            let panel = Panel::new(
                format!("Density at time {time}; darker is denser"),
                coordinate(pair[0]),
                coordinate(pair[1]),
            );
            panels.push(Panel { heatmap: Some(joint.heatmap()), ..panel });
        }
    }
    let mut density =
        Panel::new(first_of(&format!("Particles at time {time}"), MOST_CURVES, dimension), "x", "density");
    for (place, histogram) in histograms.iter().take(MOST_CURVES).enumerate() {
        let mark = if dimension == 1 { Mark::Bars } else { Mark::Line };
        let narrowest = POINT_WIDTH * histogram.reach().start.abs().max(1.0);
        density.series.push(histogram.density(mark, 1.0, narrowest).colour(place).label(coordinate(place)));
    }
    if file.has("exact") {
        panels.extend(exact_panels(file, &histograms[0], density)?);
    } else {
        panels.push(density);
    }

    let deviations = records.curves("variance")?.into_iter().map(|curve| curve.into_iter().map(f64::sqrt).collect());
    if dimension == 1 {
        let curves = records.curves("mean")?.into_iter().chain(deviations).collect();
        panels.push(records.panel("Moments", "x", curves, |place| ["mean", "standard deviation"][place % 2].into()));
    } else {
        panels.push(records.panel("Means", "mean", records.curves("mean")?, coordinate));
        panels.push(records.panel("Spreads", "standard deviation", deviations.collect(), coordinate));
    }
    let [count, diverged] = [records.latest("count")?[0] as u64, records.latest("diverged")?[0] as u64];
    if file.has("w1") && diverged == 0 {
        let floor = records.line(std::iter::repeat(file.attribute("w1_floor")?));
        let panel = if file.has("posterior_w1") {
            let curves = [records.curves("w1")?, records.curves("posterior_w1")?].concat();
            records.panel("Distances", "W1", curves, |place| ["to SGLD's limit", "to the posterior"][place % 2].into())
        } else {
            records.panel("Distance from p*", "W1", records.curves("w1")?, |_| String::new())
        };
        panels.push(
            panel
                .scales(Scale::Linear, Scale::Log)
                .with(Series { mark: Mark::Dashed, ..floor }.grey().label("Monte Carlo floor")),
        );
    }
    panels.extend(chosen_panels(&records)?);
    let mut subject = format!("{}, step {}", file.text("noise")?, significant(file.attribute("step_size")?, 6));
    if count + diverged < file.attribute("particles")? {
        subject += &format!("; {} have come to time {time}", short(count + diverged));
    }
    if diverged > 0 {
        subject += &format!("; {} lost and {} drawn", short(diverged), short(count));
        panels.insert(0, records.panel("Diverged", "particles", records.curves("diverged")?, |_| String::new()));
    }
    Ok((subject, panels))
}

/// The four panels of the paper's Figure 1.
fn exact_panels(file: &Reader, histogram: &Histogram, mut density: Panel) -> Result<[Panel; 4]> {
    let [nodes] = lengths(file, "exact/x")?;
    let array = |name: &str| file.array_of::<f64>(&format!("exact/{name}"), nodes);
    let (x, cdf, reach) = (array("x")?, array("cdf")?, histogram.reach());
    let quantile = |share: f64| x[cdf.partition_point(|&height| height < share).min(nodes - 1)];
    let (low, high) = (reach.start.min(quantile(1e-3)), reach.end.max(quantile(1.0 - 1e-3)));
    let range = Some(low - 0.03 * (high - low)..high + 0.03 * (high - low));
    let curve = |name| -> Result<Series> {
        Ok(Series::new(Mark::Line, x.iter().copied().zip(array(name)?).step_by(nodes / MOST_POINTS + 1)))
    };
    let panel = |title, label, name| {
        curve(name).map(|curve| Panel { x_range: range.clone(), ..Panel::new(title, "x", label).with(curve) })
    };
    density.series = vec![histogram.density(Mark::Bars, 1.0, POINT_WIDTH * (high - low)).label("particles")];
    let is_sgld = file.has("posterior");
    density.series.push(curve("density")?.grey().label(if is_sgld { "SGLD's limit" } else { "exact p*" }));
    if is_sgld {
        let points = file.array::<f64>("posterior/x")?.into_iter().zip(file.array("posterior/density")?);
        density
            .series
            .push(Series::new(Mark::Line, points.step_by(nodes / MOST_POINTS + 1)).colour(1).label("posterior"));
    }
    Ok([
        panel("Potential", "U(x)", "potential")?,
        panel("Size of the noise", "M(x)", "diffusion")?,
        panel("Effective potential, −log p*", "V(x)", "effective_potential")?,
        Panel { x_range: range.clone(), ..density },
    ])
}

/// Of the records that are kept only on request.
fn chosen_panels(records: &Records) -> Result<Vec<Panel>> {
    let (file, mut panels) = (records.file, Vec::new());
    if file.has("path") {
        let [paths, _, dimension] = lengths(file, "path")?;
        let values: Vec<f64> = file.array_of("path", paths * records.time.len() * dimension)?;
        let line = |(place, path): (usize, &[f64])| records.line(path.iter().step_by(dimension).copied()).colour(place);
        panels.push(Panel {
            series: values.chunks(values.len() / paths).take(MOST_PATHS).enumerate().map(line).collect(),
            ..Panel::new(first_of("Paths", MOST_PATHS, paths), "time", if dimension == 1 { "x" } else { "x[0]" })
        });
    }
    if file.has("average") {
        let (names, formulas) = (file.labels("observable")?, file.labels("formula")?);
        let label = |place: usize| {
            let whole = names.get(place).zip(formulas.get(place)).map(|(name, formula)| format!("{name} = {formula}"));
            whole.unwrap_or_default().chars().take(40).collect()
        };
        panels.push(records.panel("Averages", "mean", records.curves("average")?, label));
    }
    if file.has_attribute("escape") {
        let (escaped, count) = (records.curves("escaped")?.remove(0), records.curves("count")?.remove(0));
        let waiting = escaped.iter().zip(count).map(|(escaped, count)| 1.0 - escaped / count).collect();
        let title = format!("Until {}", file.text("escape")?.chars().take(40).collect::<String>());
        panels.push(
            records
                .panel(&title, "share still waiting", vec![waiting], |_| String::new())
                .scales(Scale::Linear, Scale::Log),
        );
        let step_size = file.attribute("step_size")?;
        let times = Histogram::all(file, "passage_steps", records.last)?[0].density(Mark::Bars, step_size, step_size);
        panels.push(Panel::new("Passage times of those that escaped", "time", "density").with(times));
    }
    Ok(panels)
}
