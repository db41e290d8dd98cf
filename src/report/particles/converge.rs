//! The summary and the figure of a `converge`.

use super::lengths;
use crate::error::Result;
use crate::number::significant;
use crate::plot::{Mark, Panel, Scale, Series};
use crate::report::Summary;
use crate::store::Reader;
use serde_json::{Value, json};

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
struct Grid {
    /// The dataset, and what it is called in a figure.
    name: &'static str,
    quantity: &'static str,
    labels: Vec<String>,
    cells: Vec<Cell>,
    /// Of each row: the slope, its interval and the factor.
    fits: Vec<[f64; 4]>,
}

struct Cell {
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

impl Grid {
    fn read(file: &Reader) -> Result<Self> {
        let (name, quantity) = match file.text("measure")?.as_str() {
            "shared-path" => ("distance", "E|x − y| to the fine chain"),
            "exact" if file.has("posterior") => ("w1", "W1 to SGLD's limit"),
            "exact" => ("w1", "W1 to p*"),
            _ if file.attribute::<u64>("slices")? > 0 => ("w1", "sliced W1 to the fine run"),
            _ => ("w1", "W1 to the fine run"),
        };
        let [rows, columns] = lengths(file, name)?;
        let steps: Vec<f64> = file.array_of("step_size", columns)?;
        let array = |name: &str| {
            if file.has(name) { file.array_of(name, rows * columns) } else { Ok(vec![f64::NAN; rows * columns]) }
        };
        let names = [
            name,
            &format!("{name}_error"),
            "w1_floor",
            "w1_bound",
            "covariance",
            "diverged",
            "fitted",
            "unmixed",
            "at_floor",
            "posterior_w1",
        ];
        let arrays = names.into_iter().map(array).collect::<Result<Vec<_>>>()?;
        let cell = |place: usize| {
            let [distance, error, floor, bound, covariance, diverged, fitted, unmixed, at_floor, posterior_w1] =
                std::array::from_fn(|array| arrays[array][place]);
            let verdict = match () {
                _ if diverged > 0.0 => "diverged",
                _ if distance.is_nan() => "unknown",
                _ if fitted == 1.0 => "fitted",
                _ if unmixed == 1.0 => "not mixed",
                _ if error.is_nan() && at_floor != 1.0 => "no error",
                _ => "at floor",
            };
            Cell {
                step_size: steps[place % columns],
                distance,
                error,
                floor,
                bound,
                covariance,
                posterior_w1,
                diverged: diverged as u64,
                verdict,
            }
        };
        let fits =
            ["slope", "slope_low", "slope_high", "factor"].into_iter().map(|name| file.array_of::<f64>(name, rows));
        let fits = fits.collect::<Result<Vec<_>>>()?;
        let fits = (0..rows).map(|row| std::array::from_fn(|part| fits[part][row])).collect();
        Ok(Self { name, quantity, labels: file.labels("noise")?, cells: (0..rows * columns).map(cell).collect(), fits })
    }

    fn rows(&self) -> impl Iterator<Item = (&String, &[Cell], [f64; 4])> {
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
        let point = |label: &String, cell: &Cell| {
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
        let points = |cells: &[Cell], mark, verdict| {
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

        let (steps, measured) = (self.steps(), || self.cells.iter().filter(|cell| cell.distance.is_finite()));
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
            let mut cells: Vec<&Cell> = cells.iter().filter(|cell| cell.verdict == "fitted").collect();
            cells.sort_by(|a, b| a.step_size.total_cmp(&b.step_size));
            let local = |pair: &[&Cell]| {
                let (run, [a, b]) = ((pair[1].step_size / pair[0].step_size).ln(), [pair[0], pair[1]]);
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
        let (slopes, steps) = (if self.name == "w1" { THEOREMS } else { STRONG_ORDERS }, self.steps());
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

/// A reflection coupling at one step size.
struct Reflection {
    step_size: f64,
    rate: f64,
    /// Over time: the time, the distance and the share that has met.
    curves: [Vec<f64>; 3],
}

impl Reflection {
    fn all(file: &Reader) -> Result<Vec<Self>> {
        let [steps, records] = lengths(file, "distance")?;
        let (step_sizes, rates) = (file.array_of("step_size", steps)?, file.array_of("contraction_rate", steps)?);
        let arrays =
            ["record_time", "distance", "met"].into_iter().map(|name| file.array_of::<f64>(name, steps * records));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let curves = |place: usize| std::array::from_fn(|array| arrays[array][place * records..][..records].to_vec());
        Ok((0..steps)
            .map(|place| Self { step_size: step_sizes[place], rate: rates[place], curves: curves(place) })
            .collect())
    }

    fn row(&self) -> Value {
        let last = self.curves[0].iter().rposition(|time| time.is_finite()).unwrap_or(0);
        json!({ "step_size": self.step_size, "distance": self.curves[1][last], "met": self.curves[2][last], "contraction_rate": self.rate })
    }
}

pub fn summarise(file: &Reader, summary: &mut Summary) -> Result<()> {
    summary.fact("time", file.attribute::<f64>("end_time")?);
    if file.has_attribute("fine_step") {
        summary.fact("fine_step", file.attribute::<f64>("fine_step")?);
    }
    if file.has_attribute("reference_diverged") && file.attribute::<u64>("reference_diverged")? > 0 {
        summary.note("the fine run diverged, so there is nothing to measure against");
    }
    if file.text("measure")? != "reflection" {
        return Grid::read(file).map(|grid| grid.summarise(summary));
    }
    let couplings = Reflection::all(file)?;
    summary.fact("measure", "E|x − y| under reflection coupling");
    if let [only] = &couplings[..] {
        summary.fact("contraction_rate", only.rate);
    }
    if couplings[0].curves[1][0] == 0.0 {
        summary.note("both chains start at one point, so there is no distance to contract; take another --y0");
    }
    summary.table("couplings", couplings.iter().map(Reflection::row));
    note_divergence(file.array::<u64>("diverged")?.iter().sum(), summary);
    Ok(())
}

pub fn panels(file: &Reader) -> Result<(String, Vec<Panel>)> {
    let time = format!("to time {}", significant(file.attribute("end_time")?, 6));
    if file.text("measure")? != "reflection" {
        let grid = Grid::read(file)?;
        return Ok((time, [grid.panel(), grid.slopes()].into_iter().chain(grid.distances_to_posterior()).collect()));
    }
    let mut distance = Panel::new("Distance between the chains", "time", "E|x − y|").scales(Scale::Linear, Scale::Log);
    let mut met = Panel::new("Pairs that have met", "time", "share");
    for (colour, Reflection { step_size, rate, curves }) in Reflection::all(file)?.into_iter().enumerate() {
        let label = format!("step {step_size}: rate {}", significant(rate, 3));
        distance.series.push(Series::of(Mark::Line, &curves[0], &curves[1]).colour(colour).label(label));
        met.series.push(Series::of(Mark::Line, &curves[0], &curves[2]).colour(colour));
    }
    Ok((format!("reflection coupling {time}"), vec![distance, met]))
}
