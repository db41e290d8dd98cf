//! All that a result file holds, in memory and whatever its kind.

use crate::error::{Error, Result};
use hdf5::H5Type;
use hdf5::types::VarLenUnicode;
use std::any::TypeId;

/// A result as names and numbers.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Contents {
    /// Each has one value.
    pub attributes: Vec<(String, StoredValues)>,
    /// Axes without coordinates that lie in the root, and so in no group that uses them. Others need not be listed.
    pub root_axes: Vec<(String, usize)>,
    /// For writing, a coordinate must come before the arrays along it.
    pub arrays: Vec<NamedArray>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct NamedArray {
    /// From the root, with no slash before it.
    pub path: String,
    /// The name and the length of each.
    pub axes: Vec<(String, usize)>,
    pub values: StoredValues,
}

/// Gives a macro each type of number that a result may hold, with its variant of [`StoredValues`].
#[doc(hidden)]
#[macro_export]
macro_rules! with_number_types {
    ($callback:ident) => {
        $callback!(F64(f64), F32(f32), I64(i64), I32(i32), I16(i16), I8(i8), U64(u64), U32(u32), U16(u16), U8(u8));
    };
}

macro_rules! values {
    ($($variant:ident($number:ty)),*) => {
        /// The elements of an array, in row-major order.
        #[derive(Debug, Clone, PartialEq)]
        pub enum StoredValues {
            $($variant(Vec<$number>),)*
            Text(Vec<String>),
        }

        impl StoredValues {
            pub(super) fn of<T: H5Type>(values: &[T]) -> Result<Self> {
                $(if let Some(numbers) = as_slice_of::<T, $number>(values) {
                    return Ok(Self::$variant(numbers.into()));
                })*
                let unknown = || Error::Failed(format!("a result cannot hold {}", T::type_descriptor()));
                let texts = as_slice_of::<T, VarLenUnicode>(values).ok_or_else(unknown)?;
                Ok(Self::Text(texts.iter().map(|text| String::from_utf8_lossy(text.as_bytes()).into()).collect()))
            }
        }
    };
}

with_number_types!(values);

fn as_slice_of<T: 'static, U: 'static>(values: &[T]) -> Option<&[U]> {
    // SAFETY: the two types are one.
    (TypeId::of::<T>() == TypeId::of::<U>())
        .then(|| unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), values.len()) })
}
