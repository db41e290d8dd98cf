//! How much of a finite sum's loss curve a run can afford: each point costs each particle a pass over the table.

use super::records::{MOST_DEFAULT_RECORDS, round_stride};
use crate::dynamics::{Chain, Dynamics, Start};
use crate::error::Result;
use crate::formula::name;
use crate::particles::engine::backend::RecordGrid;
use crate::particles::engine::loss_curve::LossCurve;

/// The instructions that a curve should take, and those that it may take in order to have error bars.
const WORK: u64 = 1 << 29;
const MOST_WORK: u64 = 1 << 32;
/// The particles of a curve: at least, enough for error bars, and at most.
const FEWEST: u64 = 8;
const ENOUGH: u64 = 64;
const MOST: u64 = 1024;
/// Bringing a number of a large model's state to the host, and into f64, takes about this many.
const MOVING_COST: usize = 64;
/// A curve may be cut into this many parts whatever they cost.
const FEWEST_PARTS: u64 = 10;

/// The particles do not depend on the run's length, and the stride does only by whole factors, so that an extended run
/// has the curve of a long one.
pub(super) fn curve(dynamics: &Dynamics, records: RecordGrid, record_every: Option<u64>) -> Result<LossCurve> {
    let program = dynamics.program_with(&Start::Given, |Chain { builder, position, interval, .. }| {
        let model = builder.model;
        let losses = [model.objective(position, interval.time), model.test_loss(position, interval.time)];
        builder.observe(name::LOSS, &losses.into_iter().flatten().collect::<Result<Vec<_>>>()?);
        Ok(())
    })?;
    let (moving, most) = if program.keeps_arrays { (MOVING_COST * program.fields, ENOUGH) } else { (0, MOST) };
    let cost = (program.observe.cost() + moving) as u64;
    let fewest = if ENOUGH * FEWEST_PARTS * cost <= MOST_WORK { ENOUGH } else { FEWEST };
    let particles = 1 << (WORK / (MOST_DEFAULT_RECORDS * cost)).clamp(fewest, most).ilog2();
    let parts = (WORK / (particles * cost)).max(FEWEST_PARTS);
    let unit = record_every.filter(|&asked| asked == records.stride).unwrap_or(1);
    let stride = records.stride.max(unit.saturating_mul(round_stride(records.steps.div_ceil(unit), parts)));
    Ok(LossCurve { program, particles, stride })
}
