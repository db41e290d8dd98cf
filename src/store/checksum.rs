//! What lets a reader see that a file has been damaged.
//!
//! HDF5 does most of it, so h5py sees damage too: arrays are stored in chunks with its Fletcher-32 filter, and from its
//! format 1.10 on it checks its own structures, which hold the numeric attributes. It has no check for text.

use hdf5::{Group, Hyperslab, SliceOrIndex};
use sha2::{Digest, Sha256};

/// A TOML table with the digest of each attribute of text, and, under its path from `/`, of each array of text.
pub const ATTRIBUTE: &str = "checksums";
/// Small enough to stay in the processor's cache between the sum and the write.
const CHUNK_BYTES: usize = 1 << 17;

pub fn digest(texts: &[impl AsRef<str>]) -> toml::Value {
    let hash = texts.iter().fold(Sha256::new(), |hash, text| hash.chain_update(text.as_ref()).chain_update([0]));
    hex::encode(&hash.finalize()[..4]).into()
}

/// Whole rows where they fit, and even parts of an axis, since a chunk at the edge takes as much room as any.
pub fn chunk_shape(shape: &[usize], value_bytes: usize) -> Vec<usize> {
    let mut room = CHUNK_BYTES / value_bytes;
    let mut chunk = shape.to_vec();
    for length in chunk.iter_mut().rev() {
        let parts = length.div_ceil(room);
        *length = length.div_ceil(parts);
        room = if parts == 1 { room / *length } else { 1 };
    }
    chunk
}

/// Has HDF5 check every chunk under a group, by reading one value of each.
pub fn verify_arrays(group: &Group) -> hdf5::Result<()> {
    for dataset in group.datasets()?.iter().filter(|dataset| !dataset.filters().is_empty()) {
        let corners = |step| SliceOrIndex::Unlimited { start: 0, step, block: 1 };
        let selection: Vec<SliceOrIndex> = dataset.chunk().into_iter().flatten().map(corners).collect();
        dataset
            .read_slice::<f64, _, ndarray::IxDyn>(Hyperslab::from(selection))
            .map_err(|cause| format!("in `{}`, {cause}", dataset.name()))?;
    }
    group.groups()?.iter().try_for_each(verify_arrays)
}
