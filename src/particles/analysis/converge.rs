//! The distances and rates of a `converge`.

use super::wasserstein::{CLEAR_OF_FLOOR, STILL_TO_MOVE, check_distance, distributions, is_moving, sliced};
use crate::formula::name;
use crate::job::RunInfo;
use crate::particles::engine::ensemble::Shape;
use crate::particles::engine::tally::{Moments, Record, Tallies};
use crate::particles::results::{
    ConvergeResult, EnsembleInfo, FinalMoments, Measure, Rates, Reflection, SharedPath, Wasserstein,
};
use crate::particles::statistics::distance::{Distance, Distribution};
use crate::particles::statistics::exact::ExactLaw;
use crate::particles::statistics::fit::{PowerLaw, contraction_rate};
use crate::particles::statistics::uncertainty::{self, Withheld};
use crate::particles::statistics::{mixing, relaxation};
use ndarray::{Array2, Array3, Axis, Zip};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The grid, whose ensembles come a row of step sizes after another. A fine run follows them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ConvergeAnalysis {
    pub measure: Measure,
    pub time: f64,
    pub step_sizes: Vec<f64>,
    pub labels: Vec<String>,
    /// For a finite sum, the κ of each cell, and that of the limit.
    pub covariances: Vec<f64>,
    pub covariance: f64,
    pub fine_step: f64,
    /// The rows that do not approach p* as the overdamped SDE does.
    #[serde(default)]
    pub underdamped_rows: Vec<usize>,
}

/// The tallies of each cell that has come to its end with every particle.
type Cells<'a> = Array2<Option<&'a Tallies>>;

impl ConvergeAnalysis {
    pub fn result(
        &self,
        run: RunInfo,
        mut ensemble: EnsembleInfo,
        shapes: &[Shape],
        all: &[&Tallies],
    ) -> ConvergeResult {
        let particles = ensemble.particles;
        let is_whole = |last: Record| last.particles == particles && particles > 0 && last.diverged() == 0;
        let finished: Vec<Option<&Tallies>> = all.iter().map(|&cell| is_whole(cell.last()).then_some(cell)).collect();
        let cells: Cells = self.grid(finished.iter().copied());
        let channels = &shapes[0].channels;
        let has_fine_run = self.measure == Measure::Fine;

        let mut withheld = None;
        let wasserstein = match (self.measure, &ensemble.laws.limit) {
            (Measure::SharedPath | Measure::Reflection, _) => None,
            (_, Some(law)) => Some(self.wasserstein(&cells, Some(vec![law.distribution()]), Some(law), &mut withheld)),
            (_, None) => {
                let fine = finished[all.len() - 1];
                withheld = fine.and_then(|fine| check_distance(fine).err());
                Some(self.wasserstein(&cells, fine.and_then(|fine| distributions(fine.last())), None, &mut withheld))
            }
        };
        let shared_path = (self.measure == Measure::SharedPath)
            .then(|| self.shared_path(&cells, channels.places(name::DISTANCE).start, &mut withheld));
        let posterior_w1 = ensemble.laws.posterior.as_ref().map(|posterior| {
            let reference = [posterior.distribution()];
            let w1 = |cell: Option<&Tallies>| Some(sliced(&distributions(cell?.last())?, &reference).w1);
            cells.mapv(|cell| w1(cell).unwrap_or(f64::NAN))
        });

        ensemble.warnings.extend(withheld.map(|reason| format!("some distances have no standard error: {reason}")));
        let coordinates = channels.places(name::POSITION).len() + channels.places(name::SECOND_POSITION).len();
        if cells.iter().flatten().any(|cell| mixing::is_still(cell, coordinates)) {
            ensemble.warnings.push("nothing moved in some cells: their particles end where they started".into());
        }
        ConvergeResult {
            run,
            ensemble,
            measure: self.measure,
            end_time: self.time,
            fine_step: matches!(self.measure, Measure::Fine | Measure::SharedPath).then_some(self.fine_step),
            slices: has_fine_run.then(|| channels.places(name::SLICE).len() as u64),
            reference_diverged: has_fine_run.then(|| all[all.len() - 1].last().diverged()),
            step_size: self.step_sizes.clone().into(),
            noise: self.labels.clone(),
            diverged: self.grid(all.iter().map(|cell| cell.last().diverged())),
            covariance: (!self.covariances.is_empty()).then(|| self.grid(self.covariances.iter().copied())),
            moments: final_moments(&cells, channels.places(name::POSITION)),
            second_moments: channels.find(name::SECOND_POSITION).map(|second| final_moments(&cells, second)),
            posterior_w1,
            wasserstein,
            shared_path,
            reflection: (self.measure == Measure::Reflection).then(|| self.reflection(&cells, shapes)),
        }
    }

