//! The statistics of a `sample`.

use super::losses;
use super::pooled::pooled;
use super::tails::{FinalPositions, NoiseTail};
use crate::dynamics::DIVERGENCE;
use crate::formula::name;
use crate::job::RunInfo;
use crate::particles::engine::accumulator::Accumulator;
use crate::particles::engine::backend::RecordGrid;
use crate::particles::engine::ensemble::Shape;
use crate::particles::engine::histograms::Histograms;
use crate::particles::engine::real::Real;
use crate::particles::engine::tally::{Moments, Record, Tallies};
use crate::particles::results::{Averages, Distances, EnsembleInfo, Escape, SampleResult, Variables};
use crate::particles::statistics::distance::{Distance, Distribution, FixedLaw};
use crate::particles::statistics::exact::ExactLaw;
use crate::particles::statistics::mixing;
use crate::particles::statistics::uncertainty::{self, Families, Withheld};
use crate::store::Status;
use ndarray::{Array1, Array2};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::ops::Range;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SampleAnalysis {
    pub step_size: f64,
    /// The `t` of step 0, if the model uses `t` or the user gave one.
    pub start_time: Option<f64>,
    #[serde(default)]
    pub families: Families,
    /// The law or the method.
    pub noise: String,
    pub covariance: Option<f64>,
    /// That of the limit SDE, where it is another.
    pub limit_covariance: Option<f64>,
    /// The scheme or the optimizer, unless it is Euler.
    pub scheme: Option<String>,
    /// How many times as fast as the overdamped SDE it runs, or 0 if its limit is another equation.
    #[serde(default = "as_fast")]
    pub speed: f64,
    /// Under a schedule, the sum of the factors on the step size at each record.
    pub elapsed: Option<Vec<f64>>,
    /// The same at each row of paths that have their own stride.
    pub elapsed_in_paths: Option<Vec<f64>>,
    /// Each one's name and formula.
    pub averages: Vec<[String; 2]>,
    pub escape: Option<String>,
    /// What the coordinates are called, if they are pooled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub coordinates: Vec<String>,
    /// Each one's name and shape, in a model too large to be shown by coordinate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<(String, Vec<usize>)>,
    #[serde(default)]
    pub noise_tail: Option<NoiseTail>,
}

fn as_fast() -> f64 {
    1.0
}

/// A result in the making.
struct Statistics<'a, T> {
    analysis: &'a SampleAnalysis,
    shape: &'a Shape,
    accumulator: &'a Accumulator<T>,
    tallies: &'a Tallies,
    first_particle: u64,
    /// The factor by which shared starts raise the variance of a mean at the last record.
    inflation: f64,
    warnings: Vec<String>,
}

impl SampleAnalysis {
    fn times(&self, grid: RecordGrid, elapsed: &Option<Vec<f64>>) -> Array1<f64> {
        (0..grid.rows()).map(|row| steps_to(row, grid, elapsed) * self.step_size).collect()
    }

