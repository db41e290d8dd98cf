//! The figure of a `sample`.

use super::histogram::Histogram;
use super::landscape::Plane;
use super::losses;
use super::pooled;
use super::tail_figure::HeavyParticles;
use super::tails::{missing_moments, shown_pooled};
use super::title::{short, titled};
use super::variables::ByVariable;
use crate::number::significant;
use crate::particles::ExactLaw;
use crate::particles::model::Model;
use crate::particles::results::{Distances, SampleResult, Variables};
use crate::plot::{COLOURS, ColourBar, Figure, Mark, Panel, Scale, Series};
use ndarray::{Array2, Axis};

const MOST_CURVES: usize = 8;
const MOST_TAILS: usize = 4;
const MOST_PATHS: usize = 100;
const MOST_POINTS: usize = 2000;
/// The share of a panel's width that particles in one place are drawn with.
const POINT_WIDTH: f64 = 0.05;

/// A run up to the last record that any particle has reached.
struct SampleFigure<'a> {
    result: &'a SampleResult,
    last: usize,
    model: Option<&'a Model>,
    heavy: Option<HeavyParticles<'a>>,
}

/// A title that says so if only some curves are drawn.
fn first_of(title: &str, most: usize, count: usize) -> String {
    if count > most { format!("{title} (the first {most} of {count})") } else { title.into() }
}

fn columns(over_time: &Array2<f64>) -> Vec<Vec<f64>> {
    over_time.columns().into_iter().map(|column| column.to_vec()).collect()
}

/// With the `model`, densities of two coordinates show its potential.
pub fn figure(result: &SampleResult, model: Option<&Model>) -> Figure {
    let last = result.last_record();
    let drawn = SampleFigure { result, last, model, heavy: HeavyParticles::of(result) };
    let count = result.count[last];
    let diverged = result.diverged[last];
    let mut panels = Vec::from_iter(losses::panel(result));
    panels.extend(shown_pooled(result).iter().filter(|_| diverged == 0).flat_map(pooled::panels));
    let is_ensemble = !result.is_few_chains();
    if is_ensemble {
        panels.extend(drawn.densities());
        panels.extend(drawn.survival());
    }
    match &result.variables {
        Some(variables) => panels.extend(drawn.variables(variables)),
        None => panels.extend(drawn.moments()),
    }
    panels.extend(
        result.to_limit.as_ref().filter(|_| is_ensemble && diverged == 0).map(|distances| drawn.distances(distances)),
    );
    panels.extend(drawn.requested());

    let mut subject = format!("{}, step {}", result.noise, significant(result.step_size, 6));
    if let Some(scheme) = &result.scheme {
        subject = format!("{scheme}, {subject}");
    }
    if count + diverged < result.ensemble.particles {
        subject += &format!("; {} have come to time {}", short(count + diverged), drawn.time());
    }
    if diverged > 0 {
        subject += &format!("; {} lost and {} drawn", short(diverged), short(count));
        let curve = result.diverged.iter().map(|&count| count as f64).collect();
        panels.insert(0, drawn.panel("Diverged", "particles", vec![curve], |_| String::new()));
    }
    if let Some(first) = panels.first_mut() {
        first.notes.extend(result.tails.as_ref().and_then(missing_moments));
    }
    titled(&result.ensemble, &subject, panels)
}

