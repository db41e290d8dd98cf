//! What one step draws, as plain data. Backends read plans, and know no method by name.

use bytemuck::{Pod, Zeroable};

/// The most slots that one step may have.
pub const MAX_SLOTS: u64 = 1 << 24;
/// The most groups that a plan may have; `kernels/common/plan.cuh` has the same number.
pub const MAX_GROUPS: usize = 3;

/// Consecutive slots of a step, with coefficients `base + jitter·(z − z̄)`: z is standard normal, z̄ the group's mean.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Group {
    pub base: f64,
    pub jitter: f64,
    pub count: u32,
    /// 1 if slot j takes example j, 0 if it draws one uniformly.
    pub in_order: u32,
}

/// What one step draws, in the layout that the kernels read.
#[derive(Debug, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Plan {
    pub(crate) groups: [Group; MAX_GROUPS],
    pub(crate) group_count: u32,
    /// The number of examples to draw from.
    pub rows: u32,
}

impl Plan {
    pub fn new(groups: &[Group], rows: u32) -> Self {
        let mut plan = Self { group_count: groups.len() as u32, rows, ..Self::zeroed() };
        plan.groups[..groups.len()].copy_from_slice(groups);
        plan
    }

    pub fn groups(&self) -> &[Group] {
        &self.groups[..self.group_count as usize]
    }

    /// The gradients that one step takes.
    pub fn slots(&self) -> usize {
        self.groups().iter().map(|group| group.count as usize).sum()
    }

    /// ⌊n/b₁⌋: noise batches do not count towards an epoch.
    pub fn steps_per_epoch(&self) -> u64 {
        u64::from(self.rows / self.groups[0].count).max(1)
    }
}
