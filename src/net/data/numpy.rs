//! A user's own images, in the archive that `numpy.savez` or `numpy.savez_compressed` writes.

use super::{CHANNELS, DataKind, Images, MAX_BYTES, MAX_CLASSES, SIDE};
use crate::control::Control;
use crate::error::{Context, Result, refuse, require};
use crate::store::npy;
use ndarray::{ArrayD, Axis};
use std::convert::identity;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use zip::ZipArchive;

pub const MAGIC: &[u8] = b"PK";
/// Keras's names for the images and the labels of each split.
const NAMES: [[&str; 2]; 2] = [["x_train", "y_train"], ["x_test", "y_test"]];

pub fn read(path: &Path, control: &Control) -> Result<([Images; 2], DataKind)> {
    let shown = path.display();
    let file = BufReader::new(File::open(path).or_input(&shown)?);
    let mut archive = ZipArchive::new(file).or_input(format_args!("{shown} is cut short or damaged"))?;
    let mut split = |[images, labels]: [&str; 2]| {
        control.check()?;
        let labels = labels_of(&member(&mut archive, path, labels)?).or_input(format_args!("{shown}: {labels}"))?;
        let bytes = member(&mut archive, path, images)?;
        let pixels = pixels_of(bytes, labels.len()).or_input(format_args!("{shown}: {images}"))?;
        Ok::<_, crate::Error>(Images { pixels, labels })
    };
    let splits = [split(NAMES[0])?, split(NAMES[1])?];
    let classes = splits.iter().flat_map(|images| &images.labels).max().map_or(0, |&label| usize::from(label) + 1);
    require!(classes > 1, "{shown}: every label is 0, and it takes two classes to tell them apart");
    Ok((splits, DataKind::Numpy { classes }))
}

fn member(archive: &mut ZipArchive<BufReader<File>>, path: &Path, name: &str) -> Result<Vec<u8>> {
    let shown = path.display();
    let Some(place) = archive.index_for_name(&format!("{name}.npy")) else {
        refuse!(
            "{shown} has no array `{name}`; write it as numpy.savez(FILE, x_train=…, y_train=…, x_test=…, y_test=…), \
             or unpack it if it is a zip of CIFAR's files"
        );
    };
    let damaged = format!("{shown}: {name} is cut short or damaged");
    let member = archive.by_index(place).or_input(&damaged)?;
    let size = member.size();
    require!(size <= MAX_BYTES, "{shown}: {name} unpacks to more than {MAX_BYTES} bytes, which is the limit");
    let mut bytes = Vec::new();
    // The checksum is compared when a read finds the end.
    member.take(size + 1).read_to_end(&mut bytes).or_input(&damaged)?;
    Ok(bytes)
}

fn labels_of(bytes: &[u8]) -> Result<Vec<u8>> {
    let labels = npy::parse(bytes, identity)?;
    require!(
        matches!(labels.shape(), [_] | [_, 1]) && !labels.is_empty(),
        "its shape is {:?}, and it must have one number for each image; for one-hot labels, save `y.argmax(1)`",
        labels.shape()
    );
    let check = |(image, &label): (usize, &f64)| {
        require!(
            label == f64::from(label as u8) && (label as usize) < MAX_CLASSES,
            "the label at index {image} is {label}, and labels are whole numbers from 0 to {}",
            MAX_CLASSES - 1
        );
        Ok(label as u8)
    };
    labels.iter().enumerate().map(check).collect()
}

fn pixels_of(bytes: Vec<u8>, count: usize) -> Result<Vec<u8>> {
    let mut unfit = None;
    let array: ArrayD<u8> = npy::parse(&bytes, |value| {
        if value != f64::from(value as u8) {
            unfit.get_or_insert(value);
        }
        value as u8
    })?;
    drop(bytes);
    if let Some(value) = unfit {
        refuse!(
            "it has the value {value}, and pixels are whole numbers from 0 to 255, which training then normalises; for \
             values from 0 to 1, save `(255 * x).round().astype('uint8')`"
        );
    }
    let planes = match *array.shape() {
        [images, ..] if images != count => refuse!("it has {images} images, and there are {count} labels"),
        [_, SIDE, SIDE] => array.insert_axis(Axis(1)),
        [_, 1 | CHANNELS, SIDE, SIDE] => array,
        [_, SIDE, SIDE, 1 | CHANNELS] => array.permuted_axes(&[0, 3, 1, 2][..]),
        ref shape => refuse!(
            "its shape is {shape:?}, and images are (N, 32, 32, 3), (N, 3, 32, 32) or, in grey, (N, 32, 32); pad or \
             resize them"
        ),
    };
    let planes = planes.broadcast([count, CHANNELS, SIDE, SIDE]).expect("grey serves every channel");
    Ok(planes.as_standard_layout().into_owned().into_raw_vec_and_offset().0)
}
