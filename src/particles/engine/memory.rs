//! Refuses a run whose model, kept positions or paths would not fit in memory, before it does any work.

use super::ensemble::Shape;
use super::paths::below;
use super::real::Real;
use crate::error::{Result, require};
use crate::number::significant;
use std::ops::Range;

pub fn check_room<T: Real>(shape: &Shape, particles: &Range<u64>) -> Result<()> {
    // With an escape, positions and passage times are copied apart as they are written.
    let copies = if shape.lasting > shape.dimension { 2 } else { 1 };
    let kept = below(particles, shape.keep) * shape.lasting * copies;
    let paths: usize = shape.path_sets().iter().map(|set| set.values(particles)).sum();
    let bytes = (kept + paths) * size_of::<T>();
    require!(
        crate::memory::has_room_for(bytes),
        "--keep and --paths would take {} GB of memory, which this job does not have; keep fewer or use --shard. \
         Statistics cover every particle anyway",
        significant(bytes as f64 / 1e9, 2)
    );
    Ok(())
}

/// `bytes` are those that the CPU's threads would work on.
pub fn check_model_fits(bytes: usize) -> Result<()> {
    require!(
        crate::memory::has_room_for(bytes),
        "this model would take {} GB of memory, which this job does not have; fewer threads take less",
        significant(bytes as f64 / 1e9, 2)
    );
    Ok(())
}
