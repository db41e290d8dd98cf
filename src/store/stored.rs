//! Typed results in files. [`stored!`] declares a struct whose fields are attributes and datasets of the same names.

use super::reader::Reader;
use super::status::Status;
use super::writer::Writer;
use crate::error::Result;
use hdf5::H5Type;
use ndarray::{Array, ArrayD, ArrayViewD, Dimension};
use std::cell::RefCell;
use std::collections::HashMap;
use toml::Table;

/// Where a field is in a file.
#[derive(Debug, Clone, Default)]
pub struct Location {
    prefix: String,
    name: &'static str,
    /// Those of a dataset. An attribute has none.
    pub axes: &'static [&'static str],
    may_be_empty: bool,
}

impl Location {
    /// That of a field of the struct that is here. It has the struct's axes, unless it names its own.
    pub fn member(&self, name: &'static str) -> Self {
        Self { name, ..self.clone() }
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub fn axes(self, axes: &'static [&'static str]) -> Self {
        Self { axes, ..self }
    }

    /// Begins the name of every field of a struct. With a closing slash it is a group.
    pub fn prefix(self, prefix: &str) -> Self {
        Self { prefix: self.prefix + prefix, ..self }
    }

    pub fn may_be_empty(self) -> Self {
        Self { may_be_empty: true, ..self }
    }

    pub fn path(&self) -> String {
        format!("{}{}", self.prefix, self.name)
    }
}

/// A file that is being read into a struct. Arrays that share an axis must agree on its length, so that no damage can
/// take an index out of bounds later.
pub struct Loader<'a> {
    pub file: &'a Reader,
    lengths: RefCell<HashMap<(String, String), usize>>,
}

impl Loader<'_> {
    pub fn array<T: H5Type, D: Dimension>(&self, path: &str, axes: &[&str], at: &Location) -> Result<Array<T, D>> {
        let shape = self.file.shape(path)?;
        let group = path.rsplit_once('/').map_or("", |(group, _)| group);
        let mut lengths = self.lengths.borrow_mut();
        let fits = |(axis, &length): (&&str, &usize)| {
            let at_root = lengths.get(&(String::new(), axis.to_string())).copied();
            let known = at_root.unwrap_or_else(|| *lengths.entry((group.into(), axis.to_string())).or_insert(length));
            length == known && (length > 0 || at.may_be_empty)
        };
        let wrong_shape = || self.file.damaged(format_args!("`{path}` has the wrong shape"));
        if shape.len() != axes.len() || !axes.iter().zip(&shape).all(fits) {
            return Err(wrong_shape());
        }
        let array = ArrayD::from_shape_vec(shape, self.file.array(path)?);
        array.and_then(ArrayD::into_dimensionality).map_err(|_| wrong_shape())
    }
}

/// Writes an array whose axes have these names.
pub fn write_array<T: H5Type + Clone>(file: &Writer, path: &str, axes: &[&str], array: ArrayViewD<T>) -> Result<()> {
    let axes: Vec<(&str, usize)> = axes.iter().copied().zip(array.shape().iter().copied()).collect();
    file.array(path, &axes, array.as_standard_layout().as_slice().expect("the layout is standard"))
}

/// A result, or a part of one.
pub trait Stored: Sized {
    const IS_OPTIONAL: bool = false;

    fn store(&self, file: &Writer, at: &Location) -> Result<()>;

    fn load(loader: &Loader, at: &Location) -> Result<Self>;

    /// Whether the file has it, for a part that is optional. A struct is there if all that it needs is.
    fn is_in(file: &Reader, at: &Location) -> bool;

    fn write(&self, file: &Writer) -> Result<()> {
        self.store(file, &Location::default())
    }

    fn read(file: &Reader) -> Result<Self> {
        Self::read_at(file, &Location::default())
    }

    fn read_at(file: &Reader, at: &Location) -> Result<Self> {
        Self::load(&Loader { file, lengths: RefCell::default() }, at)
    }
}

