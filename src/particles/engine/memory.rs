//! Refuses a run whose kept positions and paths would not fit in memory, before it does any work.

use super::ensemble::Shape;
use super::paths::below;
use super::real::Real;
use crate::error::{Result, require};
use crate::number::significant;
use std::ops::Range;
use std::path::Path;

pub fn check_room<T: Real>(shape: &Shape, particles: &Range<u64>) -> Result<()> {
    // With an escape, positions and passage times are copied apart as they are written.
    let copies = if shape.lasting > shape.dimension { 2 } else { 1 };
    let kept = below(particles, shape.keep) * shape.lasting * copies;
    let paths: usize = shape.path_sets().iter().map(|set| set.values(particles)).sum();
    let bytes = (kept + paths) * size_of::<T>();
    // A limit on the process makes the reservation fail. One on its group, as Slurm sets, would kill it only later.
    let fits = Vec::<u8>::new().try_reserve_exact(bytes).is_ok() && group_limit().is_none_or(|limit| bytes < limit);
    require!(
        fits,
        "--keep and --paths would take {} GB of memory, which this job does not have; keep fewer or use --shard. \
         Statistics cover every particle anyway",
        significant(bytes as f64 / 1e9, 2)
    );
    Ok(())
}

/// The least limit of this process's control group and of those above it, under either version of the interface.
fn group_limit() -> Option<usize> {
    let limits = |line: &str| {
        let (_, rest) = line.split_once(':')?;
        let (controller, group) = rest.split_once(':')?;
        let name = if controller.is_empty() { "memory.max" } else { "memory.limit_in_bytes" };
        let limit = |group: &Path| {
            let text = std::fs::read_to_string(format!("/sys/fs/cgroup/{controller}/{}/{name}", group.display()));
            text.ok()?.trim().parse().ok()
        };
        Path::new(group).ancestors().filter_map(limit).min()
    };
    std::fs::read_to_string("/proc/self/cgroup").ok()?.lines().filter_map(limits).min()
}
