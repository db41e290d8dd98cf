//! What a training run has measured so far.

use super::result::{Scores, Traces, TrainResult};
use super::sharpness::SharpnessRecord;
use crate::net::architecture::Architecture;
use crate::net::backend::Score;
use crate::net::probe;
use ndarray::{Array1, Array2};
use std::collections::BTreeMap;

/// The trace of the gradient covariance at one step.
pub struct Trace {
    pub total: f64,
    pub error: f64,
    pub by_layer: Vec<f64>,
}

/// By the step after which each was measured.
#[derive(Default)]
pub struct Measurements {
    /// On the training images, and on the test images.
    pub scores: BTreeMap<u64, [Score; 2]>,
    pub traces: BTreeMap<u64, Trace>,
    pub sharpness: SharpnessRecord,
}

impl Measurements {
    pub fn of(TrainResult { scores, traces, sharpness, .. }: &TrainResult) -> Self {
        let mut all = Self { sharpness: SharpnessRecord::of(sharpness.as_ref()), ..Self::default() };
        for (row, &step) in scores.epoch_step.iter().enumerate() {
            let train = Score { loss: scores.train_loss[row], accuracy: scores.train_accuracy[row] };
            all.scores
                .insert(step, [train, Score { loss: scores.test_loss[row], accuracy: scores.test_accuracy[row] }]);
        }
        if let Some(Traces { trace_step, trace_total, trace_total_error, trace, .. }) = traces {
            for (row, &step) in trace_step.iter().enumerate() {
                let by_layer = trace.row(row).to_vec();
                all.traces.insert(step, Trace { total: trace_total[row], error: trace_total_error[row], by_layer });
            }
        }
        all
    }

    pub fn scores(&self, steps_per_epoch: u64, time_after: impl FnMut(u64) -> f64) -> Scores {
        let epoch_step: Array1<u64> = self.scores.keys().copied().collect();
        let curve = |value: fn(&[Score; 2]) -> f64| self.scores.values().map(value).collect();
        Scores {
            epoch: epoch_step.mapv(|step| step as f64 / steps_per_epoch as f64),
            epoch_time: Some(epoch_step.mapv(time_after)),
            epoch_step,
            train_loss: curve(|[train, _]| train.loss),
            train_accuracy: curve(|[train, _]| train.accuracy),
            test_loss: curve(|[_, test]| test.loss),
            test_accuracy: curve(|[_, test]| test.accuracy),
        }
    }

    pub fn traces(&self, net: &Architecture, steps_per_epoch: u64) -> Option<Traces> {
        let trace_step: Array1<u64> = self.traces.keys().copied().collect();
        let layer = probe::layer_names(net);
        let rows: Vec<&Trace> = self.traces.values().collect();
        (!rows.is_empty()).then(|| Traces {
            trace_epoch: trace_step.mapv(|step| step as f64 / steps_per_epoch as f64),
            trace_step,
            trace_total: rows.iter().map(|trace| trace.total).collect(),
            trace_total_error: rows.iter().map(|trace| trace.error).collect(),
            trace: Array2::from_shape_fn((rows.len(), layer.len()), |(row, tensor)| rows[row].by_layer[tensor]),
            layer,
        })
    }
}
