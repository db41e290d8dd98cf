//! The result of `noise`. Each field is also an attribute or a dataset of its file.

use super::samples::{DIRECTIONS, of_method};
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
    /// The gradient noise at a network's weights. H is the covariance of one image's gradient, and not the Hessian.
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
        /// Each one's part of the gradient covariance's trace.
        #[stored(axes(&["layer"]))]
        pub trace: Measured<Array1<f64>>,
        /// That in bf16 over that in f32.
        #[stored(axes(&["layer"]))]
        pub bf16_ratio: Measured<Array1<f64>>,
        /// The trace of the gradient covariance, tr H.
        pub trace_total: Measured<f64>,
        /// ‖∇U‖².
        pub gradient_square: Measured<f64>,
        /// That trace over ‖∇U‖².
        pub noise_scale: Measured<f64>,
        /// That of the gradient covariance: (tr H)² over tr H².
        pub effective_rank: Measured<f64>,
        /// The gradient covariance's trace in bf16 over that in f32.
        pub bf16_ratio_total: Measured<f64>,
        /// The distance between a probe in the two precisions, relative to its length.
        pub bf16_distance: Measured<f64>,
        /// The noise of each method's steps, unless none were sampled.
        #[stored(axes(&["method"]))]
        pub methods: Option<MethodNoise>,
        /// With `hessian`, once its eigenvalues are found.
        pub curvature: Option<Curvature>,
    }
    apart {
        /// The probes behind the estimates.
        pub probes: usize,
        /// Each one's projection on the direction of the mean gradient.
        pub along_gradient: Vec<f64>,
        /// For each method, the projections of its steps over the root of the step size: (step, direction).
        pub projections: Vec<Array2<f64>>,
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
        /// That over κ times the gradient covariance's trace.
        pub covariance_ratio: Measured<Array1<f64>>,
        /// Of the projections: (method, direction).
        #[stored(axes(&["method", "direction"]))]
        pub skewness: Measured<Array2<f64>>,
        /// Likewise.
        #[stored(axes(&["method", "direction"]))]
        pub excess_kurtosis: Measured<Array2<f64>>,
    }
}

stored! {
    /// The Hessian of the training loss, without augmentation or weight decay.
    pub struct Curvature {
        /// The training images that the loss is the mean over.
        pub hessian_images: u64,
        /// The products with all of them that the eigenvalues took.
        pub hessian_products: u64,
        /// The number of weights and biases.
        pub parameters: u64,
        /// The largest first. Their errors are bounds, not standard errors.
        #[stored(axes(&["rank"]))]
        pub hessian_eigenvalues: Measured<Array1<f64>>,
        /// The sum of all its eigenvalues.
        pub hessian_trace: Measured<f64>,
        /// The share of the gradient noise's variance that lies along each eigenvector.
        #[stored(axes(&["rank"]))]
        pub noise_alignment: Measured<Array1<f64>>,
        /// Their sum.
        pub noise_alignment_total: Measured<f64>,
    }
}

impl NoiseResult {
    /// Reads a result's file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::in_file(&Reader::open(path.as_ref())?.expect_kind("noise")?)
    }

    pub(crate) fn in_file(file: &Reader) -> Result<Self> {
        let probes = file.shape("samples/f32_square")?.first().copied().unwrap_or(0);
        let along_gradient = file.array_of("samples/along_gradient", probes)?;
        let result = Self { run: RunInfo::of(file)?, probes, along_gradient, ..Self::read(file)? };
        let read = |method: &String| {
            let path = format!("samples/{}", of_method(method, "projection"));
            let shape = (file.shape(&path)?.first().copied().unwrap_or(0), DIRECTIONS.len());
            Ok(Array2::from_shape_vec(shape, file.array_of(&path, shape.0 * shape.1)?).expect("the length was checked"))
        };
        let methods = result.methods.iter().flat_map(|noise| &noise.method);
        Ok(Self { projections: methods.map(read).collect::<Result<_>>()?, ..result })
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