    /// All but the positions and the paths.
    pub fn result<T: Real>(
        &self,
        run: RunInfo,
        mut ensemble: EnsembleInfo,
        shape: &Shape,
        accumulator: &Accumulator<T>,
        first_particle: u64,
    ) -> SampleResult {
        let tallies = &accumulator.tallies;
        let coordinate = |place: usize| accumulator.finished(shape).map(move |state| state[place].into()).collect();
        let features = shape.variables.places(name::POSITION).map(coordinate).flat_map(uncertainty::bin_features);
        let inflation = self.families.inflation(tallies.last().particles, first_particle, features);
        let mut statistics =
            Statistics { analysis: self, shape, accumulator, tallies, first_particle, inflation, warnings: Vec::new() };

        let averages = (!self.averages.is_empty()).then(|| statistics.averages());
        let escape = self.escape.as_ref().map(|condition| statistics.escape(condition));
        let has_ended = run.status != Status::Interrupted;
        let laws = [("w1", &ensemble.laws.limit), ("posterior w1", &ensemble.laws.posterior)];
        let [to_limit, to_posterior] =
            laws.map(|(subject, law)| law.as_ref().filter(|_| has_ended).map(|law| statistics.distances(subject, law)));
        let pooled = accumulator.pool.as_ref().filter(|_| has_ended).map(|pool| {
            let formulas = self.averages.iter().map(|[name, _]| name.clone()).collect();
            pooled(pool, [self.coordinates.clone(), formulas], tallies.last().diverged(), &mut ensemble)
        });
        let last = FinalPositions { shape, accumulator, inflation };
        let tails = last.tails(self.noise_tail.as_ref(), run.status == Status::Complete);

        let [loss, test_loss] = losses::curves(accumulator.losses.as_ref(), tallies.rows(), &self.families);
        let step: Array1<u64> = (0..tallies.rows()).map(|row| shape.records.step_of(row)).collect();
        let of_position = |statistic| statistics.over_time(shape.channels.places(name::POSITION), statistic);
        let joint = shape.layout.histograms.iter().find(|set| set.name == "joint");
        let histogram = Histograms::of(tallies, "histogram");
        let mut result = SampleResult {
            // Those of the average particle, so that a shorter run discards no more work than it costs.
            steps_done: (!has_ended).then(|| (run.progress * shape.records.steps as f64).ceil() as u64),
            run,
            ensemble,
            step_size: self.step_size,
            noise: self.noise.clone(),
            covariance: self.covariance,
            start_time: self.start_time,
            limit_covariance: self.limit_covariance,
            scheme: self.scheme.clone(),
            time: self.times(shape.records, &self.elapsed).slice_move(ndarray::s![..tallies.rows()]),
            velocity_variance: shape.channels.find(name::VELOCITY).map(|v| statistics.over_time(v, Moments::variance)),
            acceptance_rate: shape.channels.find(name::REJECTIONS).map(|channel| {
                let rejections = statistics.over_time(channel, Moments::average);
                1.0 - &rejections.column(0) / &step.mapv(|step| step.max(1) as f64)
            }),
            step,
            count: tallies.iter().map(|record| record.moments[0].count as u64).collect(),
            diverged: tallies.iter().map(|record| record.diverged()).collect(),
            mean: of_position(Moments::average),
            variance: of_position(Moments::variance),
            third_cumulant: of_position(Moments::third_cumulant),
            loss,
            test_loss,
            quantiles: (has_ended && histogram.is_some()).then(|| last.quantiles()),
            tails,
            to_limit,
            to_posterior,
            averages,
            escape,
            pooled,
            path_time: shape.path_grid().map(|grid| self.times(grid, &self.elapsed_in_paths)),
            variables: (!self.variables.is_empty()).then(|| Variables::new(&self.variables)),
            histogram,
            joint: Histograms::of(tallies, "joint"),
            joint_coordinates: joint.map(|set| ndarray::arr2(&set.channels).mapv(|channel| channel as u32)),
            position: None,
            velocity: None,
            path: None,
            kept: accumulator.finished(shape).count(),
        };
        if has_ended && !result.is_few_chains() {
            result.ensemble.warnings.append(&mut statistics.warnings);
            // Mixing is judged by distances and spreads, which a few particles decide where there is no variance.
            if result.tails.as_ref().is_none_or(|tails| tails.all_have_moment(2)) {
                result.ensemble.warnings.extend(statistics.mixing_warning(result.ensemble.laws.limit.as_ref()));
            }
        }
        result
    }
}

/// The steps up to a row, each counted with its factor if there are sums of those.
fn steps_to(row: usize, grid: RecordGrid, elapsed: &Option<Vec<f64>>) -> f64 {
    elapsed.as_ref().map_or(grid.step_of(row) as f64, |sums| sums[row])
}

/// A channel's moments. A formula that has no value for some particle has none.
fn whole(record: Record, channel: usize) -> Option<Moments> {
    Some(record.moments[channel]).filter(|moments| moments.count == record.moments[0].count)
}

