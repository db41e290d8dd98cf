//! What `bounds` found, and its file.

use crate::control::Control;
use crate::device::Device;
use crate::error::Result;
use crate::job::{Earlier, Job, RunOptions, RunSpec};
use crate::store::{Contents, Reader, Status, Stored};
use crate::theory::{Constants, Requirement};
use std::f64::consts::LN_10;
use std::time::Instant;

/// The constants, and where they came from.
pub struct Assessment {
    pub(super) spec: RunSpec,
    pub constants: Constants,
    /// In the order of [`Constants::values`].
    pub estimated: [bool; 8],
    pub accuracy: f64,
    pub warnings: Vec<String>,
}

impl Assessment {
    /// Accuracies from the chosen one down through four decades.
    pub fn accuracies(&self) -> Vec<f64> {
        (0..=16).map(|place| self.accuracy * 10f64.powf(-f64::from(place) / 4.0)).collect()
    }

    /// log₁₀ of the step size, the steps and the mixing scale that a theorem asks for; NaN where it says nothing.
    pub fn decades(&self, theorem: u8, accuracy: f64) -> [f64; 3] {
        let requirement =
            if theorem == 1 { self.constants.theorem_1(accuracy) } else { self.constants.theorem_2(accuracy) };
        let logs = |asked: Requirement| [asked.log_step_size, asked.log_steps, asked.log_mixing_steps];
        requirement.map_or([f64::NAN; 3], logs).map(|log| log / LN_10)
    }

    /// Gives the contents instead, if the options ask for those.
    pub fn write(&self, options: &RunOptions, control: &Control) -> Result<Option<Contents>> {
        let (mut job, earlier) = Job::begin(self.spec.clone(), options, &[Device::Cpu], control, "results")?;
        if let Earlier::Finished(..) = earlier {
            return Ok(None);
        }
        let run = job.describe(Status::Complete);
        let accuracies = self.accuracies();
        job.publish(run.status, Instant::now(), |file| {
            run.write(file)?;
            file.text("warnings", &self.warnings.join("\n"))?;
            file.labels("constant", "constant", &Constants::SYMBOLS)?;
            file.series("value", "constant", &self.constants.values())?;
            file.series("estimated", "constant", &self.estimated.map(u8::from))?;
            file.series("theorem", "theorem", &[1u8, 2])?;
            file.series("accuracy", "accuracy", &accuracies)?;
            for (place, name) in ["log10_step_size", "log10_steps", "log10_mixing_steps"].into_iter().enumerate() {
                let of = |theorem| accuracies.iter().map(move |&accuracy| self.decades(theorem, accuracy)[place]);
                file.array(
                    name,
                    &[("theorem", 2), ("accuracy", accuracies.len())],
                    &of(1).chain(of(2)).collect::<Vec<_>>(),
                )?;
            }
            Ok(())
        })
    }

    pub fn read(file: &Reader) -> Result<Self> {
        let values = file.array_of::<f64>("value", 8)?;
        let estimated = file.array_of::<u8>("estimated", 8)?;
        Ok(Self {
            spec: RunSpec {
                config: file.table("config")?,
                identity: file.table("identity")?,
                ..RunSpec::new("bounds", 0, 0)
            },
            constants: Constants::from_values(std::array::from_fn(|place| values[place])),
            estimated: std::array::from_fn(|place| estimated[place] == 1),
            accuracy: *file.array("accuracy")?.first().ok_or_else(|| file.damaged("it has no accuracy"))?,
            warnings: file.text("warnings")?.lines().map(Into::into).collect(),
        })
    }
}
