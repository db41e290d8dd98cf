//! `langevin sample` and `langevin converge`

use super::{Exit, run_job};
use crate::error::Result;
use crate::particles::{ConvergeOptions, SampleOptions};
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    /// Run an ensemble of particles; without MODEL, Figure 1 of the paper
    Sample(SampleOptions),
    /// Measure the error against the step size and the noise, with fitted rates; or couple two chains
    Converge(ConvergeOptions),
}

pub fn run(command: Command) -> Result<Exit> {
    run_job(|| {
        let (study, job) = match &command {
            Command::Sample(options) => (options.prepare()?, &options.job),
            Command::Converge(options) => (options.prepare()?, &options.job),
        };
        study.run(&job.device.open_all(&crate::stop::CONTROL)?)
    })
}