/// Declares a struct that is [`Stored`], field by field and in order, so a coordinate comes before the arrays along it.
///
/// `#[stored(…)]` calls methods of a field's [`Location`]. Fields under `apart` are for their owner to write and read.
macro_rules! stored {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {$(
            $(#[doc = $comment:literal])*
            $(#[stored($($method:ident $(($($argument:expr),*))?),*)])?
            pub $field:ident: $kind:ty,
        )*}
        $(apart {$(
            $(#[doc = $apart_comment:literal])*
            $visibility:vis $apart:ident: $apart_kind:ty,
        )*})?
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $comment])* pub $field: $kind,)*
            $($($(#[doc = $apart_comment])* $visibility $apart: $apart_kind,)*)?
        }

        const _: () = {
            use $crate::store::{Loader, Location, Reader, Stored, Writer};

            $(fn $field(at: &Location) -> Location {
                at.member(stringify!($field))$($(.$method($($($argument),*)?))*)?
            })*

            impl Stored for $name {
                fn store(&self, file: &Writer, at: &Location) -> $crate::error::Result<()> {
                    $(self.$field.store(file, &$field(at))?;)*
                    Ok(())
                }

                fn load(loader: &Loader, at: &Location) -> $crate::error::Result<Self> {
                    Ok(Self {
                        $($field: Stored::load(loader, &$field(at))?,)*
                        $($($apart: Default::default(),)*)?
                    })
                }

                fn is_in(file: &Reader, at: &Location) -> bool {
                    $((<$kind>::IS_OPTIONAL || <$kind>::is_in(file, &$field(at))))&&*
                }
            }
        };
    };
}

/// Has values of these types stored as attributes of text, by their `Display` and `FromStr`.
macro_rules! stored_as_text {
    ($($kind:ty),*) => {$(
        impl $crate::store::Stored for $kind {
            fn store(&self, file: &$crate::store::Writer, at: &$crate::store::Location) -> $crate::error::Result<()> {
                file.text(&at.path(), &self.to_string())
            }

            fn load(loader: &$crate::store::Loader, at: &$crate::store::Location) -> $crate::error::Result<Self> {
                let name = at.path();
                let parsed = loader.file.text(&name)?.parse();
                parsed.map_err(|cause| loader.file.damaged(format_args!("`{name}`: {cause}")))
            }

            fn is_in(file: &$crate::store::Reader, at: &$crate::store::Location) -> bool {
                file.has_attribute(&at.path())
            }
        }
    )*};
}

pub(crate) use {stored, stored_as_text};

stored_as_text!(String, Table, Status);

/// A number is an attribute, and an array of numbers a dataset.
macro_rules! stored_numbers {
    ($($number:ty),*) => {$(
        impl Stored for $number {
            fn store(&self, file: &Writer, at: &Location) -> Result<()> {
                file.attribute(&at.path(), *self)
            }

            fn load(loader: &Loader, at: &Location) -> Result<Self> {
                loader.file.attribute(&at.path())
            }

            fn is_in(file: &Reader, at: &Location) -> bool {
                file.has_attribute(&at.path())
            }
        }

        impl<D: Dimension> Stored for Array<$number, D> {
            fn store(&self, file: &Writer, at: &Location) -> Result<()> {
                write_array(file, &at.path(), at.axes, self.view().into_dyn())
            }

            fn load(loader: &Loader, at: &Location) -> Result<Self> {
                loader.array(&at.path(), at.axes, at)
            }

            fn is_in(file: &Reader, at: &Location) -> bool {
                file.has(&at.path())
            }
        }
    )*};
}

stored_numbers!(f64, f32, u64, i64, u32, u8);

/// Stored as 0 and 1, since netCDF has no other booleans.
impl<D: Dimension> Stored for Array<bool, D> {
    fn store(&self, file: &Writer, at: &Location) -> Result<()> {
        self.mapv(u8::from).store(file, at)
    }

    fn load(loader: &Loader, at: &Location) -> Result<Self> {
        Array::<u8, D>::load(loader, at).map(|flags| flags.mapv(|flag| flag == 1))
    }

    fn is_in(file: &Reader, at: &Location) -> bool {
        file.has(&at.path())
    }
}

impl Stored for Vec<f64> {
    fn store(&self, file: &Writer, at: &Location) -> Result<()> {
        file.series(&at.path(), at.axes[0], self)
    }

    fn load(loader: &Loader, at: &Location) -> Result<Self> {
        ndarray::Array1::<f64>::load(loader, at).map(|values| values.to_vec())
    }

    fn is_in(file: &Reader, at: &Location) -> bool {
        file.has(&at.path())
    }
}

/// With an axis, the labels along it; without one, the lines of an attribute.
impl Stored for Vec<String> {
    fn store(&self, file: &Writer, at: &Location) -> Result<()> {
        match at.axes {
            [axis] => file.labels(&at.path(), axis, self),
            _ => file.text(&at.path(), &self.join("\n")),
        }
    }

    fn load(loader: &Loader, at: &Location) -> Result<Self> {
        if at.axes.is_empty() {
            return Ok(loader.file.text(&at.path())?.lines().map(String::from).collect());
        }
        loader.array::<hdf5::types::VarLenUnicode, ndarray::Ix1>(&at.path(), at.axes, at)?;
        loader.file.labels(&at.path())
    }

    fn is_in(file: &Reader, at: &Location) -> bool {
        if at.axes.is_empty() { file.has_attribute(&at.path()) } else { file.has(&at.path()) }
    }
}

impl<T: Stored> Stored for Option<T> {
    const IS_OPTIONAL: bool = true;

    fn store(&self, file: &Writer, at: &Location) -> Result<()> {
        self.iter().try_for_each(|part| part.store(file, at))
    }

    fn load(loader: &Loader, at: &Location) -> Result<Self> {
        T::is_in(loader.file, at).then(|| T::load(loader, at)).transpose()
    }

    fn is_in(file: &Reader, at: &Location) -> bool {
        T::is_in(file, at)
    }
}
