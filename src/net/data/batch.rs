//! One batch file, in either of the official formats. Errors are causes, for the caller to put a file's name to.

use super::{CHANNELS, CLASSES, IMAGE_BYTES, Images, SIDE, pickle};
use serde_pickle::{HashableValue, Value};

/// A label, then the pixels.
const RECORD: usize = 1 + IMAGE_BYTES;
pub const CIFAR_100: &str = "this is CIFAR-100, and CIFAR-10 is needed";
pub const WEB_PAGE: &str = "this is a web page, not the data; its download must have failed";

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
    pub fn parse(self, bytes: &[u8]) -> Result<Images, String> {
        if bytes.is_empty() {
            return Err("it is empty".into());
        }
        let parsed = match self {
            Self::Binary => binary(bytes),
            Self::Python => pickle::read(bytes, python),
        };
        parsed.map_err(|cause| if is_web_page(bytes) { WEB_PAGE.into() } else { cause })
    }
}

fn binary(bytes: &[u8]) -> Result<Images, String> {
    let (records, rest) = bytes.as_chunks::<RECORD>();
    if bytes.len().is_multiple_of(RECORD + 1) && !rest.is_empty() {
        return Err(CIFAR_100.into());
    }
    if !rest.is_empty() {
        return Err(format!("it is cut short: {} bytes is no whole number of {RECORD}-byte records", bytes.len()));
    }
    let mut pixels = Vec::with_capacity(records.len() * IMAGE_BYTES);
    records.iter().for_each(|record| pixels.extend_from_slice(&record[1..]));
    Ok(Images { pixels, labels: checked(records.iter().map(|record| record[0].into()))? })
}

fn checked(labels: impl Iterator<Item = i64>) -> Result<Vec<u8>, String> {
    let check = |(place, label): (usize, i64)| match u8::try_from(label) {
        Ok(label) if usize::from(label) < CLASSES => Ok(label),
        _ => Err(format!("image {} has label {label}, and CIFAR-10's labels are 0 to 9", place + 1)),
    };
    labels.enumerate().map(check).collect()
}

fn python(batch: Value) -> Result<Images, String> {
    let Value::Dict(mut batch) = batch else { return Err("it is a pickle, but not of a dict".into()) };
    let mut take = |key: &str| {
        batch.remove(&HashableValue::Bytes(key.into())).or_else(|| batch.remove(&HashableValue::String(key.into())))
    };
    if take("fine_labels").is_some() {
        return Err(CIFAR_100.into());
    }
    let labels = take("labels").and_then(integers).ok_or("it has no list of whole numbers under `labels`")?;
    let count = labels.len() as i64;
    let shapes = [&[count, IMAGE_BYTES as i64][..], &[count, CHANNELS as i64, SIDE as i64, SIDE as i64]];
    let fits = |(shape, bytes): &(Vec<i64>, Vec<u8>)| {
        count > 0 && shapes.contains(&&shape[..]) && bytes.len() == labels.len() * IMAGE_BYTES
    };
    match take("data").and_then(array).filter(fits) {
        Some((_, pixels)) => Ok(Images { pixels, labels: checked(labels.into_iter())? }),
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
