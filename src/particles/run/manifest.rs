//! The description of a list of ensembles that is stored with them, so that `merge` needs neither model nor data.

use crate::error::{Context, Result};
use crate::formula::name;
use crate::particles::analysis::{ConvergeAnalysis, SampleAnalysis};
use crate::particles::engine::ensemble::Shape;
use crate::particles::engine::real::Precision;
use crate::particles::results::Measure;
use crate::store::{Reader, Writer};
use serde::{Deserialize, Serialize};

const ATTRIBUTE: &str = "outline";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub model: String,
    /// How many rows and which columns of a finite sum's table were read.
    pub table: Option<String>,
    pub precision: Precision,
    /// Why f32 will not do for this run, if that is known.
    pub f32_failure: Option<String>,
    /// Of each ensemble, over all shards.
    pub particles: u64,
    /// What the reader of the result must know, as far as the settings tell.
    pub warnings: Vec<String>,
    pub analysis: Analysis,
    pub shapes: Vec<Shape>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Analysis {
    Sample(SampleAnalysis),
    Converge(ConvergeAnalysis),
}

impl Analysis {
    pub fn kind(&self) -> &'static str {
        if let Self::Sample(_) = self { "sample" } else { "converge" }
    }

    /// Gives its names to a shape from release 0.1.0, which knew fields and channels by their places.
    fn name_places(&self, shape: &mut Shape) {
        let Shape { dimension, variables, channels, layout, .. } = shape;
        let measure = if let Self::Converge(analysis) = self { Some(analysis.measure) } else { None };
        let is_pair = matches!(measure, Some(Measure::SharedPath | Measure::Reflection));
        for fields in [&mut *variables, &mut *channels] {
            fields.push(name::POSITION, *dimension);
            fields.push(name::SECOND_POSITION, if is_pair { *dimension } else { 0 });
        }
        if let Self::Sample(analysis) = self {
            let escapes = usize::from(analysis.escape.is_some());
            variables.push(name::RUNNING, escapes);
            variables.push(name::PASSAGE_STEPS, escapes);
            channels.push(name::AVERAGE, analysis.averages.len());
            channels.push(name::PASSAGE_STEPS, escapes);
        }
        channels.push(name::DISTANCE, is_pair.into());
        channels.push(name::MET, (measure == Some(Measure::Reflection)).into());
        channels.push(name::SLICE, layout.limits.len().saturating_sub(channels.length()));
    }
}

impl Manifest {
    pub fn read(file: &Reader) -> Result<Self> {
        let mut manifest: Self = toml::from_str(&file.text(ATTRIBUTE)?)
            .map_err(|cause| file.damaged(format_args!("`{ATTRIBUTE}`: {}", cause.message())))?;
        let unnamed = manifest.shapes.iter_mut().filter(|shape| shape.channels.length() == 0);
        unnamed.for_each(|shape| manifest.analysis.name_places(shape));
        Ok(manifest)
    }

    pub fn write(&self, file: &Writer) -> Result<()> {
        file.text(ATTRIBUTE, &toml::to_string(self).or_failed("cannot store the outline")?)
    }

    /// The group of the file that holds an ensemble, with its closing slash.
    pub fn group(&self, ensemble: usize) -> String {
        if let Analysis::Sample(_) = self.analysis { String::new() } else { format!("ensemble{ensemble}/") }
    }

    /// The warning of a run that stays in f32 although it should not.
    pub fn precision_warning(&self) -> Option<String> {
        let reason = self.f32_failure.as_ref().filter(|_| self.precision == Precision::F32)?;
        Some(format!("f32 is too coarse for this run: {reason}; use --precision f64"))
    }
}
