//! NumPy's `.npy` files of real numbers. The header is parsed as text, and nothing in a file is ever executed.

use crate::error::{Error, Result, refuse, require};
use ndarray::{ArrayD, IxDyn, ShapeBuilder};

pub const MAGIC: &[u8] = b"\x93NUMPY";

fn damaged() -> Error {
    Error::Input("it is not a .npy file, or its header is damaged; write it with `numpy.save`".into())
}

/// A file whose header has been read.
struct Npy<'a> {
    /// The type of an element: one code, or the names and codes of a record's fields.
    descr: String,
    shape: Vec<usize>,
    is_fortran: bool,
    data: &'a [u8],
}

/// The columns of a matrix, or the fields of a vector of records.
pub struct NpyColumns<'a> {
    /// Those of a matrix are empty.
    pub names: Vec<String>,
    pub rows: usize,
    fields: Vec<NpyField>,
    data: &'a [u8],
}

struct NpyField {
    start: usize,
    stride: usize,
    size: usize,
    is_big_endian: bool,
    /// `None` for text.
    convert: Option<fn(u64) -> f64>,
}

/// The array of what `convert` makes of each number.
pub fn parse<T>(bytes: &[u8], convert: impl FnMut(f64) -> T) -> Result<ArrayD<T>> {
    let file = Npy::open(bytes)?;
    require!(!file.descr.starts_with('['), "it holds records with named fields; save a plain array of numbers");
    let field = NpyField::of(&file.descr, false)?;
    file.check_size(field.size)?;
    let values = file.data.chunks(field.size).filter_map(|bytes| field.number(bytes)).map(convert).collect();
    ArrayD::from_shape_vec(IxDyn(&file.shape).set_f(file.is_fortran), values).map_err(|_| damaged())
}

impl<'a> Npy<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self> {
        let (header, data) = split(bytes).ok_or_else(damaged)?;
        let entry = |key: &str| {
            let rest = header.split(&format!("'{key}'")).skip(1).find_map(|rest| rest.trim_start().strip_prefix(':'));
            rest.map(str::trim_start).ok_or_else(damaged)
        };
        let between = |key, open, close| {
            let inside = entry(key)?.strip_prefix(open).and_then(|rest: &str| rest.split_once(close));
            inside.map(|(inside, _)| inside).ok_or_else(damaged)
        };
        let lengths = between("shape", '(', ')')?.split(',').map(str::trim).filter(|length| !length.is_empty());
        let descr = match entry("descr")?.split_once("')]") {
            Some((fields, _)) if fields.starts_with('[') => fields,
            _ => between("descr", '\'', '\'')?,
        };
        Ok(Self {
            descr: descr.into(),
            shape: lengths.map(|length| length.parse().map_err(|_| damaged())).collect::<Result<_>>()?,
            is_fortran: entry("fortran_order")?.starts_with("True"),
            data,
        })
    }

    fn check_size(&self, element: usize) -> Result<()> {
        let expected =
            self.shape.iter().try_fold(element, |bytes, &length| bytes.checked_mul(length)).ok_or_else(damaged)?;
        require!(
            self.data.len() == expected,
            "it has {} bytes of numbers, and its shape takes {expected}",
            self.data.len()
        );
        Ok(())
    }
}

