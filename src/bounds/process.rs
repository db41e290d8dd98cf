//! A model and its noise law, in the form that the assumptions speak of.

use crate::error::{Result, require};
use crate::formula::SMALL_DIMENSION;
use crate::particles::engine::checks::draws;
use crate::particles::model::{Evaluator, Model};
use crate::random::Law;
use crate::theory::NoisyGradient;

/// The most rows of a table that are looked at, and the draws that stand for a noise which is not linear in θ.
pub(super) const SAMPLES: usize = 256;
const QUANTILES: usize = 1 << 16;

/// Process (1). For a finite sum its ξ is that of SGD, √s·(∇U − the batch's gradient), plus any diffusion.
pub(super) struct ModelNoise<'a> {
    model: &'a Model,
    evaluator: Evaluator<'a>,
    /// The law's draws, in rising order.
    quantiles: Vec<f64>,
    /// θ vectors whose weighted outer products of ξ add up to its covariance, and their one weight.
    thetas: (Vec<Vec<f64>>, f64),
    rows: Vec<u32>,
    noise_scale: f64,
    step_size: f64,
    batch: f64,
}

impl<'a> ModelNoise<'a> {
    pub fn new(model: &'a Model, law: Law, noise_scale: f64, step_size: f64, batch: u64) -> Result<Self> {
        require!(
            model.dimension() <= SMALL_DIMENSION,
            "`bounds` searches a model of at most {SMALL_DIMENSION} dimensions"
        );
        let mut quantiles = draws(law, QUANTILES)?;
        let count = model.definition.thetas;
        let thetas = match model.definition.noise_is_linear {
            true => ((0..count).map(|axis| (0..count).map(|other| f64::from(other == axis)).collect()).collect(), 1.0),
            false => (quantiles.chunks(count).take(SAMPLES).map(Vec::from).collect(), 1.0 / SAMPLES as f64),
        };
        quantiles.sort_by(f64::total_cmp);
        let all_rows = model.table.as_ref().map_or(1, |table| table.rows as usize);
        let rows = (0..all_rows).step_by(all_rows.div_ceil(SAMPLES)).map(|row| row as u32).collect();
        Ok(Self {
            model,
            evaluator: model.evaluator_of_run(step_size, noise_scale)?,
            quantiles,
            thetas,
            rows,
            noise_scale,
            step_size,
            batch: batch as f64,
        })
    }

    fn diffusion(&self, x: &[f64], theta: &[f64]) -> Vec<f64> {
        self.evaluator.noise(x, theta).into_iter().map(|noise| self.noise_scale * noise).collect()
    }

    /// By how many standard errors the mean of ξ at the origin misses 0. A noise that is linear in θ cannot miss.
    pub fn bias(&self) -> f64 {
        if self.model.definition.noise_is_linear {
            return 0.0;
        }
        let noises: Vec<Vec<f64>> =
            self.thetas.0.iter().map(|theta| self.diffusion(&vec![0.0; self.dimension()], theta)).collect();
        let mean = |axis: usize| {
            crate::regression::Estimate::mean_of(&noises.iter().map(|noise| noise[axis]).collect::<Vec<_>>())
        };
        (0..self.dimension()).map(mean).map(|mean| mean.value.abs() / mean.error).fold(0.0, f64::max)
    }
}

/// The item that a number in [−1, 1] points at.
fn pick<T: Copy>(items: &[T], place: f64) -> T {
    items[(((place + 1.0) / 2.0 * items.len() as f64) as usize).min(items.len() - 1)]
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl NoisyGradient for ModelNoise<'_> {
    fn dimension(&self) -> usize {
        self.model.dimension()
    }

    fn drift(&self, x: &[f64]) -> Vec<f64> {
        let mut drift = vec![0.0; x.len()];
        for &row in &self.rows {
            drift
                .iter_mut()
                .zip(self.evaluator.row_gradient(x, row))
                .for_each(|(sum, slope)| *sum -= slope / self.rows.len() as f64);
        }
        drift
    }

    fn outcome_size(&self) -> usize {
        self.model.definition.thetas + 1
    }

    /// The worst batch is one row drawn every time.
    fn noise(&self, x: &[f64], outcome: &[f64]) -> Vec<f64> {
        let theta: Vec<f64> = outcome[1..].iter().map(|&place| pick(&self.quantiles, place)).collect();
        let mut noise = self.diffusion(x, &theta);
        if self.rows.len() > 1 {
            let misses = self.drift(x).into_iter().zip(self.evaluator.row_gradient(x, pick(&self.rows, outcome[0])));
            noise
                .iter_mut()
                .zip(misses)
                .for_each(|(noise, (drift, slope))| *noise -= self.step_size.sqrt() * (drift + slope));
        }
        noise
    }

    fn variance_along(&self, x: &[f64], direction: &[f64]) -> f64 {
        let diffusive: f64 = self.thetas.0.iter().map(|theta| dot(&self.diffusion(x, theta), direction).powi(2)).sum();
        let slopes: Vec<f64> =
            self.rows.iter().map(|&row| dot(&self.evaluator.row_gradient(x, row), direction)).collect();
        let mean = slopes.iter().sum::<f64>() / slopes.len() as f64;
        let spread = slopes.iter().map(|slope| (slope - mean).powi(2)).sum::<f64>() / slopes.len() as f64;
        diffusive * self.thetas.1 + self.step_size / self.batch * spread
    }
}
