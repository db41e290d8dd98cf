//! [`Contents`] into a file, and out of one.

use super::contents::{Contents, NamedArray, StoredValues};
use super::writer::{BARE_DIMENSION, VERSION_ATTRIBUTE, Writer};
use super::{Reader, checksum};
use crate::error::Result;
use hdf5::types::{TypeDescriptor, VarLenUnicode};
use hdf5::{Container, Dataset, Group, H5Type, LocationToken};
use hdf5_sys::h5::herr_t;
use hdf5_sys::h5i::{H5Iinc_ref, hid_t};
use std::ffi::{c_char, c_int, c_uint, c_void};

type Visitor = extern "C" fn(dataset: hid_t, axis: c_uint, scale: hid_t, data: *mut c_void) -> herr_t;

unsafe extern "C" {
    fn H5DSget_scale_name(dataset: hid_t, name: *mut c_char, size: usize) -> isize;
    fn H5DSiterate_scales(dataset: hid_t, axis: c_uint, start: *mut c_int, visit: Visitor, data: *mut c_void)
    -> herr_t;
}

macro_rules! transfers {
    ($($variant:ident($number:ty)),*) => {
        impl StoredValues {
            /// `None` for a type that no result has.
            fn read(stored: &Container) -> hdf5::Result<Option<Self>> {
                let kind = stored.dtype()?.to_descriptor()?;
                $(if kind == <$number>::type_descriptor() {
                    return stored.read_raw().map(|numbers| Some(Self::$variant(numbers)));
                })*
                let texts = (kind == TypeDescriptor::VarLenUnicode).then(|| stored.read_raw::<VarLenUnicode>());
                Ok(texts.transpose()?.and_then(|texts| Self::of(&texts).ok()))
            }

            fn write_attribute(&self, file: &Writer, name: &str) -> Result<()> {
                match self {
                    $(Self::$variant(numbers) => numbers.iter().try_for_each(|number| file.attribute(name, *number)),)*
                    Self::Text(texts) => texts.iter().try_for_each(|text| file.text(name, text)),
                }
            }

            fn write_array(&self, file: &Writer, path: &str, axes: &[(&str, usize)]) -> Result<()> {
                match self {
                    $(Self::$variant(numbers) => file.array(path, axes, numbers),)*
                    Self::Text(texts) => file.labels(path, axes.first().map_or(path, |axis| axis.0), texts),
                }
            }
        }
    };
}

crate::with_number_types!(transfers);

impl Contents {
    /// Reads all of a file. What another program has added to it in a form of its own is left out.
    pub fn read(file: &Reader) -> Result<Self> {
        file.with_root("its contents", Self::of_root)
    }

    /// What `fill` would write to a file.
    pub fn collect(fill: impl FnOnce(&Writer) -> Result<()>) -> Result<Self> {
        let writer = Writer::in_memory()?;
        fill(&writer).and_then(|()| writer.close()).map(Option::unwrap_or_default)
    }

    /// Makes a file of them, with checksums of its own.
    pub fn write(&self, file: &Writer) -> Result<()> {
        let is_the_writers = |name: &str| [VERSION_ATTRIBUTE, checksum::ATTRIBUTE].contains(&name);
        for (name, value) in self.attributes.iter().filter(|(name, _)| !is_the_writers(name)) {
            value.write_attribute(file, name)?;
        }
        self.root_axes.iter().try_for_each(|(name, length)| file.axis(name, *length))?;
        self.arrays.iter().try_for_each(|NamedArray { path, axes, values }| {
            let axes: Vec<_> = axes.iter().map(|(name, length)| (name.as_str(), *length)).collect();
            values.write_array(file, path, &axes)
        })
    }

    fn of_root(root: &Group) -> hdf5::Result<Self> {
        let mut contents = Self::default();
        for name in root.attr_names()? {
            let attribute = root.attr(&name)?;
            contents
                .attributes
                .extend(StoredValues::read(&attribute)?.filter(|_| attribute.is_scalar()).map(|one| (name, one)));
        }
        let datasets = datasets_under(root)?;
        let mut scales = Vec::new();
        for dataset in &datasets {
            let name = dataset.name().rsplit('/').next().unwrap_or_default().to_string();
            if let Some(label) = scale_label(dataset) {
                scales.push((dataset.loc_info()?.token, name, label));
            }
        }
        for dataset in &datasets {
            let path = dataset.name().trim_start_matches('/').to_string();
            let find = |token: LocationToken| scales.iter().find(|scale| scale.0 == token);
            let own = find(dataset.loc_info()?.token);
            if own.is_some_and(|scale| scale.2.starts_with(BARE_DIMENSION)) {
                contents.root_axes.extend((!path.contains('/')).then(|| (path, dataset.size())));
                continue;
            }
            let axis = |(place, length)| Some((own.or_else(|| find(scale_of(dataset, place)?))?.1.clone(), length));
            let Some(axes) = dataset.shape().into_iter().enumerate().map(axis).collect() else { continue };
            contents.arrays.extend(StoredValues::read(dataset)?.map(|values| NamedArray { path, axes, values }));
        }
        Ok(contents)
    }
}

fn datasets_under(group: &Group) -> hdf5::Result<Vec<Dataset>> {
    let mut datasets = group.datasets()?;
    for inner in group.groups()? {
        datasets.extend(datasets_under(&inner)?);
    }
    Ok(datasets)
}

/// The start of what a dimension scale calls itself, and `None` for any other dataset.
fn scale_label(dataset: &Dataset) -> Option<String> {
    dataset.attr_names().ok()?.iter().find(|name| *name == "NAME")?;
    let mut label = [0u8; 64];
    // SAFETY: the dataset is open, the call writes no more than the size it is given, and `sync` holds the library's lock.
    let length =
        hdf5::sync::sync(|| unsafe { H5DSget_scale_name(dataset.id(), label.as_mut_ptr().cast(), label.len()) });
    (length > 0).then(|| String::from_utf8_lossy(&label).into())
}

/// Where in the file the scale of a dataset's axis lies. Asking HDF5 for its name would search the whole file.
fn scale_of(dataset: &Dataset, axis: usize) -> Option<LocationToken> {
    extern "C" fn keep(_: hid_t, _: c_uint, scale: hid_t, kept: *mut c_void) -> herr_t {
        // SAFETY: the scale is open during the visit, and `kept` is the identifier below.
        unsafe {
            H5Iinc_ref(scale);
            *kept.cast() = Some(scale);
        }
        1
    }
    let mut kept: Option<hid_t> = None;
    // SAFETY: the dataset is open, `sync` holds the library's lock, and the scale's new reference is ours to give away.
    let scale: Dataset = hdf5::sync::sync(|| unsafe {
        H5DSiterate_scales(dataset.id(), axis as c_uint, std::ptr::null_mut(), keep, (&raw mut kept).cast());
        hdf5::from_id(kept?).ok()
    })?;
    Some(scale.loc_info().ok()?.token)
}
