//! The data set on the device, and microbatches of it.

use crate::error::Result;
use crate::gpu::{Buffer, Pointer, Stream, mirror};
use crate::net::data::{CHANNELS, Dataset, IMAGE_BYTES, Images, MEAN, STD, Split};
use crate::net::draws::Draw;
use sha2::{Digest, Sha256};
use std::sync::Arc;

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
    pub pools: u32,
    mean: [f32; CHANNELS],
    standard_deviation: [f32; CHANNELS],
}

mirror! {
    "net/batch.cuh";
    Batch { pixels, labels, draws, scores, diverged, count, pools, mean, standard_deviation }
    Draw { index, coefficient, crop_row, crop_column, flip, unused };
    "IMAGE_SIDE" = crate::net::data::SIDE,
    "IMAGE_CHANNELS" = CHANNELS,
    "CLASSES" = crate::net::data::CLASSES,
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

    /// `count` images from the `first` on, as they are stored, behind this many pools. Draws index from `first` too.
    pub fn batch(&self, split: Split, first: usize, count: usize, pools: usize) -> Batch {
        let [pixels, labels] = &self.0[split as usize];
        Batch {
            pixels: pixels.at(first * IMAGE_BYTES),
            labels: labels.at(first),
            draws: Pointer::NULL,
            scores: Pointer::NULL,
            diverged: Pointer::NULL,
            count: count as u32,
            pools: pools as u32,
            mean: MEAN,
            standard_deviation: STD,
        }
    }
}
