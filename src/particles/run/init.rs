//! `--init`: what a run takes from an earlier result, or from an array.

use super::manifest::{Analysis, Manifest};
use crate::error::{Result, require};
use crate::particles::model::{Model, starts};
use crate::particles::statistics::uncertainty::Families;
use crate::store::{Reader, Status};
use std::path::Path;

#[derive(Default)]
pub struct Inheritance {
    /// [particle][coordinate].
    pub positions: Vec<f64>,
    /// The time at which the earlier run ended, if both models use `t`, and otherwise 0.
    pub time: f64,
    /// Which particles descend from one position.
    pub families: Families,
}

impl Inheritance {
    pub fn read(path: &Path, model: &Model) -> Result<Self> {
        if starts::is_array(path) {
            let positions = starts::read(path, model.dimension())?;
            let families = Families::default().handed_on((positions.len() / model.dimension()) as u64);
            return Ok(Self { positions, time: 0.0, families });
        }
        let file = &Reader::open(path)?.expect_kind("sample")?;
        let name = file.path().display();
        let status = file.status()?;
        let dimension = model.dimension();
        require!(status == Status::Complete, "--init needs a complete run, and {name} is {status}");
        require!(file.has("position"), "{name} holds no positions; run it with --keep");
        let found = file.shape("position")?.get(1).copied().unwrap_or(0);
        require!(found == dimension, "the positions in {name} have dimension {found}, and the model has {dimension}");
        let Analysis::Sample(earlier) = Manifest::read(file)?.analysis else {
            return Err(file.damaged("its outline is not that of a sample"));
        };
        let positions: Vec<f64> = file.array("position")?;

        let is_same_model = file.table("identity")?.get("model") == Some(&model.digest().into());
        let goes_on = model.definition.depends_on_time && (is_same_model || earlier.start_time.is_some());
        let end = earlier.start_time.unwrap_or(0.0) + file.array::<f64>("time")?.last().unwrap_or(&0.0);
        let families = earlier.families.handed_on((positions.len() / dimension) as u64);
        Ok(Self { positions, time: if goes_on { end } else { 0.0 }, families })
    }
}
