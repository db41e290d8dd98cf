//! The examples of one training step. The CUDA backend draws the same on the device.

use super::shuffle::shuffled;
use crate::method::Plan;
use crate::random::{Purpose, RandomStream, index_below};
use bytemuck::{Pod, Zeroable};

/// Black pixels around an image before it is cropped.
pub const PADDING: u8 = 4;

/// One slot of a step. Output pixel (y, x) is padded pixel (y + crop_row, x′ + crop_column), with x′ = 31 − x if flipped.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Draw {
    pub index: u32,
    pub coefficient: f32,
    pub crop_row: u8,
    pub crop_column: u8,
    pub flip: u8,
    pub(super) unused: u8,
}

impl Draw {
    /// An image as it is stored.
    pub fn plain(index: u32, coefficient: f32) -> Self {
        Self { index, coefficient, crop_row: PADDING, crop_column: PADDING, flip: 0, unused: 0 }
    }

    /// This draw with the crop and flip that a random word chooses.
    pub fn augmented(self, word: u32) -> Self {
        Self { crop_row: (word & 7) as u8, crop_column: (word >> 3 & 7) as u8, flip: (word >> 6 & 1) as u8, ..self }
    }
}

/// Everything that decides a run's draws.
#[derive(Debug, Clone, Copy)]
pub struct Sampler {
    pub seed: u64,
    pub plan: Plan,
    pub augment: bool,
    /// Whether the main batch goes through each epoch's own order of the images. It must not be larger than the data.
    pub shuffle: bool,
}

impl Sampler {
    /// It draws with replacement.
    pub fn new(seed: u64, plan: Plan, augment: bool) -> Self {
        Self { seed, plan, augment, shuffle: false }
    }

    /// The slots of step number `step`, counted from 0.
    pub fn draws(&self, step: u64) -> Vec<Draw> {
        let stream = |purpose| RandomStream::new(self.seed, purpose);
        let mut draws = Vec::with_capacity(self.plan.slots());
        let steps_per_epoch = self.plan.steps_per_epoch();
        for group in self.plan.groups() {
            let first = draws.len() as u64;
            let slots = first..first + u64::from(group.count);
            let normal =
                |slot| if group.jitter == 0.0 { 0.0 } else { stream(Purpose::Coefficient).normals(slot, step)[0] };
            let mean = slots.clone().map(normal).sum::<f64>() / f64::from(group.count);
            draws.extend(slots.map(|slot| {
                let index = if group.in_order == 1 {
                    (slot - first) as u32
                } else if self.shuffle && first == 0 {
                    let place = step % steps_per_epoch * u64::from(group.count) + slot;
                    shuffled(self.seed, step / steps_per_epoch, self.plan.rows, place as u32)
                } else {
                    let [low, high, ..] = stream(Purpose::Index).words(slot, step);
                    index_below(self.plan.rows, low, high)
                };
                let draw = Draw::plain(index, (group.base + group.jitter * (normal(slot) - mean)) as f32);
                if self.augment { draw.augmented(stream(Purpose::Augmentation).words(slot, step)[0]) } else { draw }
            }));
        }
        draws
    }
}
