//! The summary and the figure of a `converge`.

use super::title::titled;
use crate::number::significant;
use crate::particles::results::{ConvergeResult, Measure, Reflection};
use crate::plot::{Figure, Mark, Panel, Scale, Series};
use crate::report::Summary;
use ndarray::Array2;
use serde_json::json;

/// The slopes that Theorems 1 and 2 promise, and those of a shared path with varying and with constant noise.
const THEOREMS: [(f64, &str); 2] = [(0.5, "slope 1/2 (Theorem 1)"), (0.125, "slope 1/8 (Theorem 2)")];
const STRONG_ORDERS: [(f64, &str); 2] = [(0.5, "slope 1/2"), (1.0, "slope 1")];

/// The verdicts that keep a point out of the fit, and their marks.
const LEFT_OUT: [(Mark, &str); 3] =
    [(Mark::Rings, "at floor"), (Mark::Crosses, "not mixed"), (Mark::Diamonds, "no error")];

/// The share of a panel's height that a line of its legend takes.
const LEGEND_LINE: f64 = 0.06;
/// More rows than this are named only beside their slopes.
const MOST_NAMED_TWICE: usize = 4;

/// Distances over rows of noises and columns of step sizes.
struct DistanceGrid {
    /// The dataset, and what it is called in a figure.
    name: &'static str,
    quantity: &'static str,
    labels: Vec<String>,
    cells: Vec<GridCell>,
    /// Of each row: the slope, its interval and the factor.
    fits: Vec<[f64; 4]>,
}

struct GridCell {
    step_size: f64,
    distance: f64,
    error: f64,
    floor: f64,
    bound: f64,
    covariance: f64,
    posterior_w1: f64,
    diverged: u64,
    verdict: &'static str,
}

impl DistanceGrid {
    /// `None` for a reflection coupling, whose distances are over time.
    fn of(result: &ConvergeResult) -> Option<Self> {
        let w1 = result.wasserstein.as_ref();
        let (name, distance, error, rates) = match (w1, &result.shared_path) {
            (Some(w1), _) => ("w1", &w1.w1, &w1.w1_error, &w1.rates),
            (_, Some(paths)) => ("distance", &paths.distance, &paths.distance_error, &paths.rates),
            _ => return None,
        };
        let quantity = match result.measure {
            Measure::Exact if result.ensemble.laws.posterior.is_some() => "W1 to SGLD's limit",
            Measure::Exact => "W1 to p*",
            Measure::Fine if result.slices > Some(0) => "sliced W1 to the fine run",
            Measure::Fine => "W1 to the fine run",
            Measure::SharedPath | Measure::Reflection => "E|x − y| to the fine chain",
        };
        let cell = |(at, &distance): ((usize, usize), &f64)| {
            let known = |array: Option<&Array2<f64>>| array.map_or(f64::NAN, |array| array[at]);
            let verdict = match () {
                _ if result.diverged[at] > 0 => "diverged",
                _ if distance.is_nan() => "unknown",
                _ if rates.fitted[at] => "fitted",
                _ if w1.is_some_and(|w1| w1.unmixed[at]) => "not mixed",
                _ if error[at].is_nan() && !w1.is_some_and(|w1| w1.at_floor[at]) => "no error",
                _ => "at floor",
            };
            GridCell {
                step_size: result.step_size[at.1],
                distance,
                error: error[at],
                floor: known(w1.map(|w1| &w1.w1_floor)),
                bound: known(w1.map(|w1| &w1.w1_bound)),
                covariance: known(result.covariance.as_ref()),
                posterior_w1: known(result.posterior_w1.as_ref()),
                diverged: result.diverged[at],
                verdict,
            }
        };
        let fit = |row: usize| [rates.slope[row], rates.slope_low[row], rates.slope_high[row], rates.factor[row]];
        let cells = distance.indexed_iter().map(cell).collect();
        Some(Self {
            name,
            quantity,
            labels: result.noise.clone(),
            cells,
            fits: (0..distance.nrows()).map(fit).collect(),
        })
    }

    fn rows(&self) -> impl Iterator<Item = (&String, &[GridCell], [f64; 4])> {
        let cells = self.cells.chunks(self.cells.len() / self.fits.len());
        self.labels.iter().zip(cells).zip(&self.fits).map(|((label, cells), fit)| (label, cells, *fit))
    }

