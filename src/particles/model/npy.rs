//! NumPy's `.npy` files of real numbers. The header is parsed as text, and nothing in a file is ever executed.

use crate::error::{Error, Result, refuse, require};
use ndarray::{ArrayD, IxDyn, ShapeBuilder};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

fn damaged() -> Error {
    Error::Input("it is not a .npy file, or its header is damaged; write it with `numpy.save`".into())
}

pub(super) fn parse(bytes: &[u8]) -> Result<ArrayD<f64>> {
    let (header, data) = split(bytes).ok_or_else(damaged)?;
    let entry = |key: &str| {
        let rest = header.split_once(&format!("'{key}'")).and_then(|(_, rest)| rest.trim_start().strip_prefix(':'));
        rest.map(str::trim_start).ok_or_else(damaged)
    };
    let between = |key, open, close| {
        let inside = entry(key)?.strip_prefix(open).and_then(|rest: &str| rest.split_once(close));
        inside.map(|(inside, _)| inside).ok_or_else(damaged)
    };
    require!(!entry("descr")?.starts_with('['), "it holds records with named fields; save a plain array of numbers");
    let (size, decode) = number_type(between("descr", '\'', '\'')?)?;
    let lengths = between("shape", '(', ')')?.split(',').map(str::trim).filter(|length| !length.is_empty());
    let shape: Vec<usize> = lengths.map(|length| length.parse().map_err(|_| damaged())).collect::<Result<_>>()?;
    let expected = shape.iter().try_fold(size, |bytes, &length| bytes.checked_mul(length)).ok_or_else(damaged)?;
    require!(data.len() == expected, "it has {} bytes of numbers, and its shape takes {expected}", data.len());
    let layout = IxDyn(&shape).set_f(entry("fortran_order")?.starts_with("True"));
    ArrayD::from_shape_vec(layout, data.chunks(size).map(decode).collect()).map_err(|_| damaged())
}

/// The header and the data.
fn split(bytes: &[u8]) -> Option<(String, &[u8])> {
    let (version, rest) = bytes.strip_prefix(MAGIC)?.split_at_checked(2)?;
    let (length, rest) = rest.split_at_checked(if version[0] == 1 { 2 } else { 4 })?;
    let (header, data) = rest.split_at_checked(unsigned(length, false) as usize)?;
    Some((String::from_utf8_lossy(header).replace('"', "'"), data))
}

fn unsigned(bytes: &[u8], is_big_endian: bool) -> u64 {
    let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
    if is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
}

/// The bytes in a number of a type such as `<f8`, and how to read them.
fn number_type(code: &str) -> Result<(usize, impl Fn(&[u8]) -> f64)> {
    let kind = code.trim_start_matches(['<', '>', '|']);
    let (size, convert): (usize, fn(u64) -> f64) = match kind {
        "f2" => (2, |bits| half::f16::from_bits(bits as u16).into()),
        "f4" => (4, |bits| f32::from_bits(bits as u32).into()),
        "f8" => (8, f64::from_bits),
        "i1" => (1, |bits| (bits as i8).into()),
        "i2" => (2, |bits| (bits as i16).into()),
        "i4" => (4, |bits| (bits as i32).into()),
        "i8" => (8, |bits| bits as i64 as f64),
        "u1" | "u2" | "u4" | "u8" => (usize::from(kind.as_bytes()[1] - b'0'), |bits| bits as f64),
        "O" => refuse!("it holds pickled Python objects, which are not read; save `array.astype(float)`"),
        _ => refuse!("its type `{code}` is not a float of up to 64 bits or an integer; save `array.astype(float)`"),
    };
    let is_big_endian = code.starts_with('>');
    Ok((size, move |bytes: &[u8]| convert(unsigned(bytes, is_big_endian))))
}
