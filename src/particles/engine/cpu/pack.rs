//! The unit in which the interpreter stores and computes: the values of a few SIMD vectors' worth of particles.

use crate::particles::engine::real::Real;
use bytemuck::{Pod, Zeroable};

pub const LANES: usize = 32;

/// It spans several vectors, so that their dependency chains overlap. Random words take up only its start.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Pack<T>(pub [T; LANES]);

// SAFETY: the values fill the alignment, so there is no padding.
unsafe impl<T: Real> Zeroable for Pack<T> {}
// SAFETY: as above.
unsafe impl<T: Real> Pod for Pack<T> {}

/// Steps through the packs of one value. Only an `Execution` may make one.
pub struct Cursor {
    pub(super) at: *mut u8,
    pub(super) stride: usize,
}

impl Cursor {
    /// `V` is a real or a word.
    #[inline(always)]
    fn next<V: Pod>(&mut self) -> *mut [V; LANES] {
        let pack = self.at.cast();
        self.at = self.at.wrapping_add(self.stride);
        pack
    }

    #[inline(always)]
    pub fn load<V: Pod>(&mut self) -> [V; LANES] {
        // SAFETY: `Execution::new` vouches for the address, and each instruction takes `packs` steps.
        unsafe { self.next().read() }
    }

    #[inline(always)]
    pub fn store<V: Pod>(&mut self, values: [V; LANES]) {
        // SAFETY: as in `load`.
        unsafe { self.next::<V>().write(values) }
    }
}
