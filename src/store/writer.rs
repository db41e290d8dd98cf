//! Writes attributes and arrays, with the dimension scales that netCDF readers such as xarray expect.

use super::checksum;
use super::contents::{Contents, NamedArray, StoredValues};
use crate::error::{Context, Result};
use hdf5::file::LibraryVersion;
use hdf5::types::{TypeDescriptor, VarLenUnicode};
use hdf5::{Dataset, Group, H5Type};
use hdf5_sys::h5::herr_t;
use hdf5_sys::h5i::hid_t;
use std::ffi::{CString, c_char, c_uint};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use toml::Value;

unsafe extern "C" {
    fn H5DSset_scale(dataset: hid_t, name: *const c_char) -> herr_t;
    fn H5DSattach_scale(dataset: hid_t, scale: hid_t, axis: c_uint) -> herr_t;
}

/// netCDF's mark for a dimension that has no coordinate values.
pub(super) const BARE_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable.";
pub(super) const VERSION_ATTRIBUTE: &str = "format_version";

/// A result while it is being written.
pub struct Writer {
    medium: Medium,
    subject: String,
    checksums: Mutex<toml::Table>,
}

enum Medium {
    File(hdf5::File),
    Memory(Mutex<Contents>),
}

impl Writer {
    pub(super) fn create(path: &Path, subject: String) -> Result<Self> {
        let mut builder = super::unlocked_file();
        builder.with_fapl(|access| access.libver_bounds(LibraryVersion::V110, LibraryVersion::V110));
        Self::on(Medium::File(builder.create(path).or_failed(&subject)?), subject)
    }

    pub(super) fn in_memory() -> Result<Self> {
        Self::on(Medium::Memory(Mutex::default()), "cannot keep the result".into())
    }

    fn on(medium: Medium, subject: String) -> Result<Self> {
        let writer = Self { medium, subject, checksums: Mutex::default() };
        writer.attribute(VERSION_ATTRIBUTE, super::FORMAT_VERSION).map(|()| writer)
    }

    /// Dropping a file would close it too, but would hide a full disk. Gives what was written, if that was to memory.
    pub(super) fn close(self) -> Result<Option<Contents>> {
        let checksums = locked(&self.checksums).to_string();
        self.text(checksum::ATTRIBUTE, &checksums)?;
        match self.medium {
            Medium::File(file) => file.flush().and_then(|()| file.close()).map(|()| None).or_failed(&self.subject),
            Medium::Memory(contents) => Ok(contents.into_inner().ok()),
        }
    }

    /// A numeric root attribute.
    pub fn attribute<T: H5Type>(&self, name: &str, value: T) -> Result<()> {
        match &self.medium {
            Medium::File(file) => {
                file.new_attr::<T>().create(name).and_then(|slot| slot.write_scalar(&value)).or_failed(&self.subject)
            }
            Medium::Memory(contents) => {
                StoredValues::of(&[value]).map(|one| locked(contents).attributes.push((name.into(), one)))
            }
        }
    }

    /// A root attribute of text.
    pub fn text(&self, name: &str, value: &str) -> Result<()> {
        self.remember(name.into(), &[value]);
        self.attribute(name, value.parse::<VarLenUnicode>().or_failed(&self.subject)?)
    }

