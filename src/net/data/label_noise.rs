//! Wrong labels, drawn once for a whole run.

use super::Dataset;
use crate::random::{Purpose, RandomStream, index_below, unit_interval};

impl Dataset {
    /// Each training image has, with this probability, one of the other classes' labels. With one seed, a larger
    /// probability keeps the wrong labels of a smaller one. The hash stays that of the true labels.
    pub fn with_label_noise(&self, probability: f64, seed: u64) -> Self {
        let stream = RandomStream::new(seed, Purpose::LabelNoise);
        let mut noisy = self.clone();
        for (label, image) in noisy.train.labels.iter_mut().zip(0..) {
            let [chance, low, high, _] = stream.words(image, 0);
            if unit_interval(chance) < probability {
                let other = index_below(self.kind.classes() as u32 - 1, low, high) as u8;
                *label = other + u8::from(other >= *label);
            }
        }
        noisy
    }
}