    fn summarise(&self, summary: &mut Summary) {
        summary.fact("measure", self.quantity);
        if let [[slope, low, high, _]] = self.fits[..] {
            [("slope", slope), ("slope_low", low), ("slope_high", high)]
                .into_iter()
                .for_each(|(name, value)| summary.fact(name, value));
        }
        let point = |label: &String, cell: &GridCell| {
            let mut row =
                json!({ "noise": label, "step_size": cell.step_size, self.name: cell.distance, "error": cell.error });
            let known = [
                ("floor", cell.floor),
                ("binning_bound", cell.bound),
                ("covariance", cell.covariance),
                ("posterior_w1", cell.posterior_w1),
            ];
            known.into_iter().filter(|(_, value)| value.is_finite()).for_each(|(name, value)| row[name] = value.into());
            row["verdict"] = cell.verdict.into();
            row
        };
        summary.table(
            "points",
            self.rows().flat_map(|(label, cells, _)| cells.iter().map(move |cell| point(label, cell))),
        );
        let rate = |(label, _, [slope, low, high, _]): (_, _, [f64; 4])| json!({ "noise": label, "slope": slope, "low_95": low, "high_95": high });
        summary.table("rates", self.rows().map(rate));
        for (verdict, cure) in [
            ("at floor", "more particles"),
            ("not mixed", "a longer --time"),
            ("no error", "more particles, or lighter tails"),
        ] {
            if self.cells.iter().any(|cell| cell.verdict == verdict) {
                summary.note(format!("points marked `{verdict}` are left out of the fit; they need {cure}"));
            }
        }
        note_divergence(self.cells.iter().map(|cell| cell.diverged).sum(), summary);
    }

    fn panel(&self) -> Panel {
        let mut panel = Panel::new(format!("{} against the step", self.quantity), "step size", self.quantity)
            .scales(Scale::Log, Scale::Log);
        let points = |cells: &[GridCell], mark, verdict| {
            let cells = || cells.iter().filter(move |cell| cell.verdict == verdict);
            Series::new(mark, cells().map(|cell| (cell.step_size, cell.distance)))
                .errors(cells().map(|cell| 1.96 * cell.error))
        };
        for (colour, (label, cells, [slope, _, _, factor])) in self.rows().enumerate() {
            let label = if self.fits.len() <= MOST_NAMED_TWICE { label.as_str() } else { "" };
            let fitted = points(cells, Mark::Dots, "fitted").label(label);
            let line =
                Series::new(Mark::Line, fitted.points.iter().map(|&(step, _)| (step, factor * step.powf(slope))));
            let left_out = LEFT_OUT.map(|(mark, verdict)| points(cells, mark, verdict));
            panel.series.extend([line, fitted].into_iter().chain(left_out).map(|series| series.colour(colour)));
        }
        for (mark, verdict) in LEFT_OUT {
            if self.cells.iter().any(|cell| cell.verdict == verdict) {
                panel.series.push(Series::new(mark, []).grey().label(format!("{verdict}, not fitted")));
            }
        }

        let steps = self.steps();
        let measured = || self.cells.iter().filter(|cell| cell.distance.is_finite());
        let top = measured().map(|cell| cell.distance).reduce(f64::max).unwrap_or(1.0);
        let diverged = self.cells.iter().filter(|cell| cell.diverged > 0).map(|cell| (cell.step_size, 2.0 * top));
        let diverged = Series::new(Mark::Diamonds, diverged).grey().label("diverged, no distance");
        panel.series.extend(Some(diverged).filter(|series| !series.points.is_empty()));
        let largest = measured().map(|cell| cell.step_size).fold(f64::NAN, f64::max);
        let highest =
            measured().filter(|cell| cell.step_size == largest).map(|cell| cell.distance).fold(f64::NAN, f64::max);
        panel.series.extend(self.guides(|slope, step| 1.3 * highest * (step / largest).powf(slope)));
        let floor = self.cells.iter().map(|cell| cell.floor).fold(f64::NAN, f64::max);
        if floor.is_finite() {
            panel
                .series
                .push(Series::new(Mark::Line, steps.map(|step| (step, floor))).grey().label("Monte Carlo floor"));
        }
        panel
    }

    /// The slope between each two neighbouring steps, which shows where one power law does not fit.
    fn slopes(&self) -> Panel {
        let mut panel = Panel::new("Local slopes; fitted slope and 95% interval", "step size", "slope")
            .scales(Scale::Log, Scale::Linear);
        for (colour, (label, cells, [slope, low, high, _])) in self.rows().enumerate() {
            let mut cells: Vec<&GridCell> = cells.iter().filter(|cell| cell.verdict == "fitted").collect();
            cells.sort_by(|a, b| a.step_size.total_cmp(&b.step_size));
            let local = |pair: &[&GridCell]| {
                let run = (pair[1].step_size / pair[0].step_size).ln();
                let [a, b] = [pair[0], pair[1]];
                let error = 1.96 * (a.error / a.distance).hypot(b.error / b.distance) / run;
                (((a.step_size * b.step_size).sqrt(), (b.distance / a.distance).ln() / run), error)
            };
            let (points, errors): (Vec<_>, Vec<_>) = cells.windows(2).map(local).unzip();
            let fit = if slope.is_finite() { format!("{slope:.2} ({low:.2} to {high:.2})") } else { "no fit".into() };
            let dots = Series::new(Mark::Dots, points.clone()).errors(errors).label(format!("{label}: {fit}"));
            panel.series.extend([Series::new(Mark::Line, points).colour(colour), dots.colour(colour)]);
        }
        panel.series.extend(self.guides(|slope, _| slope));
        let highest = panel.series.iter().flat_map(|series| &series.points).map(|point| point.1).fold(1.0, f64::max);
        let legend = LEGEND_LINE * (self.fits.len() + 2).min(10) as f64;
        Panel { y_range: Some(-0.1..(highest + 0.2) / (1.0 - legend)), ..panel }
    }

