//! What has been pooled so far.

use super::comoments::CoMoments;
use super::correlator::LAGS;
use super::plan::{Pooling, Segment};
use crate::error::Result;
use crate::particles::engine::paths::{Observations, below};
use crate::particles::engine::real::Real;
use crate::store::{Reader, Writer};
use rayon::prelude::*;
use std::ops::Range;

const TOTALS: &str = "tally/pooled";
const HALVES: &str = "tally/pooled_halves";
const CORRELATORS: &str = "tally/pooled_correlators";

/// What has been pooled of an ensemble's chains.
#[derive(Debug, Clone)]
pub struct Pool {
    pub pooling: Pooling,
    /// Of every pooled step.
    pub draws: CoMoments,
    /// Of the means of the half chains.
    pub between: CoMoments,
    /// For each quantity, the squared deviations of the steps from the mean of their half chain.
    pub within: Vec<f64>,
    /// [quantity][level][lag], summed over the traced half chains, if there are any.
    pub autocovariances: Vec<f64>,
    /// Of the half chains under way: [quantity][mean, squared deviations][chain], and [traced chain][quantity][state].
    halves: Vec<f64>,
    correlators: Vec<f64>,
}

impl Pool {
    pub fn new(pooling: &Pooling) -> Self {
        let quantities = pooling.sums.quantities;
        let pairs = pooling.sums.pairs();
        Self {
            pooling: pooling.clone(),
            between: CoMoments::new(quantities, pairs[..quantities].into()),
            draws: CoMoments::new(quantities, pairs),
            within: vec![0.0; quantities],
            autocovariances: vec![
                0.0;
                usize::from(pooling.traced > 0) * quantities * pooling.correlator().levels * LAGS
            ],
            halves: Vec::new(),
            correlators: Vec::new(),
        }
    }

    /// Holds what these chains need while they are under way.
    pub fn fit_wave(&mut self, wave: &Range<u64>) {
        let quantities = self.pooling.sums.quantities;
        let series = below(wave, self.pooling.traced) * quantities;
        self.halves.resize(2 * quantities * (wave.end - wave.start) as usize, 0.0);
        self.correlators.resize(series * self.pooling.correlator().state_length(), 0.0);
    }

    /// Takes what was observed in a segment of a `part` of the wave that begins with the chain `first`.
    pub fn trace<T: Real>(&mut self, segment: &Segment, first: u64, part: &Range<u64>, seen: Observations<T>) {
        let Pooling { channels, traced, .. } = &self.pooling;
        let Some(half) = segment.half.as_ref().filter(|_| part.start < *traced) else { return };
        let correlator = self.pooling.correlator();
        // Traced chains have a row at every step. That of the start is no step's.
        let places = usize::from(seen.rows.start == 0)..seen.rows.len();
        let earlier = (seen.rows.start + places.start - 1) as u64 - half.start;
        let states = self.correlators.par_chunks_mut(correlator.state_length());
        let own =
            states.skip((part.start - first) as usize * channels.len()).take(below(part, *traced) * channels.len());
        own.enumerate().for_each(|(series, state)| {
            let value = |place| seen.get(place, channels[series % channels.len()], series / channels.len()).into();
            correlator.extend(state, earlier, places.clone().map(value));
        });
    }

    /// Takes the sums out of a wave's `state`, [field][chain], at the end of a segment.
    pub fn collect<T: Real>(&mut self, segment: &Segment, state: &mut [T], chains: usize) {
        if segment.is_pooled {
            self.add_segment(segment, state, chains);
        }
        if segment.half.as_ref().is_some_and(|half| half.end == segment.steps.end) {
            self.close_halves(chains);
        }
        let fields = self.pooling.sums.fields();
        state[fields.start * chains..fields.end * chains].fill(T::of(0.0));
    }

