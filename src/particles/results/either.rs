//! The result of either command, for the code that they share.

use super::converge::ConvergeResult;
use super::sample::SampleResult;
use crate::error::Result;
use crate::store::{Loader, Location, Reader, Stored, Writer};

#[derive(Debug, Clone)]
pub enum EnsembleResult {
    Sample(Box<SampleResult>),
    Converge(Box<ConvergeResult>),
}

impl Stored for EnsembleResult {
    fn store(&self, file: &Writer, at: &Location) -> Result<()> {
        match self {
            Self::Sample(result) => result.store(file, at),
            Self::Converge(result) => result.store(file, at),
        }
    }

    fn load(Loader { file, .. }: &Loader, _: &Location) -> Result<Self> {
        match file.text("kind")?.as_str() {
            "sample" => SampleResult::without_particles(file).map(|result| Self::Sample(result.into())),
            "converge" => ConvergeResult::in_file(file).map(|result| Self::Converge(result.into())),
            _ => Err(file.damaged("its kind is unknown")),
        }
    }

    fn is_in(file: &Reader, _: &Location) -> bool {
        file.has_attribute("particles")
    }
}