    /// The first of these values, one for each cell.
    fn grid<V>(&self, values: impl IntoIterator<Item = V>) -> Array2<V> {
        let rows = self.labels.len();
        let columns = self.step_sizes.len();
        let values = values.into_iter().take(rows * columns).collect();
        Array2::from_shape_vec((rows, columns), values).expect("there is a value for each cell")
    }

    /// `withheld` is why some W1 has no error. If it is set already, none has one.
    fn wasserstein(
        &self,
        cells: &Cells,
        reference: Option<Vec<Distribution>>,
        law: Option<&ExactLaw>,
        withheld: &mut Option<Withheld>,
    ) -> Wasserstein {
        let measure = |cell: Option<&Tallies>| Some(sliced(&distributions(cell?.last())?, reference.as_ref()?));
        let listed: Vec<_> = cells.iter().copied().collect();
        let measured: Vec<_> = listed.into_par_iter().map(|cell| measure(cell).unwrap_or(Distance::UNKNOWN)).collect();
        let distances = self.grid(measured);
        let reasons = cells.mapv(|cell| withheld.or(cell.and_then(|cell| check_distance(cell).err())));
        *withheld = reasons.iter().find_map(|reason| *reason);

        let w1 = distances.mapv(|one| one.w1);
        let error = |one: &Distance, reason: &Option<_>| if reason.is_some() { f64::NAN } else { one.error };
        let w1_error = Zip::from(&distances).and(&reasons).map_collect(error);
        let at_floor = distances.mapv(|one| one.w1 < (CLEAR_OF_FLOOR * one.floor).max(one.bound));
        let unmixed = law.map_or(cells.mapv(|_| false), |law| self.unmixed(cells, &distances, law));
        Wasserstein {
            rates: self.rates(&w1, &w1_error, !(&at_floor | &unmixed)),
            w1,
            w1_error,
            w1_floor: distances.mapv(|one| one.floor),
            w1_bound: distances.mapv(|one| one.bound),
            at_floor,
            unmixed,
        }
    }

    fn unmixed(&self, cells: &Cells, distances: &Array2<Distance>, law: &ExactLaw) -> Array2<bool> {
        // A slow drift hides in the particles' noise, but not in the limit's own law.
        let start = cells.iter().flatten().find_map(|cell| distributions(cell.row(0)));
        let remaining = start.map_or(0.0, |start| relaxation::remaining(law, &start[0], self.time));
        Array2::from_shape_fn(cells.dim(), |(row, column)| {
            let Distance { w1, floor, .. } = distances[(row, column)];
            let is_early =
                !self.underdamped_rows.contains(&row) && remaining > STILL_TO_MOVE * w1.max(CLEAR_OF_FLOOR * floor);
            // Chains behind a barrier do not move, but they stay far from the law whatever the step. So do those of
            // another covariance, which are left to show it.
            let least = distances.row(row).fold(f64::INFINITY, |least, one| one.w1.min(least));
            let most = distances.row(row).fold(0.0, |most, one| one.w1.max(most));
            let own = self.covariances.get(row * cells.ncols() + column);
            let is_apart = own.is_some_and(|own| (own / self.covariance - 1.0).abs() > 1e-6);
            let is_trapped = || !is_apart && cells.ncols() > 1 && least > 0.25 * law.spread() && least > 0.9 * most;
            cells[(row, column)].is_some_and(|cell| is_early || is_moving(cell, w1) || is_trapped())
        })
    }