    fn distances_to_posterior(&self) -> Option<Panel> {
        let mut panel = Panel::new("W1 to the posterior against the step", "step size", "W1 to the posterior");
        for (colour, (label, cells, _)) in self.rows().enumerate() {
            let points = cells.iter().map(|cell| (cell.step_size, cell.posterior_w1));
            panel.series.push(Series::new(Mark::Dots, points).colour(colour).label(label));
        }
        self.cells.iter().any(|cell| cell.posterior_w1.is_finite()).then(|| panel.scales(Scale::Log, Scale::Log))
    }

    /// The least and the greatest step.
    fn steps(&self) -> [f64; 2] {
        [f64::min, f64::max].map(|pick| self.cells.iter().map(|cell| cell.step_size).fold(f64::NAN, pick))
    }

    /// A dashed line for each slope that theory gives, at the `height` for that slope and a step.
    fn guides(&self, height: impl Fn(f64, f64) -> f64) -> impl Iterator<Item = Series> {
        let slopes = if self.name == "w1" { THEOREMS } else { STRONG_ORDERS };
        let steps = self.steps();
        slopes.into_iter().zip([None, Some(7)]).map(move |((slope, label), colour)| {
            Series { colour, ..Series::new(Mark::Dashed, steps.map(|step| (step, height(slope, step)))) }.label(label)
        })
    }
}

fn note_divergence(diverged: u64, summary: &mut Summary) {
    summary.fact("diverged", diverged);
    if diverged > 0 {
        summary.note(format!(
            "{diverged} particles diverged; their step sizes have no distance, and the others are unchanged"
        ));
    }
}

fn summarise_reflection(result: &ConvergeResult, reflection: &Reflection, summary: &mut Summary) {
    let Reflection { record_time, distance, met, contraction_rate, .. } = reflection;
    summary.fact("measure", "E|x − y| under reflection coupling");
    if contraction_rate.len() == 1 {
        summary.fact("contraction_rate", contraction_rate[0]);
    }
    if distance[(0, 0)] == 0.0 {
        summary.note("both chains start at one point, so there is no distance to contract; take another --y0");
    }
    let row = |(place, step_size): (usize, &f64)| {
        let last = (place, record_time.row(place).iter().rposition(|time| time.is_finite()).unwrap_or(0));
        let rate = contraction_rate[place];
        json!({ "step_size": step_size, "distance": distance[last], "met": met[last], "contraction_rate": rate })
    };
    summary.table("couplings", result.step_size.iter().enumerate().map(row));
    note_divergence(result.diverged.sum(), summary);
}

pub(super) fn summarise(result: &ConvergeResult, summary: &mut Summary) {
    summary.fact("time", result.end_time);
    if let Some(fine_step) = result.fine_step {
        summary.fact("fine_step", fine_step);
    }
    if result.reference_diverged > Some(0) {
        summary.note("the fine run diverged, so there is nothing to measure against");
    }
    if let Some(grid) = DistanceGrid::of(result) {
        grid.summarise(summary);
    }
    if let Some(reflection) = &result.reflection {
        summarise_reflection(result, reflection, summary);
    }
}

pub fn figure(result: &ConvergeResult) -> Figure {
    let time = format!("to time {}", significant(result.end_time, 6));
    let Some(reflection) = &result.reflection else {
        let panels = |grid: DistanceGrid| [Some(grid.panel()), Some(grid.slopes()), grid.distances_to_posterior()];
        let panels = DistanceGrid::of(result).into_iter().flat_map(panels).flatten();
        return titled(&result.ensemble, &time, panels.collect());
    };
    let mut distance = Panel::new("Distance between the chains", "time", "E|x − y|").scales(Scale::Linear, Scale::Log);
    let mut met = Panel::new("Pairs that have met", "time", "share");
    for (place, step_size) in result.step_size.iter().enumerate() {
        let times = reflection.record_time.row(place).to_vec();
        let line = |curves: &Array2<f64>| Series::of(Mark::Line, &times, &curves.row(place).to_vec()).colour(place);
        let label = format!("step {step_size}: rate {}", significant(reflection.contraction_rate[place], 3));
        distance.series.push(line(&reflection.distance).label(label));
        met.series.push(line(&reflection.met));
    }
    titled(&result.ensemble, &format!("reflection coupling {time}"), vec![distance, met])
}