    fn add_segment<T: Real>(&mut self, segment: &Segment, state: &[T], chains: usize) {
        let sums = self.pooling.sums;
        let steps = (segment.steps.end - segment.steps.start) as f64;
        let column = |field: usize| state[field * chains..][..chains].iter().map(|&value| value.into());
        // For each chain, the sum of the products of a pair's deviations from their means.
        let centred = |pair: usize, [i, j]: [usize; 2]| {
            let factors = column(sums.sum(i)).zip(column(sums.sum(j)));
            column(sums.product(pair))
                .zip(factors)
                .map(move |(product, (a, b)): (f64, (f64, f64))| product - a * b / steps)
        };
        let means_of = |quantity| -> Vec<f64> {
            let terms = column(sums.origin(quantity)).zip(column(sums.sum(quantity)));
            terms.map(|(origin, sum): (f64, f64)| origin + sum / steps).collect()
        };
        let means: Vec<_> = (0..sums.quantities).into_par_iter().map(means_of).collect();
        self.draws.add_points(&means.iter().map(Vec::as_slice).collect::<Vec<_>>(), steps);
        let products = self.draws.products.par_iter_mut().zip(&self.draws.pairs).enumerate();
        products.for_each(|(place, (total, &pair))| *total += centred(place, pair).sum::<f64>());

        let Some(half) = &segment.half else { return };
        let earlier = (segment.steps.start - half.start) as f64;
        let share = steps / (earlier + steps);
        self.halves.par_chunks_mut(2 * chains).enumerate().for_each(|(quantity, half)| {
            let (half_means, half_squares) = half.split_at_mut(chains);
            for (chain, squares) in centred(quantity, [quantity; 2]).enumerate() {
                let gap = means[quantity][chain] - half_means[chain];
                half_means[chain] += gap * share;
                half_squares[chain] += squares + earlier * share * gap * gap;
            }
        });
    }

    fn close_halves(&mut self, chains: usize) {
        let (means, squares): (Vec<_>, Vec<_>) =
            self.halves.chunks(2 * chains).map(|half| half.split_at(chains)).unzip();
        self.between.add_points(&means, 1.0);
        self.within.iter_mut().zip(squares).for_each(|(total, squares)| *total += squares.iter().sum::<f64>());
        let correlator = self.pooling.correlator();
        for chain in self.correlators.chunks(correlator.state_length() * self.within.len()) {
            let totals = self.autocovariances.chunks_mut(correlator.levels * LAGS);
            chain
                .chunks(correlator.state_length())
                .zip(totals)
                .for_each(|(state, sums)| correlator.add_to(state, sums));
        }
        self.halves.fill(0.0);
        self.correlators.fill(0.0);
    }

    /// Adds the pool of other chains, which have finished.
    pub fn merge(&mut self, other: &Self) {
        self.draws.merge(&other.draws);
        self.between.merge(&other.between);
        let ours = self.within.iter_mut().chain(&mut self.autocovariances);
        ours.zip(other.within.iter().chain(&other.autocovariances)).for_each(|(ours, theirs)| *ours += theirs);
    }

    fn totals(&self) -> Vec<f64> {
        let moments = self.draws.numbers().chain(self.between.numbers());
        moments.chain(&self.within).chain(&self.autocovariances).copied().collect()
    }

    pub fn write(&self, file: &Writer) -> Result<()> {
        let totals = self.totals();
        for (name, values) in [(TOTALS, &totals), (HALVES, &self.halves), (CORRELATORS, &self.correlators)] {
            if !values.is_empty() {
                file.series(name, &format!("{}_value", name.trim_start_matches("tally/")), values)?;
            }
        }
        Ok(())
    }

    /// What [`write`](Self::write) stored while these chains were under way.
    pub fn read(file: &Reader, pooling: &Pooling, wave: &Range<u64>) -> Result<Self> {
        let mut pool = Self::new(pooling);
        let totals: Vec<f64> = file.array_of(TOTALS, pool.totals().len())?;
        let moments = pool.draws.numbers_mut().chain(pool.between.numbers_mut());
        let numbers = moments.chain(&mut pool.within).chain(&mut pool.autocovariances);
        numbers.zip(totals).for_each(|(number, stored)| *number = stored);
        pool.fit_wave(wave);
        for (name, values) in [(HALVES, &mut pool.halves), (CORRELATORS, &mut pool.correlators)] {
            if !values.is_empty() {
                *values = file.array_of(name, values.len())?;
            }
        }
        Ok(pool)
    }
}