impl<T: Real> Statistics<'_, T> {
    /// The error, or NaN and a warning.
    fn shown(&mut self, subject: &str, error: Result<f64, Withheld>) -> f64 {
        error.unwrap_or_else(|reason| {
            self.warnings.push(format!("{subject} has no standard error: {reason}"));
            f64::NAN
        })
    }

    fn over_time(&self, channels: Range<usize>, statistic: fn(&Moments) -> f64) -> Array2<f64> {
        Array2::from_shape_fn((self.tallies.rows(), channels.len()), |(row, place)| {
            whole(self.tallies.row(row), channels.start + place).map_or(f64::NAN, |moments| statistic(&moments))
        })
    }

    fn averages(&mut self) -> Averages {
        let Self { analysis: SampleAnalysis { averages, families, .. }, tallies, shape, .. } = *self;
        let channels = shape.channels.places(name::AVERAGE);
        let average_error = Array2::from_shape_fn((tallies.rows(), averages.len()), |(row, place)| {
            let record = tallies.row(row);
            let position = &record.moments[shape.channels.places(name::POSITION)];
            let is_point = record.particles > 1 && position.iter().all(|x| x.least == x.most);
            match whole(record, channels.start + place).filter(|moments| moments.count > 0.0) {
                None => f64::NAN,
                Some(_) if is_point => 0.0,
                // Only the last positions are kept, so only they can show that the starts are forgotten.
                // A pooled run shows the averages over its steps instead, and so has no warning about these.
                Some(moments) if row + 1 == tallies.rows() && self.accumulator.pool.is_some() => {
                    uncertainty::of_mean(&moments, self.inflation).unwrap_or(f64::NAN)
                }
                Some(moments) if row + 1 == tallies.rows() => {
                    let subject = format!("the average of `{}`", averages[place][1]);
                    self.shown(&subject, uncertainty::of_mean(&moments, self.inflation))
                }
                Some(moments) => {
                    uncertainty::of_mean(&moments, families.greatest_inflation(record.particles)).unwrap_or(f64::NAN)
                }
            }
        });
        let (observable, formula) = averages.iter().cloned().map(<(_, _)>::from).unzip();
        Averages { observable, formula, average: self.over_time(channels, Moments::average), average_error }
    }

    fn escape(&mut self, condition: &str) -> Escape {
        let Self { analysis: SampleAnalysis { step_size, families, .. }, shape, tallies, .. } = *self;
        let passage = |record: Record| record.moments[shape.channels.places(name::PASSAGE_STEPS).start];
        let [position, running, waited] =
            [name::POSITION, name::RUNNING, name::PASSAGE_STEPS].map(|name| shape.variables.places(name));
        let time = |state: &[T]| {
            let is_sound = state[position.clone()].iter().all(|x| x.abs() < T::of(DIVERGENCE));
            let has_stopped = state[running.start].into() == 0.0;
            if is_sound && has_stopped { state[waited.start].into() * step_size } else { f64::NAN }
        };
        let times: Array1<f64> = self.accumulator.finished(shape).map(time).collect();

        // An unfinished path counts with the whole length of the run, so the mean is then a lower bound.
        let last = tallies.last();
        let length = steps_to(tallies.rows() - 1, shape.records, &self.analysis.elapsed);
        let count = last.moments[0].count - passage(last).count;
        let all =
            passage(last).merged(Moments { count, mean: length, least: length, most: length, ..Moments::default() });
        let counted = std::iter::once_with(|| times.iter().map(|time| time.min(length * step_size)).collect());
        let inflation = families.inflation(last.particles, self.first_particle, counted);
        // Each unfinished path has about as long still to go as a new one.
        let shortfall = all.average() * count / all.count;
        let error = uncertainty::of_mean(&all, inflation)
            .and_then(|error| if shortfall > error / 2.0 { Err(Withheld::Unfinished) } else { Ok(error) });
        Escape {
            condition: condition.into(),
            escaped: tallies.iter().map(|record| passage(record).count as u64).collect(),
            unfinished: count as u64,
            mean_passage_time: all.average() * step_size,
            mean_passage_time_error: self.shown("the mean passage time", error) * step_size,
            passage_time: Some(times).filter(|times| !times.is_empty()),
            passage_steps: Histograms::of(tallies, name::PASSAGE_STEPS).expect("an escape has a histogram"),
        }
    }

    fn distances(&mut self, subject: &str, law: &ExactLaw) -> Distances {
        let Self { tallies, inflation, .. } = *self;
        let sample = |record: Record| Distribution::binned(record, record.layout.binnings().next()?);
        let reference = FixedLaw::new(law.distribution());
        let of_row = |row| sample(tallies.row(row)).map_or([f64::NAN; 2], |sample| reference.w1(&sample)).into();
        let (w1, bounds): (Vec<f64>, Vec<f64>) = (0..tallies.rows()).into_par_iter().map(of_row).unzip();
        let mut last = Distance::UNKNOWN;
        if let Some(sample) = sample(tallies.last()) {
            last = sample.distance(&law.distribution());
            let error = uncertainty::check_distance(&tallies.last().moments[0], inflation).map(|()| last.error);
            last.error = self.shown(subject, error);
        }
        Distances {
            w1: w1.into(),
            w1_bound: bounds.into(),
            w1_error: last.error * inflation.sqrt(),
            w1_floor: last.floor * inflation.sqrt(),
        }
    }

    fn mixing_warning(&self, law: Option<&ExactLaw>) -> Option<String> {
        let Self { analysis, tallies, shape, .. } = *self;
        if tallies.last().diverged() > 0 || self.accumulator.done == 0 {
            return None;
        }
        if mixing::is_still(tallies, shape.dimension) {
            return Some("nothing moved: the particles are at every record where they started".into());
        }
        let should_settle = analysis.start_time.is_none() && analysis.escape.is_none() && analysis.elapsed.is_none();
        if !shape.layout.histograms.iter().any(|set| set.name == "histogram") {
            return should_settle.then(|| mixing::warning_by_spread(tallies, shape, analysis.step_size)).flatten();
        }
        should_settle
            .then(|| mixing::warning(tallies, shape.records, analysis.step_size, analysis.speed, law))
            .flatten()
    }
}
