//! The programs of a `sample`: its steps with what it observes, and those that watch its precision.

use super::settings::SampleSettings;
use crate::dynamics::{Chain, Dynamics, RunningSums, Start};
use crate::error::Result;
use crate::formula::{Formula, Program, Provided, name};

pub(super) struct Programs {
    pub program: Program,
    /// The one without diffusion, which the watch replays.
    pub quiet: Program,
    /// That of [`Dynamics::stand_in`].
    pub stand_in: Option<Program>,
    /// Where `program` keeps what `--burn-in` pools.
    pub sums: Option<RunningSums>,
}

impl Programs {
    pub fn new(settings: &SampleSettings, start: &Start, dynamics: &Dynamics) -> Result<Self> {
        let averages = settings.records.average.iter().map(|one| Formula::parse("--average", one.formula.trim()));
        let averages = averages.collect::<Result<Vec<_>>>()?;
        let escape = settings.escape.as_deref().map(|text| Formula::parse("--escape", text)).transpose()?;
        let mut sums = None;
        let program = dynamics.program_with(start, |chain| {
            observe(chain, &averages)?;
            let model = chain.builder.model;
            if settings.records.burn_in.is_some() {
                let formulas = |x: &_, time| averages.iter().map(|one| model.observable(one, x, time)).collect();
                sums = Some(chain.sum_over_steps(formulas)?);
            }
            escape.as_ref().map_or(Ok(()), |escape| chain.stop_when(|x, time| model.observable(escape, x, time)))
        })?;
        let stand_in = dynamics.stand_in();
        let quiet = stand_in.unwrap_or(*dynamics).without_diffusion().program_with(start, |chain| {
            let model = chain.builder.model;
            if stand_in.is_some() {
                model.provide(name::VELOCITY, Provided::Vector(vec![model.graph.literal(0.0); chain.position.len()]));
            }
            observe(chain, averages.iter().chain(&escape))?;
            // A Metropolis rule compares values of U, so f32 must resolve them.
            if program.channel_names.find(name::REJECTIONS).is_some() {
                let energy = model.objective(&chain.position, chain.interval.time).transpose()?;
                chain.builder.observe("energy", energy.as_slice());
            }
            Ok(())
        })?;
        Ok(Self { program, quiet, stand_in: stand_in.map(|stand_in| stand_in.program(start)).transpose()?, sums })
    }
}

fn observe<'f>(chain: &mut Chain, formulas: impl IntoIterator<Item = &'f Formula>) -> Result<()> {
    let value = |formula| chain.builder.model.observable(formula, &chain.position, chain.interval.time);
    let values = formulas.into_iter().map(value).collect::<Result<Vec<_>>>()?;
    chain.builder.observe(name::AVERAGE, &values);
    Ok(())
}