impl SampleFigure<'_> {
    fn time(&self) -> String {
        significant(self.result.time[self.last], 6)
    }

    fn dimension(&self) -> usize {
        self.result.mean.ncols()
    }

    fn coordinate(&self, place: usize) -> String {
        if self.dimension() == 1 { String::new() } else { format!("x[{place}]") }
    }

    fn line(&self, values: impl IntoIterator<Item = f64>) -> Series {
        let points = self.result.time.iter().copied().zip(values).take(self.last + 1);
        Series::new(Mark::Line, points.step_by(self.last / MOST_POINTS + 1))
    }

    /// A path is NaN where the run has not come.
    fn path(&self, values: impl IntoIterator<Item = f64>) -> Series {
        let times = self.result.times_of_paths();
        Series::new(Mark::Line, times.iter().copied().zip(values).step_by(times.len() / MOST_POINTS + 1))
    }

    /// A panel of the first few curves over time, each with a label.
    fn panel(&self, title: &str, quantity: &str, curves: Vec<Vec<f64>>, label: impl Fn(usize) -> String) -> Panel {
        let line = |(place, curve)| self.line(curve).colour(place).label(label(place));
        Panel {
            title: first_of(title, MOST_CURVES, curves.len()),
            series: curves.into_iter().take(MOST_CURVES).enumerate().map(line).collect(),
            ..Panel::new("", "time", quantity)
        }
    }

    fn densities(&self) -> Vec<Panel> {
        let result = self.result;
        let time = self.time();
        let mut panels = Vec::new();
        if let Some((joint, pairs)) = result.joint.as_ref().zip(result.joint_coordinates.as_ref()) {
            for (joint, pair) in Histogram::all(joint, self.last).iter().zip(pairs.rows()) {
                let pair = [0, pair.len() - 1].map(|side| (pair[side] as usize).min(self.dimension() - 1));
                panels.push(self.joint_density(joint, pair));
            }
        }
        let Some(stored) = &result.histogram else { return panels };
        let histograms = match &self.heavy {
            Some(heavy) => (0..self.dimension().min(MOST_CURVES)).map(|place| heavy.histogram(&[place])).collect(),
            None => Histogram::all(stored, self.last),
        };
        let subject = if self.heavy.is_some() { "The bulk of the particles" } else { "Particles" };
        let title = first_of(&format!("{subject} at time {time}"), MOST_CURVES, self.dimension());
        let mut density = Panel::new(title, "x", "density");
        for (place, histogram) in histograms.iter().take(MOST_CURVES).enumerate() {
            let mark = if self.dimension() == 1 { Mark::Bars } else { Mark::Line };
            let narrowest = POINT_WIDTH * histogram.reach().start.abs().max(1.0);
            density.series.push(histogram.density(mark, 1.0, narrowest).colour(place).label(self.coordinate(place)));
        }
        let laws = &result.ensemble.laws;
        match &laws.limit {
            Some(law) => {
                panels.extend(exact_panels(law, laws.posterior.as_ref(), &histograms[0], density, self.heavy.is_some()))
            }
            None => panels.push(density),
        }
        panels
    }

    fn joint_density(&self, stored: &Histogram, pair: [usize; 2]) -> Panel {
        let result = self.result;
        let map = self.heavy.as_ref().map_or_else(|| stored.heatmap(), |heavy| heavy.histogram(&pair).heatmap());
        let median = |place| result.quantiles.as_ref().map_or(f64::NAN, |quantiles| quantiles.at(place, 0.5));
        let medians: Vec<f64> = (0..self.dimension()).map(median).collect();
        let plane = Plane { pair, through: &medians, time: result.start_time.unwrap_or(0.0) + result.time[self.last] };
        let [x, y] = pair.map(|place| self.coordinate(place));
        Panel {
            series: Vec::from_iter(self.model.and_then(|model| plane.contours(model, &map))),
            heatmap: Some(map),
            ..Panel::new(format!("Density at time {}", self.time()), x, y)
        }
    }

    fn survival(&self) -> Option<Panel> {
        let labels = (0..self.dimension().min(MOST_TAILS)).map(|place| self.coordinate(place));
        Some(self.heavy.as_ref()?.survival(first_of("Tails", MOST_TAILS, self.dimension()), labels))
    }

    /// Without the curves of moments that do not exist.
    fn moments(&self) -> Vec<Panel> {
        let existing = |over_time: &Array2<f64>, order| {
            let shown = |(place, curve)| if self.result.has_moment(place, order) { curve } else { Vec::new() };
            columns(over_time).into_iter().enumerate().map(shown).collect()
        };
        let mut panels =
            self.moment_panels(existing(&self.result.mean, 1), existing(&self.result.variance.mapv(f64::sqrt), 2));
        panels.iter_mut().for_each(|panel| panel.series.retain(|series| !series.points.is_empty()));
        panels.retain(|panel| !panel.series.is_empty());
        panels
    }

    fn variables(&self, variables: &Variables) -> Vec<Panel> {
        let ByVariable { size, spread, velocity_variance, .. } = ByVariable::of(self.result, variables);
        let all = [
            ("Variables", "root mean square", Some(size)),
            ("Spreads between particles", "standard deviation", Some(spread)),
            ("Velocity", "variance", velocity_variance),
        ];
        let panel = |(title, quantity, values): (_, _, Option<Array2<f64>>)| {
            let values = values.filter(|values| values.iter().any(|&value| value > 0.0))?;
            Some(self.panel(title, quantity, columns(&values), |place| variables.variable[place].clone()))
        };
        all.into_iter().filter_map(panel).collect()
    }

    fn moment_panels(&self, means: Vec<Vec<f64>>, deviations: Vec<Vec<f64>>) -> Vec<Panel> {
        if self.dimension() == 1 {
            let label = |place: usize| ["mean", "standard deviation"][place].into();
            return vec![self.panel("Moments", "x", [means, deviations].concat(), label)];
        }
        let label = |place| self.coordinate(place);
        vec![self.panel("Means", "mean", means, label), self.panel("Spreads", "standard deviation", deviations, label)]
    }

    fn distances(&self, to_limit: &Distances) -> Panel {
        let panel = match &self.result.to_posterior {
            Some(to_posterior) => {
                let curves = vec![to_limit.w1.to_vec(), to_posterior.w1.to_vec()];
                self.panel("Distances", "W1", curves, |place| ["to SGLD's limit", "to the posterior"][place].into())
            }
            None => self.panel("Distance from p*", "W1", vec![to_limit.w1.to_vec()], |_| String::new()),
        };
        let floor = Series { mark: Mark::Dashed, ..self.line(std::iter::repeat(to_limit.w1_floor)) };
        panel.scales(Scale::Linear, Scale::Log).with(floor.grey().label("Monte Carlo floor"))
    }

    /// Of the records that are kept only on request.
    fn requested(&self) -> Vec<Panel> {
        let result = self.result;
        let mut panels = Vec::new();
        if let Some(paths) = result.path.clone().map(|paths| paths.into_f64().index_axis_move(Axis(2), 0)) {
            let drawn = paths.rows().into_iter().take(MOST_PATHS).enumerate();
            let quantity = if self.dimension() == 1 { "x" } else { "x[0]" };
            let count = paths.nrows().min(MOST_PATHS);
            let label = |place| if count > COLOURS { String::new() } else { format!("particle {place}") };
            let values = (0..count).map(|place| place as f64).collect();
            panels.push(Panel {
                series: drawn
                    .map(|(place, path)| self.path(path.iter().copied()).colour(place).label(label(place)))
                    .collect(),
                colour_bar: (count > COLOURS).then(|| ColourBar {
                    label: "particle".into(),
                    scale: Scale::Linear,
                    values,
                }),
                ..Panel::new(first_of("Paths", MOST_PATHS, paths.nrows()), "time", quantity)
            });
        }
        if let Some(rates) = &result.acceptance_rate {
            panels.push(self.panel("Acceptance", "share of the steps so far", vec![rates.to_vec()], |_| String::new()));
        }
        if let (Some(variances), None) = (&result.velocity_variance, &result.variables) {
            panels.push(self.panel("Velocity", "variance", columns(variances), |place| self.coordinate(place)));
        }
        if let Some(averages) = &result.averages {
            let label = |place: usize| {
                format!("{} = {}", averages.observable[place], averages.formula[place]).chars().take(40).collect()
            };
            panels.push(self.panel("Averages", "mean", columns(&averages.average), label));
        }
        if let Some(escape) = &result.escape {
            let counts = escape.escaped.iter().zip(&result.count);
            let waiting = counts.map(|(&escaped, &count)| 1.0 - escaped as f64 / count as f64).collect();
            let title = format!("Until {}", escape.condition.chars().take(40).collect::<String>());
            let survival = self.panel(&title, "share still waiting", vec![waiting], |_| String::new());
            panels.push(survival.scales(Scale::Linear, Scale::Log));
            let steps = &Histogram::all(&escape.passage_steps, self.last)[0];
            let times = steps.density(Mark::Bars, result.step_size, result.step_size);
            panels.push(Panel::new("Passage times of those that escaped", "time", "density").with(times));
        }
        panels
    }
}

