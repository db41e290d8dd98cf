//! A net's weights in a result file, under PyTorch's names.

use super::architecture::{Architecture, Tensor};
use super::data::MAX_CLASSES;
use crate::error::{Result, require};
use crate::store::{Location, Reader, Status, Stored, Writer};
use ndarray::ArrayD;
use sha2::{Digest, Sha256};
use std::path::Path;

/// The group of the weights themselves.
pub const WEIGHTS: &str = "weights";

/// The group of one of an optimizer's buffers, which is laid out like the weights.
pub fn buffer_group(name: &str) -> String {
    format!("optimizer/{name}")
}

pub fn write(file: &Writer, group: &str, net: &Architecture, weights: &[f32]) -> Result<()> {
    // Axes lie in the root, so that /weights holds a state dict and nothing else.
    for tensor in net.tensors() {
        let layer = tensor.name.split('.').next().unwrap_or_default();
        let names = [format!("{layer}_out"), format!("{layer}_in"), "kernel_row".into(), "kernel_column".into()];
        let axes: Vec<(&str, usize)> = names.iter().map(String::as_str).zip(tensor.shape).collect();
        axes.iter().try_for_each(|&(name, length)| file.axis(name, length))?;
        file.array(&format!("{group}/{}", tensor.name), &axes, &weights[tensor.range])?;
    }
    Ok(())
}

pub fn read(file: &Reader, group: &str, net: &Architecture) -> Result<Vec<f32>> {
    let mut weights = Vec::with_capacity(net.parameters());
    for tensor in net.tensors() {
        let path = format!("{group}/{}", tensor.name);
        match file.shape(&path)? {
            shape if shape == tensor.shape => weights.extend(file.array::<f32>(&path)?),
            shape => return Err(file.damaged(format_args!("`{path}` has shape {shape:?}, not {:?}", tensor.shape))),
        }
    }
    Ok(weights)
}

/// Each tensor under its name, in PyTorch's layout.
pub fn named(net: &Architecture, weights: &[f32]) -> Vec<(String, ArrayD<f32>)> {
    let array = |Tensor { name, shape, range }| {
        (name, ArrayD::from_shape_vec(shape, weights[range].to_vec()).expect("a tensor fills its range"))
    };
    net.tensors().into_iter().map(array).collect()
}

/// The net of a result, and its weights.
pub fn of_result(file: &Reader) -> Result<(Architecture, Vec<f32>)> {
    let net: Architecture = file.text("layers")?.parse().map_err(|cause| file.damaged(cause))?;
    let classes = Option::<u64>::read_at(file, &Location::default().named("classes"))?.unwrap_or(net.classes() as u64);
    if !(2..=MAX_CLASSES as u64).contains(&classes) {
        return Err(file.damaged(format_args!("it has {classes} classes")));
    }
    let net = net.for_classes(classes as usize);
    read(file, WEIGHTS, &net).map(|weights| (net, weights))
}

pub fn finite(values: &[f32]) -> bool {
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}

/// The end of a training run, as the input of something else.
pub struct Trained {
    pub file: Reader,
    pub net: Architecture,
    pub weights: Vec<f32>,
    /// SHA-256 of the weights.
    pub digest: [u8; 32],
}

impl Trained {
    pub fn open(path: &Path) -> Result<Self> {
        let file = Reader::open(path)?.expect_kind("train")?;
        let (net, weights) = of_result(&file)?;
        require!(
            file.status()? != Status::Diverged && finite(&weights),
            "{} has diverged, so its weights are of no use",
            path.display()
        );
        let digest = Sha256::digest(bytemuck::cast_slice::<f32, u8>(&weights)).into();
        Ok(Self { file, net, weights, digest })
    }
}
