//! The result of `noise`. Each field is also an attribute or a dataset of its file.

use crate::error::Result;
use crate::job::RunInfo;
use crate::net::info::NetworkInfo;
use crate::regression::Estimate;
use crate::store::{Loader, Location, Reader, Stored, Writer, stored, write_array};
use ndarray::{Array, Array0, Array1, Array2, Dimension, arr0};
use std::path::Path;

/// Estimates beside their standard errors.
#[derive(Debug, Clone, Copy)]
pub struct Measured<T> {
    /// The estimates.
    pub value: T,
    /// Their standard errors; NaN where one is withheld.
    pub error: T,
}

stored! {
    /// The gradient covariance H at a network's weights.
    pub struct NoiseResult {
        /// The measurement, and how far it came.
        pub run: RunInfo,
        /// The net and its images.
        pub network: NetworkInfo,
        /// How far the net's training had come.
        pub epoch: f64,
        /// The names of the tensors.
        #[stored(axes(&["layer"]))]
        pub layer: Vec<String>,
        /// Each one's part of tr H.
        #[stored(axes(&["layer"]))]
        pub trace: Measured<Array1<f64>>,
        /// That in bf16 over that in f32.
        #[stored(axes(&["layer"]))]
        pub bf16_ratio: Measured<Array1<f64>>,
        /// tr H.
        pub trace_total: Measured<f64>,
        /// ‖∇U‖².
        pub gradient_square: Measured<f64>,
        /// tr H over ‖∇U‖².
        pub noise_scale: Measured<f64>,
        /// (tr H)² over tr H².
        pub effective_rank: Measured<f64>,
        /// tr H in bf16 over that in f32.
        pub bf16_ratio_total: Measured<f64>,
        /// The distance between a probe in the two precisions, relative to its length.
        pub bf16_distance: Measured<f64>,
        /// The noise of each method's steps, unless none were sampled.
        #[stored(axes(&["method"]))]
        pub methods: Option<MethodNoise>,
    }
    apart {
        /// The probes behind the estimates.
        pub probes: usize,
    }
}

stored! {
    /// The noise in the steps of some methods.
    pub struct MethodNoise {
        /// Their names.
        pub method: Vec<String>,
        /// The names of the directions that the steps are projected on.
        #[stored(axes(&["direction"]))]
        pub direction: Vec<String>,
        /// Each one's κ.
        pub covariance: Array1<f64>,
        /// The steps that were sampled.
        pub method_samples: Array1<u64>,
        /// The trace of a step's covariance, over the step size.
        pub method_trace: Measured<Array1<f64>>,
        /// That over κ tr H.
        pub covariance_ratio: Measured<Array1<f64>>,
        /// Of the projections: (method, direction).
        #[stored(axes(&["method", "direction"]))]
        pub skewness: Measured<Array2<f64>>,
        /// Likewise.
        #[stored(axes(&["method", "direction"]))]
        pub excess_kurtosis: Measured<Array2<f64>>,
    }
}

impl NoiseResult {
    /// Reads a result's file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::in_file(&Reader::open(path.as_ref())?.expect_kind("noise")?)
    }

    pub(crate) fn in_file(file: &Reader) -> Result<Self> {
        let probes = file.shape("samples/f32_square")?.first().copied().unwrap_or(0);
        Ok(Self { run: RunInfo::of(file)?, probes, ..Self::read(file)? })
    }
}

impl From<Estimate> for Measured<f64> {
    fn from(Estimate { value, error, .. }: Estimate) -> Self {
        Self { value, error }
    }
}

impl<D: Dimension> From<Array<Estimate, D>> for Measured<Array<f64, D>> {
    fn from(estimates: Array<Estimate, D>) -> Self {
        Self { value: estimates.mapv(|one| one.value), error: estimates.mapv(|one| one.error) }
    }
}

/// As the datasets `X` and `X_error`.
impl<D: Dimension> Stored for Measured<Array<f64, D>> {
    fn store(&self, file: &Writer, at: &Location) -> Result<()> {
        self.value.store(file, at)?;
        write_array(file, &format!("{}_error", at.path()), at.axes, self.error.view().into_dyn())
    }

    fn load(loader: &Loader, at: &Location) -> Result<Self> {
        Ok(Self { value: Array::load(loader, at)?, error: loader.array(&format!("{}_error", at.path()), at.axes, at)? })
    }

    fn is_in(file: &Reader, at: &Location) -> bool {
        file.has(&at.path())
    }
}

/// As datasets without axes.
impl Stored for Measured<f64> {
    fn store(&self, file: &Writer, at: &Location) -> Result<()> {
        Measured { value: arr0(self.value), error: arr0(self.error) }.store(file, at)
    }

    fn load(loader: &Loader, at: &Location) -> Result<Self> {
        let Measured::<Array0<f64>> { value, error } = Measured::load(loader, at)?;
        Ok(Self { value: value.into_scalar(), error: error.into_scalar() })
    }

    fn is_in(file: &Reader, at: &Location) -> bool {
        file.has(&at.path())
    }
}
