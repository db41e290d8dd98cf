//! CIFAR-10 in memory, and the places that it comes from.

mod batch;
mod download;
mod files;
mod label_noise;
mod pickle;
mod source;
mod synthetic;

pub use source::{DataOrigin, DataSource};
pub use synthetic::synthetic;

use sha2::{Digest, Sha256};

pub const SIDE: usize = 32;
pub const CHANNELS: usize = 3;
pub const CLASSES: usize = 10;
pub const IMAGE_BYTES: usize = CHANNELS * SIDE * SIDE;
/// A network sees (pixel − mean)/std, by channel.
pub const MEAN: [f32; CHANNELS] = [125.3, 123.0, 113.9];
pub const STD: [f32; CHANNELS] = [63.0, 62.1, 66.7];

/// Labelled images.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Images {
    /// (image, channel, row, column), as in the official files.
    pub pixels: Vec<u8>,
    pub labels: Vec<u8>,
}

impl Images {
    pub fn count(&self) -> usize {
        self.labels.len()
    }
}

/// Which images to evaluate on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Split {
    Train,
    Test,
}

/// A training and a test set.
#[derive(Debug, Clone)]
pub struct Dataset {
    pub train: Images,
    pub test: Images,
    /// Every label is below this.
    pub classes: usize,
    /// SHA-256 of the labels and pixels, whatever form they were read from.
    pub hash: String,
}

impl Dataset {
    pub fn new(train: Images, test: Images) -> Self {
        let parts = [&train.labels, &train.pixels, &test.labels, &test.pixels];
        let hash = hex::encode(parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize());
        Self { train, test, classes: CLASSES, hash }
    }

    pub fn split(&self, split: Split) -> &Images {
        match split {
            Split::Train => &self.train,
            Split::Test => &self.test,
        }
    }
}
