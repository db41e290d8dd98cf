//! What the results of `train` and `noise` both say of their network and its images.

use super::architecture::Architecture;
use super::backend::{NetBackend, NetPrecision};
use super::data::{DataKind, Dataset};
use crate::error::Result;
use crate::store::{Loader, Location, Reader, Stored, Writer, stored};
use std::collections::BTreeMap;

/// For the files of 0.1.0, which all have ten classes.
const CHANCE_OF_TEN: f64 = 0.12;

stored! {
    /// A network and its images.
    pub struct NetworkInfo {
        /// Its name, or its layers if it has none.
        pub net: String,
        /// Its layers.
        pub layers: String,
        /// `cifar-10`, `cifar-100`, `numpy` or `synthetic`.
        pub data_kind: String,
        /// SHA-256 of the labels and pixels.
        pub data_hash: String,
        /// The number of training images.
        pub data_size: u64,
        /// The number of test images.
        pub test_size: u64,
        /// The number of classes. A file of 0.1.0 has ten, and lacks this and the next.
        pub classes: Option<u64>,
        /// A test accuracy up to this counts as guessing.
        pub chance_accuracy: Option<f64>,
        /// How operands were rounded.
        pub precision: NetPrecision,
        /// The step of its training.
        pub step_size: f64,
        /// On a GPU, whatever else decides the bits, such as `kernel_family`.
        pub kernels: BTreeMap<String, String>,
    }
}

impl NetworkInfo {
    pub(super) fn new<'a>(
        net: &Architecture,
        data: &Dataset,
        precision: NetPrecision,
        step_size: f64,
        backends: impl IntoIterator<Item = &'a Box<dyn NetBackend>>,
    ) -> Result<Self> {
        let mut kernels = BTreeMap::new();
        for backend in backends {
            kernels.extend(backend.attributes()?.into_iter().map(|(name, value)| (name.into(), value)));
        }
        Ok(Self {
            net: net.to_string(),
            layers: net.description(),
            data_kind: data.kind.name().into(),
            data_hash: data.hash.clone(),
            data_size: data.train.count() as u64,
            test_size: data.test.count() as u64,
            classes: Some(net.classes() as u64),
            chance_accuracy: Some(data.chance_accuracy()),
            precision,
            step_size,
            kernels,
        })
    }

    pub(crate) fn is_synthetic(&self) -> bool {
        self.data_kind == DataKind::Synthetic.name()
    }

    /// Whether a test accuracy is no better than guessing.
    pub(crate) fn is_chance(&self, accuracy: f64) -> bool {
        accuracy <= self.chance_accuracy.unwrap_or(CHANCE_OF_TEN)
    }
}

/// The backends' attributes, which they name after the kernels or the library that they describe.
impl Stored for BTreeMap<String, String> {
    fn store(&self, file: &Writer, _: &Location) -> Result<()> {
        self.iter().try_for_each(|(name, value)| file.text(name, value))
    }

    fn load(Loader { file, .. }: &Loader, _: &Location) -> Result<Self> {
        let mut names = file.attribute_names()?;
        names.retain(|name| name.starts_with("kernel_") || name.starts_with("cublas_"));
        names.into_iter().map(|name| file.text(&name).map(|value| (name, value))).collect()
    }

    fn is_in(_: &Reader, _: &Location) -> bool {
        true
    }
}
