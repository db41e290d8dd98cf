//! The steps at which something is recorded. None depends on a run's length, so a run can be extended.

const WIDEST_STRIDE: u64 = 64;

/// Some of the ends of epochs.
#[derive(Debug, Clone, Copy)]
pub struct EpochEnds {
    pub steps_per_epoch: u64,
    /// In epochs. Without one: every epoch to the eighth, then four times in each doubling, and at least every 64th.
    pub stride: Option<u64>,
}

impl EpochEnds {
    /// The first of its steps that is later than `step`.
    pub fn after(self, step: u64) -> u64 {
        let epoch = step / self.steps_per_epoch;
        let stride = self.stride.unwrap_or((1 << (epoch / 4).max(1).ilog2()).min(WIDEST_STRIDE));
        (epoch / stride + 1).saturating_mul(stride).saturating_mul(self.steps_per_epoch)
    }

    pub fn has(self, step: u64) -> bool {
        step > 0 && self.after(step - 1) == step
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evaluation_is_a_small_share_of_2000_epochs() {
        let ends = EpochEnds { steps_per_epoch: 390, stride: None };
        let epochs: Vec<u64> = (0..=2000).filter(|epoch| ends.has(epoch * 390)).collect();
        assert_eq!(epochs[..14], [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24]);
        assert!(!ends.has(391));
        // A forward pass is a third of a step's work, and an evaluation covers 60,000 images against an epoch's 50,000.
        let share = (epochs.len() + 1) as f64 * (60_000.0 / 3.0) / (2000.0 * 50_000.0);
        assert!(share < 0.012, "{share}");
    }
}
