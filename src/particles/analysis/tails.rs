//! The quantiles and the tails of a `sample`, from its last histograms and its kept positions.

use crate::dynamics::DIVERGENCE;
use crate::formula::name;
use crate::particles::engine::accumulator::Accumulator;
use crate::particles::engine::ensemble::Shape;
use crate::particles::engine::real::Real;
use crate::particles::results::{Quantiles, Tails};
use crate::particles::statistics::quantile::{self, RankEstimate};
use crate::particles::statistics::tail::{self, Tail};
use ndarray::{Array1, Array2};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

const PROBABILITIES: [f64; 11] = [0.001, 0.01, 0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975, 0.99, 0.999];
/// A tail is heavier than that of the noise if its index is lower by this many errors.
const MARGIN: f64 = 3.0;

/// The tail that a noise law hands on to the coordinates that it drives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NoiseTail {
    pub index: f64,
    pub coordinates: Vec<usize>,
}

/// The particles at the last record.
pub(super) struct FinalPositions<'a, T> {
    pub shape: &'a Shape,
    pub accumulator: &'a Accumulator<T>,
    /// The factor by which shared starts raise a variance.
    pub inflation: f64,
}

impl<T: Real> FinalPositions<'_, T> {
    /// A coordinate of the kept particles that have not diverged.
    fn kept(&self, coordinate: usize) -> Vec<f64> {
        let places = self.shape.variables.places(name::POSITION);
        let positions = self.accumulator.finished(self.shape).map(|state| &state[places.clone()]);
        let has_diverged = self.accumulator.tallies.last().diverged() > 0;
        let is_sound = |x: &&[T]| !has_diverged || x.iter().all(|x| x.abs() < T::of(DIVERGENCE));
        positions.filter(is_sound).map(|x| x[coordinate].into()).collect()
    }

    pub fn quantiles(&self) -> Quantiles {
        let record = self.accumulator.tallies.last();
        let dimension = self.shape.dimension;
        let of = |coordinate| quantile::of_coordinate(record, coordinate, &PROBABILITIES, || self.kept(coordinate));
        let all: Vec<RankEstimate> = (0..dimension).into_par_iter().flat_map_iter(of).collect();
        let all = Array2::from_shape_vec((dimension, PROBABILITIES.len()), all).expect("a row for each coordinate");
        Quantiles {
            probability: ndarray::arr1(&PROBABILITIES),
            quantile: all.mapv(|one| one.value),
            quantile_error: all.mapv(|one| one.error * self.inflation.sqrt()),
            quantile_count: all.mapv(|one| one.count),
        }
    }

    /// Nothing if every tail is light. Only a `complete` run is measured: diverged particles are missing from its tail.
    pub fn tails(&self, noise: Option<&NoiseTail>, is_complete: bool) -> Option<Tails> {
        let moments = self.accumulator.tallies.last().moments;
        let measure = |coordinate: usize| {
            let is_worthwhile = is_complete && tail::may_be_heavy(&moments[coordinate]);
            let tail = is_worthwhile.then(|| tail::find(self.kept(coordinate)))??;
            Some(Tail { error: tail.error * self.inflation.sqrt(), ..tail })
        };
        let found: Vec<Option<Tail>> = (0..self.shape.dimension).into_par_iter().map(measure).collect();
        let bound = |(coordinate, tail): (usize, &Option<Tail>)| {
            let driving = noise.filter(|noise| noise.coordinates.binary_search(&coordinate).is_ok());
            let known = driving.map_or(f64::INFINITY, |noise| noise.index);
            // A model can make a tail heavier than that of its noise, and never lighter.
            let heavier = tail.filter(|tail| tail.index + MARGIN * tail.error < known);
            heavier.map_or(known, |tail| Tails::bound(tail.index, tail.error))
        };
        let moment_bound: Array1<f64> = found.iter().enumerate().map(bound).collect();
        let of_each = |part: fn(Tail) -> f64| found.iter().map(|tail| tail.map_or(f64::NAN, part)).collect();
        moment_bound.iter().any(|bound| bound.is_finite()).then(|| Tails {
            tail_index: of_each(|tail| tail.index),
            tail_index_error: of_each(|tail| tail.error),
            tail_count: found.iter().map(|tail| tail.map_or(0, |tail| tail.count as u64)).collect(),
            moment_bound,
        })
    }
}
