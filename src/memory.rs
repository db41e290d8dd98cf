//! Whether this job may have so much memory.

use std::path::Path;

/// A limit on the process makes a reservation fail. One on its group, as Slurm sets, would kill it only later.
pub fn has_room_for(bytes: usize) -> bool {
    Vec::<u8>::new().try_reserve_exact(bytes).is_ok() && group_limit().is_none_or(|limit| bytes < limit)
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
