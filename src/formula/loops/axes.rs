//! The axes of a loop, as its operands step along them.

use super::kinds::{LoopShape, Strided};

/// An axis, and how far each of some operands moves along it.
#[derive(Debug, Clone, Copy)]
pub struct StridedAxis<const N: usize> {
    pub length: usize,
    pub strides: [isize; N],
}

impl<const N: usize> StridedAxis<N> {
    pub const SINGLE: Self = Self { length: 1, strides: [0; N] };

    /// These axes of a domain, with neighbours made one wherever all operands allow it.
    pub fn along(domain: &LoopShape, axes: impl IntoIterator<Item = usize>, operands: [&Strided; N]) -> Vec<Self> {
        let mut runs: Vec<Self> = Vec::new();
        for axis in axes.into_iter().filter(|&axis| domain[axis] > 1) {
            let next = Self { length: domain[axis], strides: operands.map(|operand| operand.strides[axis]) };
            match runs.last_mut() {
                Some(last) if last.strides == next.strides.map(|stride| stride * next.length as isize) => {
                    *last = Self { length: last.length * next.length, ..next };
                }
                _ => runs.push(next),
            }
        }
        runs
    }

    /// How many elements some axes have.
    pub fn count(runs: &[Self]) -> usize {
        runs.iter().map(|run| run.length).product()
    }

    /// Where the operands have one of those, from where they begin.
    #[inline(always)]
    pub fn place(runs: &[Self], mut element: usize, starts: [usize; N]) -> [isize; N] {
        let mut places = starts.map(|start| start as isize);
        for run in runs.iter().rev() {
            let index = (element % run.length) as isize;
            element /= run.length;
            places.iter_mut().zip(run.strides).for_each(|(place, stride)| *place += index * stride);
        }
        places
    }
}