    /// A root attribute for each of these values whose name is not taken. A switch that is on is 1.
    pub fn further_attributes<'a>(&self, values: impl Iterator<Item = (&'a String, &'a Value)>) -> Result<()> {
        let taken = match &self.medium {
            Medium::File(file) => file.attr_names().or_failed(&self.subject)?,
            Medium::Memory(contents) => locked(contents).attributes.iter().map(|(name, _)| name.clone()).collect(),
        };
        values.filter(|(name, _)| !taken.contains(name)).try_for_each(|(name, value)| match value {
            Value::Integer(number) => self.attribute(name, *number),
            Value::Float(number) => self.attribute(name, *number),
            Value::Boolean(is_on) => self.attribute(name, u8::from(*is_on)),
            Value::String(text) => self.text(name, text),
            other => self.text(name, &other.to_string()),
        })
    }

    /// A row-major array at `path`, with the name and length of each axis.
    ///
    /// An array named like its only axis is that axis's coordinate, and is written before the arrays that use it.
    /// An axis is shared with the nearest enclosing group that has one of its name.
    pub fn array<T: H5Type>(&self, path: &str, axes: &[(&str, usize)], values: &[T]) -> Result<()> {
        match &self.medium {
            Medium::File(file) => {
                write_dataset(file, path, axes, values).or_failed(format_args!("{} ({path})", self.subject))
            }
            Medium::Memory(contents) => {
                let axes = axes.iter().map(|&(name, length)| (name.into(), length)).collect();
                StoredValues::of(values)
                    .map(|values| locked(contents).arrays.push(NamedArray { path: path.into(), axes, values }))
            }
        }
    }

    /// Declares an axis without coordinates at the root, which keeps it out of the groups that use it.
    pub fn axis(&self, name: &str, length: usize) -> Result<()> {
        match &self.medium {
            Medium::File(file) => drop(
                file.as_group()
                    .and_then(|root| find_or_create_scale(&[root], name, length))
                    .or_failed(&self.subject)?,
            ),
            Medium::Memory(contents) => locked(contents).root_axes.push((name.into(), length)),
        }
        Ok(())
    }

    /// A one-dimensional [`array`](Self::array).
    pub fn series<T: H5Type>(&self, path: &str, axis: &str, values: &[T]) -> Result<()> {
        self.array(path, &[(axis, values.len())], values)
    }

    /// A [`series`](Self::series) of text.
    pub fn labels(&self, path: &str, axis: &str, labels: &[impl AsRef<str>]) -> Result<()> {
        self.remember(format!("/{path}"), labels);
        let labels: Result<Vec<VarLenUnicode>, _> = labels.iter().map(|label| label.as_ref().parse()).collect();
        self.series(path, axis, &labels.or_failed(&self.subject)?)
    }

    fn remember(&self, name: String, texts: &[impl AsRef<str>]) {
        locked(&self.checksums).insert(name, checksum::digest(texts));
    }
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write_dataset<T: H5Type>(file: &hdf5::File, path: &str, axes: &[(&str, usize)], values: &[T]) -> hdf5::Result<()> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let mut groups = vec![file.as_group()?];
    for part in folder.split('/').filter(|part| !part.is_empty()) {
        let parent = &groups[groups.len() - 1];
        groups.push(if parent.link_exists(part) { parent.group(part)? } else { parent.create_group(part)? });
    }
    let shape: Vec<usize> = axes.iter().map(|axis| axis.1).collect();
    let mut builder = groups[groups.len() - 1].new_dataset::<T>();
    if !shape.is_empty() && !shape.contains(&0) && T::type_descriptor() != TypeDescriptor::VarLenUnicode {
        builder = builder.chunk(checksum::chunk_shape(&shape, size_of::<T>())).fletcher32();
    }
    let dataset = builder.shape(shape).create(name)?;
    dataset.write_raw(values)?;
    if matches!(axes, [(axis, _)] if *axis == name) {
        return make_scale(&dataset, name);
    }
    for (place, &(axis, length)) in axes.iter().enumerate() {
        let scale = find_or_create_scale(&groups, axis, length)?;
        // SAFETY: both identifiers are open, and `sync` holds the library's lock.
        checked(hdf5::sync::sync(|| unsafe { H5DSattach_scale(dataset.id(), scale.id(), place as c_uint) }))?;
    }
    Ok(())
}

fn find_or_create_scale(groups: &[Group], axis: &str, length: usize) -> hdf5::Result<Dataset> {
    if let Some(group) = groups.iter().rev().find(|group| group.link_exists(axis)) {
        let scale = group.dataset(axis)?;
        if scale.shape() != [length] {
            return Err(format!("axis {axis} has shape {:?} elsewhere, not {length}", scale.shape()).into());
        }
        return Ok(scale);
    }
    // Never written, so it takes no space.
    let scale = groups[groups.len() - 1].new_dataset::<f32>().shape([length]).create(axis)?;
    make_scale(&scale, &format!("{BARE_DIMENSION}{length:10}"))?;
    Ok(scale)
}

fn make_scale(dataset: &Dataset, name: &str) -> hdf5::Result<()> {
    let name = CString::new(name).map_err(|cause| cause.to_string())?;
    // SAFETY: the dataset is open, the name ends in NUL, and `sync` holds the library's lock.
    checked(hdf5::sync::sync(|| unsafe { H5DSset_scale(dataset.id(), name.as_ptr()) }))
}

fn checked(code: herr_t) -> hdf5::Result<()> {
    hdf5::h5check(code).map(drop)
}