    fn shared_path(&self, cells: &Cells, channel: usize, withheld: &mut Option<Withheld>) -> SharedPath {
        let distances = cells.mapv(|cell| cell.map(|cell| cell.last().moments[channel]));
        *withheld = distances.iter().flatten().find_map(|moments| distance_error(moments).err());
        let distance = distances.mapv(|moments| moments.map_or(f64::NAN, |moments| moments.average()));
        let error = distances.mapv(|moments| moments.and_then(|one| distance_error(&one).ok()).unwrap_or(f64::NAN));
        SharedPath { rates: self.rates(&distance, &error, cells.mapv(|_| true)), distance, distance_error: error }
    }

    /// Fits each row to those of its `usable` cells that have a distance and an error.
    fn rates(&self, distance: &Array2<f64>, error: &Array2<f64>, usable: Array2<bool>) -> Rates {
        let fitted = usable & distance.mapv(|distance| distance > 0.0) & error.mapv(f64::is_finite);
        let fit = |row: usize| {
            let columns = (0..fitted.ncols()).filter(|&column| fitted[(row, column)]);
            let point = |column: usize| [self.step_sizes[column], distance[(row, column)], error[(row, column)]];
            PowerLaw::fit(&columns.map(point).collect::<Vec<_>>())
        };
        let laws: ndarray::Array1<PowerLaw> = (0..fitted.nrows()).map(fit).collect();
        Rates {
            fitted,
            slope: laws.mapv(|law| law.slope),
            slope_low: laws.mapv(|law| law.interval[0]),
            slope_high: laws.mapv(|law| law.interval[1]),
            factor: laws.mapv(|law| law.factor),
        }
    }

    /// The last few pairs to meet always lack an error, which is worth no warning.
    fn reflection(&self, cells: &Cells, shapes: &[Shape]) -> Reflection {
        let longest = shapes.iter().map(|shape| shape.records.rows()).max().unwrap_or(0);
        let over_time = |channel: &str, value: &dyn Fn(&Moments, f64) -> f64| {
            Array2::from_shape_fn((self.step_sizes.len(), longest), |(column, row)| {
                let shape = &shapes[column];
                let time = shape.records.step_of(row) as f64 * self.step_sizes[column];
                let cell = cells[(0, column)].filter(|cell| row < cell.rows());
                cell.map_or(f64::NAN, |cell| value(&cell.row(row).moments[shape.channels.places(channel).start], time))
            })
        };
        let record_time = over_time(name::DISTANCE, &|_, time| time);
        let distance = over_time(name::DISTANCE, &|moments, _| moments.average());
        let plain_error = over_time(name::DISTANCE, &|moments, _| moments.standard_error());
        let points = Zip::from(&record_time).and(&distance).and(&plain_error).map_collect(|&t, &d, &e| [t, d, e]);
        Reflection {
            record_time,
            distance,
            distance_error: over_time(name::DISTANCE, &|moments, _| distance_error(moments).unwrap_or(f64::NAN)),
            met: over_time(name::MET, &|moments, _| moments.average()),
            contraction_rate: points.map_axis(Axis(1), |points| contraction_rate(&points.to_vec())),
        }
    }
}

fn final_moments(cells: &Cells, channels: Range<usize>) -> FinalMoments {
    let of = |statistic: fn(&Moments) -> f64| {
        Array3::from_shape_fn((cells.nrows(), cells.ncols(), channels.len()), |(row, column, place)| {
            cells[(row, column)].map_or(f64::NAN, |cell| statistic(&cell.last().moments[channels.start + place]))
        })
    };
    FinalMoments {
        mean: of(Moments::average),
        variance: of(Moments::variance),
        third_cumulant: of(Moments::third_cumulant),
    }
}

/// The error of a mean distance between coupled chains, which is 0 if they never differ otherwise.
fn distance_error(distances: &Moments) -> Result<f64, Withheld> {
    uncertainty::of_mean(distances, 1.0)
        .or_else(|reason| if reason == Withheld::OneValue { Ok(0.0) } else { Err(reason) })
}
