//! The raw numbers of a measurement. They are stored, and are all that a checkpoint needs.

use crate::error::Result;
use crate::store::{Reader, Writer};
use ndarray::Array2;

/// A row of numbers for each sample, stored under /samples.
#[derive(Debug, Clone)]
pub struct SampleRows {
    name: String,
    /// The axis of the rows, and that of the columns if there are several.
    axes: (String, Option<(&'static str, usize)>),
    pub values: Vec<f64>,
}

impl SampleRows {
    fn new(name: &str, rows: &str, columns: Option<(&'static str, usize)>) -> Self {
        Self { name: format!("samples/{name}"), axes: (rows.into(), columns), values: Vec::new() }
    }

    fn width(&self) -> usize {
        self.axes.1.map_or(1, |columns| columns.1)
    }

    pub fn count(&self) -> usize {
        self.values.len() / self.width()
    }

    pub fn column(&self, place: usize) -> Vec<f64> {
        self.values.iter().skip(place).step_by(self.width()).copied().collect()
    }

    pub fn array(&self) -> Array2<f64> {
        Array2::from_shape_vec((self.count(), self.width()), self.values.clone()).expect("rows are whole")
    }

    pub fn row_sums(&self) -> Vec<f64> {
        self.values.chunks(self.width()).map(|row| row.iter().sum()).collect()
    }
}

/// The directions that each method's noise is projected on.
pub const DIRECTIONS: [&str; 4] = ["gradient", "random 1", "random 2", "random 3"];

/// The name of one of a method's tables or axes.
pub fn of_method(method: &str, name: &str) -> String {
    format!("{}_{name}", method.replace('-', "_"))
}

/// The steps of one method, each divided by the root of the step size.
#[derive(Debug, Clone)]
pub struct Steps {
    /// The squared distance from the mean of the step's block, scaled to be unbiased.
    pub square: SampleRows,
    pub projection: SampleRows,
}

/// What each probe adds to a measurement of curvature.
#[derive(Debug, Clone)]
pub struct HessianSamples {
    /// A sample of the Hessian's trace, from draws of its own.
    pub trace: SampleRows,
    /// The square of the probe's projection on each eigenvector.
    pub eigenvector_square: SampleRows,
}

#[derive(Debug, Clone)]
pub struct Samples {
    /// Each probe's squared length, by tensor.
    pub f32: SampleRows,
    pub bf16: SampleRows,
    /// The squared distance between the probe in the two precisions.
    pub rounding: SampleRows,
    /// The mean square of its products with the other probes of its block.
    pub overlap: SampleRows,
    /// Its projection on the direction of the mean gradient.
    pub along_gradient: SampleRows,
    pub hessian: Option<HessianSamples>,
    pub methods: Vec<Steps>,
}

impl Samples {
    pub fn new(layers: usize, eigenvalues: Option<usize>, methods: impl Iterator<Item = String>) -> Self {
        let probes = |name, columns| SampleRows::new(name, "probe", columns);
        let steps = |method: String| {
            let table =
                |name, columns| SampleRows::new(&of_method(&method, name), &of_method(&method, "step"), columns);
            Steps {
                square: table("square", None),
                projection: table("projection", Some(("direction", DIRECTIONS.len()))),
            }
        };
        Self {
            f32: probes("f32_square", Some(("layer", layers))),
            bf16: probes("bf16_square", Some(("layer", layers))),
            rounding: probes("rounding_square", None),
            overlap: probes("overlap_square", None),
            along_gradient: probes("along_gradient", None),
            hessian: eigenvalues.map(|count| HessianSamples {
                trace: probes("hessian_trace", None),
                eigenvector_square: probes("eigenvector_square", Some(("rank", count))),
            }),
            methods: methods.map(steps).collect(),
        }
    }

    /// The tables, in groups that have the same rows.
    fn groups(&mut self) -> impl Iterator<Item = Vec<&mut SampleRows>> {
        let mut probes =
            vec![&mut self.f32, &mut self.bf16, &mut self.rounding, &mut self.overlap, &mut self.along_gradient];
        probes.extend(self.hessian.iter_mut().flat_map(|rows| [&mut rows.trace, &mut rows.eigenvector_square]));
        [probes].into_iter().chain(self.methods.iter_mut().map(|steps| vec![&mut steps.square, &mut steps.projection]))
    }

    fn all(&self) -> impl Iterator<Item = &SampleRows> {
        let probes = [&self.f32, &self.bf16, &self.rounding, &self.overlap, &self.along_gradient];
        let hessian = self.hessian.iter().flat_map(|rows| [&rows.trace, &rows.eigenvector_square]);
        probes
            .into_iter()
            .chain(hessian)
            .chain(self.methods.iter().flat_map(|steps| [&steps.square, &steps.projection]))
    }

    pub fn finite(&self) -> bool {
        self.all().all(|table| table.values.iter().all(|value| value.is_finite()))
    }

    pub fn read(&mut self, file: &Reader) -> Result<()> {
        for group in self.groups() {
            let rows = file.shape(&group[0].name)?.first().copied().unwrap_or(0);
            for table in group {
                table.values = file.array_of(&table.name, rows * table.width())?;
            }
        }
        Ok(())
    }

    pub fn write(&self, file: &Writer) -> Result<()> {
        self.all().try_for_each(|table| {
            let axes: Vec<_> = [(table.axes.0.as_str(), table.count())].into_iter().chain(table.axes.1).collect();
            file.array(&table.name, &axes, &table.values)
        })
    }
}