impl<'a> NpyColumns<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let file = Npy::open(bytes)?;
        require!(!file.shape.contains(&0), "it has no row of numbers");
        let (names, fields) = match (file.descr.strip_prefix("[('"), &file.shape[..]) {
            (Some(list), [_]) => {
                let (names, mut fields): (_, Vec<_>) = list.split("'), ('").map(named_field).collect::<Result<_>>()?;
                let stride = fields.iter().try_fold(0, |sum, field| field.size.checked_add(sum)).ok_or_else(damaged)?;
                file.check_size(stride)?;
                let mut start = 0;
                for field in &mut fields {
                    (field.start, field.stride) = (start, stride);
                    start += field.size;
                }
                (names, fields)
            }
            (None, &[rows] | &[rows, _]) => {
                let one = NpyField::of(&file.descr, false)?;
                file.check_size(one.size)?;
                let width = file.shape.get(1).copied().unwrap_or(1);
                let (across, down) = if file.is_fortran { (rows, 1) } else { (1, width) };
                let column = |place| NpyField { start: place * across * one.size, stride: down * one.size, ..one };
                (vec![String::new(); width], (0..width).map(column).collect())
            }
            _ => refuse!(
                "a table is an array of (row, column), or a vector of records, and this has {} axes",
                file.shape.len()
            ),
        };
        Ok(Self { names, rows: file.shape[0], fields, data: file.data })
    }

    /// `None` in a column of text.
    pub fn number(&self, row: usize, column: usize) -> Option<f64> {
        self.fields[column].number(self.cell(row, column))
    }

    /// A number is written as briefly as it can be.
    pub fn text(&self, row: usize, column: usize) -> String {
        let letter = |bytes| char::from_u32(unsigned(bytes, self.fields[column].is_big_endian) as u32);
        let letters = self.cell(row, column).chunks(4).filter_map(letter).filter(|letter| *letter != '\0');
        self.number(row, column).map_or_else(|| letters.collect(), |number| number.to_string())
    }

    fn cell(&self, row: usize, column: usize) -> &[u8] {
        let NpyField { start, stride, size, .. } = self.fields[column];
        &self.data[start + row * stride..][..size]
    }
}

/// From `name', '<f8`.
fn named_field(text: &str) -> Result<(String, NpyField)> {
    let (name, code) = text.rsplit_once("', '").ok_or_else(damaged)?;
    Ok((name.into(), NpyField::of(code, true)?))
}

/// The header and the data.
fn split(bytes: &[u8]) -> Option<(String, &[u8])> {
    let (version, rest) = bytes.strip_prefix(MAGIC)?.split_at_checked(2)?;
    let (length, rest) = rest.split_at_checked(if version[0] == 1 { 2 } else { 4 })?;
    let (header, data) = rest.split_at_checked(unsigned(length, false) as usize)?;
    // Before version 3 it is Latin-1.
    let header: String = if version[0] < 3 {
        header.iter().copied().map(char::from).collect()
    } else {
        String::from_utf8_lossy(header).into()
    };
    Some((header.replace('"', "'"), data))
}

fn unsigned(bytes: &[u8], is_big_endian: bool) -> u64 {
    let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
    if is_big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
}

impl NpyField {
    /// Of a type such as `<f8`.
    fn of(code: &str, may_be_text: bool) -> Result<Self> {
        let kind = code.trim_start_matches(['<', '>', '|']);
        let field =
            |size, convert| Self { start: 0, stride: size, size, is_big_endian: code.starts_with('>'), convert };
        if let Some(letters) =
            kind.strip_prefix('U').and_then(|letters| letters.parse::<u32>().ok()).filter(|_| may_be_text)
        {
            return Ok(field(4 * letters as usize, None));
        }
        let (size, convert): (usize, fn(u64) -> f64) = match kind {
            "f2" => (2, |bits| half::f16::from_bits(bits as u16).into()),
            "f4" => (4, |bits| f32::from_bits(bits as u32).into()),
            "f8" => (8, f64::from_bits),
            "i1" => (1, |bits| (bits as i8).into()),
            "i2" => (2, |bits| (bits as i16).into()),
            "i4" => (4, |bits| (bits as i32).into()),
            "i8" => (8, |bits| bits as i64 as f64),
            "u1" | "u2" | "u4" | "u8" => (usize::from(kind.as_bytes()[1] - b'0'), |bits| bits as f64),
            "b1" => (1, |bits| bits.min(1) as f64),
            "O" => refuse!("it holds pickled Python objects, which are not read; save `array.astype(float)`"),
            _ => refuse!("its type `{code}` is not a float of up to 64 bits or an integer; save `array.astype(float)`"),
        };
        Ok(field(size, Some(convert)))
    }

    fn number(&self, bytes: &[u8]) -> Option<f64> {
        let bits = match bytes.try_into() {
            Ok(word) if !self.is_big_endian => u64::from_le_bytes(word),
            _ => unsigned(bytes, self.is_big_endian),
        };
        self.convert.map(|convert| convert(bits))
    }
}