/// The four panels of the paper's Figure 1.
fn exact_panels(
    law: &ExactLaw,
    posterior: Option<&ExactLaw>,
    histogram: &Histogram,
    mut density: Panel,
    is_heavy: bool,
) -> [Panel; 4] {
    let quantile = |share: f64| law.x[law.cdf.partition_point(|&height| height < share).min(law.x.len() - 1)];
    let outer = if is_heavy { 0.05 } else { 1e-3 };
    let low = histogram.reach().start.min(quantile(outer));
    let high = histogram.reach().end.max(quantile(1.0 - outer));
    let range = Some(low - 0.03 * (high - low)..high + 0.03 * (high - low));
    let curve = |x: &[f64], y: &[f64]| {
        Series::new(Mark::Line, x.iter().copied().zip(y.iter().copied()).step_by(law.x.len() / MOST_POINTS + 1))
    };
    let panel =
        |title, label, y| Panel { x_range: range.clone(), ..Panel::new(title, "x", label).with(curve(&law.x, y)) };
    density.series = vec![
        histogram.density(Mark::Bars, 1.0, POINT_WIDTH * (high - low)).label("particles"),
        curve(&law.x, &law.density).grey().label(if posterior.is_some() { "SGLD's limit" } else { "exact p*" }),
    ];
    density.series.extend(posterior.map(|law| curve(&law.x, &law.density).colour(1).label("posterior")));
    [
        panel("Potential", "U(x)", &law.potential),
        panel("Size of the noise", "M(x)", &law.diffusion),
        panel("Effective potential, −log p*", "V(x)", &law.effective_potential),
        Panel { x_range: range.clone(), ..density },
    ]
}
