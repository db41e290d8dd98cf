//! The data set on the device, and microbatches of it.

use crate::error::Result;
use crate::gpu::{Buffer, Kernel, Pointer, Stream, mirror};
use crate::net::architecture::{Architecture, Layer};
use crate::net::data::{CHANNELS, Dataset, IMAGE_BYTES, Images, MEAN, STD, Split};
use crate::net::draws::Draw;
use sha2::{Digest, Sha256};
use std::sync::Arc;

const TEN_CLASSES: u32 = 10;
const LANES_OF_ANY: usize = 32;

/// The images that go through the net together, and where their scores go.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(super) struct Batch {
    pixels: Pointer,
    labels: Pointer,
    pub draws: Pointer,
    pub scores: Pointer,
    pub diverged: Pointer,
    pub count: u32,
    classes: u32,
    pub pools: u32,
    mean: [f32; CHANNELS],
    standard_deviation: [f32; CHANNELS],
}

impl Batch {
    /// Of a kernel for ten classes and one for any number, that which suits it, and the threads that share an image there.
    pub fn loss_kernel<'a>(&self, [ten, any]: &'a [Kernel; 2]) -> (&'a Kernel, usize) {
        if self.classes == TEN_CLASSES { (ten, 1) } else { (any, LANES_OF_ANY) }
    }
}

mirror! {
    "net/batch.cuh";
    Batch { pixels, labels, draws, scores, diverged, count, classes, pools, mean, standard_deviation }
    Draw { index, coefficient, crop_row, crop_column, flip, unused };
    "IMAGE_SIDE" = crate::net::data::SIDE,
    "IMAGE_CHANNELS" = CHANNELS,
    "MAX_CLASSES" = crate::net::data::MAX_CLASSES,
    "TenLogits::EACH" = TEN_CLASSES,
    "AnyLogits::LANES" = LANES_OF_ANY,
    "PADDING" = crate::net::draws::PADDING,
}

/// The pixels and labels of both splits. Runs on one GPU share them.
pub(super) struct DeviceData([[Buffer<u8>; 2]; 2]);

impl DeviceData {
    pub fn shared(stream: &Stream, data: &Dataset) -> Result<Arc<Self>> {
        let upload =
            |images: &Images| Ok::<_, crate::Error>([stream.upload(&images.pixels)?, stream.upload(&images.labels)?]);
        // Label noise leaves the hash as it is.
        let key = format!("{} {}", data.hash, hex::encode(Sha256::digest(&data.train.labels)));
        stream.gpu.shared(&key, || Ok(Self([upload(&data.train)?, upload(&data.test)?])))
    }

    pub fn images(&self, split: Split) -> usize {
        self.0[split as usize][1].len()
    }

    /// `count` images from the `first` on, as they are stored, for this net. Draws index from `first` too.
    pub fn batch(&self, split: Split, first: usize, count: usize, net: &Architecture) -> Batch {
        let [pixels, labels] = &self.0[split as usize];
        Batch {
            pixels: pixels.at(first * IMAGE_BYTES),
            labels: labels.at(first),
            draws: Pointer::NULL,
            scores: Pointer::NULL,
            diverged: Pointer::NULL,
            count: count as u32,
            classes: net.classes() as u32,
            pools: net.layers.iter().take_while(|layer| matches!(layer, Layer::Pool { .. })).count() as u32,
            mean: MEAN,
            standard_deviation: STD,
        }
    }
}
