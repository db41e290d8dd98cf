//! Labelled images in memory, and the places that they come from.

mod batch;
mod download;
mod files;
mod label_noise;
mod numpy;
mod pickle;
mod source;
mod synthetic;

pub use source::{DataOrigin, DataSource};
pub use synthetic::synthetic;

use sha2::{Digest, Sha256};

pub const SIDE: usize = 32;
pub const CHANNELS: usize = 3;
pub const MAX_CLASSES: usize = 128;
pub const IMAGE_BYTES: usize = CHANNELS * SIDE * SIDE;
/// The most that a file may unpack to: ten times CIFAR-10.
const MAX_BYTES: u64 = 2_000_000_000;
/// How far above guessing a net that has learnt nothing may come out.
const LUCK: f64 = 0.02;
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

/// What a set of images is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DataKind {
    Cifar10,
    Cifar100,
    Synthetic,
    Numpy { classes: usize },
}

impl DataKind {
    /// As results have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cifar10 => "cifar-10",
            Self::Cifar100 => "cifar-100",
            Self::Synthetic => "synthetic",
            Self::Numpy { .. } => "numpy",
        }
    }

    /// Every label is below this.
    pub const fn classes(self) -> usize {
        match self {
            Self::Cifar10 | Self::Synthetic => 10,
            Self::Cifar100 => 100,
            Self::Numpy { classes } => classes,
        }
    }
}

/// A training and a test set.
#[derive(Debug, Clone)]
pub struct Dataset {
    pub train: Images,
    pub test: Images,
    pub kind: DataKind,
    /// SHA-256 of the labels and pixels, whatever form they were read from.
    pub hash: String,
}

impl Dataset {
    pub fn new(train: Images, test: Images, kind: DataKind) -> Self {
        let parts = [&train.labels, &train.pixels, &test.labels, &test.pixels];
        let hash = hex::encode(parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize());
        Self { train, test, kind, hash }
    }

    /// A test accuracy up to this is no better than guessing. A user's classes need not be equally common.
    pub fn chance_accuracy(&self) -> f64 {
        let DataKind::Numpy { classes } = self.kind else { return (self.kind.classes() as f64).recip() + LUCK };
        let count = |class| self.test.labels.iter().filter(|&&label| usize::from(label) == class).count();
        (0..classes).map(count).max().unwrap_or(0) as f64 / self.test.count() as f64 + LUCK
    }

    pub fn split(&self, split: Split) -> &Images {
        match split {
            Split::Train => &self.train,
            Split::Test => &self.test,
        }
    }
}
