//! The largest eigenvalue of the Hessian over a run, beside the largest that its optimizer is stable at.

use super::settings::TrainSettings;
use crate::error::{Result, require};
use crate::net::architecture::Architecture;
use crate::net::backend::Problem;
use crate::net::hessian::{Eigenvalues, SpectrumRequest};
use crate::store::stored;
use ndarray::Array1;
use std::collections::BTreeMap;

stored! {
    /// The largest eigenvalue of the training loss's Hessian, without augmentation or weight decay, over a run.
    pub struct Sharpness {
        /// When, in epochs.
        pub hessian_epoch: Array1<f64>,
        /// When, in steps.
        pub hessian_step: Array1<u64>,
        /// The eigenvalue.
        pub hessian_eigenvalue: Array1<f64>,
        /// A bound on its error.
        pub hessian_eigenvalue_error: Array1<f64>,
        /// The largest at which the latest step would be stable on a quadratic. NaN for Adam.
        pub stability_limit: Array1<f64>,
    }
}

/// Eigenvalues and their errors, by the step after which each was measured.
#[derive(Default)]
pub struct SharpnessRecord(pub BTreeMap<u64, [f64; 2]>);

impl SharpnessRecord {
    pub fn of(earlier: Option<&Sharpness>) -> Self {
        let rows = earlier.into_iter().flat_map(|all| {
            let row = |(row, &step)| (step, [all.hessian_eigenvalue[row], all.hessian_eigenvalue_error[row]]);
            all.hessian_step.iter().enumerate().map(row)
        });
        Self(rows.collect())
    }

    pub fn insert(&mut self, step: u64, Eigenvalues { values, errors }: &Eigenvalues) {
        self.0.insert(step, [values[0], errors[0]]);
    }

    pub fn result(&self, problem: &Problem) -> Option<Sharpness> {
        let hessian_step: Array1<u64> = self.0.keys().copied().collect();
        (!self.0.is_empty()).then(|| Sharpness {
            hessian_epoch: hessian_step.mapv(|step| step as f64 / problem.sampler.plan.steps_per_epoch() as f64),
            hessian_eigenvalue: self.0.values().map(|[value, _]| *value).collect(),
            hessian_eigenvalue_error: self.0.values().map(|[_, error]| *error).collect(),
            stability_limit: hessian_step.mapv(|steps| problem.optimizer.stability_limit(steps.saturating_sub(1))),
            hessian_step,
        })
    }
}

impl TrainSettings {
    /// What each measurement of sharpness finds, if there are any.
    pub(super) fn sharpness_request(&self, net: &Architecture, images: usize) -> Result<Option<SpectrumRequest>> {
        require!(
            self.hessian_every.is_some() || self.hessian_images.is_none(),
            "--hessian-images is for --hessian-every"
        );
        let request = |_| SpectrumRequest::new(1, self.hessian_images, self.seed, [net.parameters(), images]);
        self.hessian_every.map(request).transpose()
    }
}
