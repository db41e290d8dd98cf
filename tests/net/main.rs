//! The network half, as a user meets it.

#[path = "../common/mod.rs"]
mod common;
mod data;
mod download;
mod files;
mod hessian;
mod noise;
mod options;
mod resume;
mod train;

use langevin::internal::net::architecture::Architecture;
use langevin::internal::store::Reader;

/// A run that takes milliseconds: 4 steps to an epoch.
const TINY: &str =
    "train --net '4 P 6 P P fc12' --data synthetic --subset 20 --test-subset 8 --batch 5 --step-size 0.05";

fn weights(file: &Reader) -> Vec<f32> {
    let net: Architecture = file.text("layers").unwrap().parse().unwrap();
    net.tensors().iter().flat_map(|tensor| file.array::<f32>(&format!("weights/{}", tensor.name)).unwrap()).collect()
}

/// The bits of every dataset in a file, by path.
fn contents(file: &Reader) -> std::collections::BTreeMap<String, Vec<u64>> {
    let mut builder = hdf5::File::with_options();
    let file = builder.with_fapl(|access| access.file_locking(false)).open(file.path()).unwrap();
    let inner = file.groups().unwrap().into_iter().flat_map(|group| group.groups().unwrap());
    let groups = file.groups().unwrap().into_iter().chain(inner).chain([file.as_group().unwrap()]);
    let datasets = groups.flat_map(|group| group.datasets().unwrap());
    let bits = |values: Vec<f64>| values.into_iter().map(f64::to_bits).collect();
    // Labels are no numbers, and are left out.
    datasets.filter_map(|dataset| Some((dataset.name(), bits(dataset.read_raw().ok()?)))).collect()
}
