//! One batch file, in either of the official formats. Errors are causes, for the caller to put a file's name to.

use super::{CHANNELS, DataKind, IMAGE_BYTES, Images, SIDE, pickle};
use serde_pickle::{HashableValue, Value};

const CIFAR_100: &str = "this is CIFAR-100, whose files must be named train and test, with .bin if they are binary";
pub const WEB_PAGE: &str = "this is a web page, not the data; its download must have failed";

/// The files of an official set.
pub struct CifarLayout {
    pub kind: DataKind,
    /// The training batches, and then the test batch.
    pub batches: &'static [&'static str],
    /// What downloading and unpacking leave in a folder, quickest to read first. Keras 3 unpacks into a `-target`.
    pub children: &'static [&'static str],
    /// The bytes before the pixels of a binary record. The last is the label.
    label_bytes: usize,
    /// What a pickle calls the labels.
    label_key: &'static str,
}

/// Where a folder has both, the first is read.
pub const CIFAR: [CifarLayout; 2] = [
    CifarLayout {
        kind: DataKind::Cifar10,
        batches: &["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"],
        children: &[
            "cifar-10-batches-bin",
            "cifar-10-batches-py",
            "cifar-10-binary/cifar-10-batches-bin",
            "cifar-10-python/cifar-10-batches-py",
            "cifar-10-batches-py-target",
            "cifar-10-binary.tar.gz",
            "cifar-10-python.tar.gz",
        ],
        label_bytes: 1,
        label_key: "labels",
    },
    CifarLayout {
        kind: DataKind::Cifar100,
        batches: &["train", "test"],
        children: &[
            "cifar-100-binary",
            "cifar-100-python",
            "cifar-100-python-target",
            "cifar-100-binary.tar.gz",
            "cifar-100-python.tar.gz",
        ],
        label_bytes: 2,
        label_key: "fine_labels",
    },
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BatchFormat {
    Binary,
    Python,
}

pub fn is_web_page(bytes: &[u8]) -> bool {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(512)]).to_lowercase();
    ["<!doctype html", "<html", "<?xml"].iter().any(|tag| start.contains(tag))
}

impl BatchFormat {
    pub fn parse(self, bytes: &[u8], layout: &CifarLayout) -> Result<Images, String> {
        if bytes.is_empty() {
            return Err("it is empty".into());
        }
        let parsed = match self {
            Self::Binary => binary(bytes, layout),
            Self::Python => pickle::read(bytes, |batch| python(batch, layout)),
        };
        parsed.map_err(|cause| if is_web_page(bytes) { WEB_PAGE.into() } else { cause })
    }
}

fn binary(bytes: &[u8], layout: &CifarLayout) -> Result<Images, String> {
    let length = layout.label_bytes + IMAGE_BYTES;
    if !bytes.len().is_multiple_of(length) {
        return Err(if bytes.len().is_multiple_of(CIFAR[1].label_bytes + IMAGE_BYTES) {
            CIFAR_100.into()
        } else {
            format!("it is cut short: {} bytes is no whole number of {length}-byte records", bytes.len())
        });
    }
    let mut pixels = Vec::with_capacity(bytes.len());
    bytes.chunks(length).for_each(|record| pixels.extend_from_slice(&record[layout.label_bytes..]));
    let labels = bytes.chunks(length).map(|record| record[layout.label_bytes - 1].into());
    Ok(Images { pixels, labels: checked(labels, layout)? })
}

fn checked(labels: impl Iterator<Item = i64>, layout: &CifarLayout) -> Result<Vec<u8>, String> {
    let classes = layout.kind.classes();
    let check = |(place, label): (usize, i64)| match u8::try_from(label) {
        Ok(label) if usize::from(label) < classes => Ok(label),
        _ => Err(format!("image {} has label {label}, and CIFAR-{classes}'s are 0 to {}", place + 1, classes - 1)),
    };
    labels.enumerate().map(check).collect()
}

fn python(batch: Value, layout: &CifarLayout) -> Result<Images, String> {
    let Value::Dict(mut batch) = batch else { return Err("it is a pickle, but not of a dict".into()) };
    let mut take = |key: &str| {
        batch.remove(&HashableValue::Bytes(key.into())).or_else(|| batch.remove(&HashableValue::String(key.into())))
    };
    let key = layout.label_key;
    let labels = take(key).and_then(integers);
    if take("fine_labels").is_some() {
        return Err(CIFAR_100.into());
    }
    let labels = labels.ok_or(format!("it has no list of whole numbers under `{key}`"))?;
    let count = labels.len() as i64;
    let shapes = [&[count, IMAGE_BYTES as i64][..], &[count, CHANNELS as i64, SIDE as i64, SIDE as i64]];
    let fits = |(shape, bytes): &(Vec<i64>, Vec<u8>)| {
        count > 0 && shapes.contains(&&shape[..]) && bytes.len() == labels.len() * IMAGE_BYTES
    };
    match take("data").and_then(array).filter(fits) {
        Some((_, pixels)) => Ok(Images { pixels, labels: checked(labels.into_iter(), layout)? }),
        None => Err(format!("its `data` is not a row-major uint8 array of shape ({count}, {IMAGE_BYTES})")),
    }
}

/// The shape and bytes of a row-major numpy array, as it pickles before and from protocol 5.
fn array(value: Value) -> Option<(Vec<i64>, Vec<u8>)> {
    use Value::*;
    let Tuple(mut parts) = value else { return Option::None };
    let (shape, bytes) = match &mut parts[..] {
        [_, Tuple(shape), _, Bool(false), Bytes(bytes)] => (shape, bytes),
        [Bytes(bytes), _, Tuple(shape), String(order)] if order == "C" => (shape, bytes),
        _ => return Option::None,
    };
    Some((integers(List(std::mem::take(shape)))?, std::mem::take(bytes)))
}

/// A list of Python's or numpy's integers, or an array of them.
fn integers(value: Value) -> Option<Vec<i64>> {
    let little_endian = |bytes: &[u8]| bytes.iter().rev().fold(0, |value: i64, byte| value << 8 | i64::from(*byte));
    if let Value::List(items) = &value {
        let integer = |item: &Value| match item {
            Value::I64(integer) => Some(*integer),
            Value::Tuple(scalar) => match &scalar[..] {
                [_, Value::Bytes(bytes)] => Some(little_endian(bytes)),
                _ => None,
            },
            _ => None,
        };
        return items.iter().map(integer).collect();
    }
    let (shape, bytes) = array(value)?;
    let width =
        bytes.len().checked_div(usize::try_from(*shape.first()?).ok()?).filter(|width| (1..=8).contains(width))?;
    Some(bytes.chunks(width).map(little_endian).collect())
}
