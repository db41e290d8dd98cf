//! Aligned buffers, and the vector arithmetic that every CPU kernel is written in.
//!
//! Lanes never meet each other, so the width of the vectors does not change a result.

use super::hints::ask_for_huge_pages;
use bytemuck::{Pod, Zeroable};
use pulp::Simd;
use std::cell::RefCell;
use std::ops::{Add, Deref, DerefMut, Mul, Sub};

/// Floats in a cache line, and in the widest vector. Channels are padded to a multiple of it.
pub const LINE: usize = 16;

pub fn padded(count: usize) -> usize {
    count.next_multiple_of(LINE)
}

/// Evaluates `$body` with `$simd` bound to this CPU's instruction set. What it calls must be `#[inline(always)]`.
macro_rules! with_simd {
    ($simd:ident => $body:expr) => {
        match $crate::device::simd() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4($simd) => $simd.vectorize($crate::net::cpu::lanes::once(
                #[inline(always)]
                || $body,
            )),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3($simd) => $simd.vectorize($crate::net::cpu::lanes::once(
                #[inline(always)]
                || $body,
            )),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon($simd) => $body,
            _ => {
                let $simd = pulp::Scalar;
                $body
            }
        }
    };
}

pub(super) use with_simd;

/// A closure that could be called twice is reached through a shim, which may not be inlined: its vector instructions
/// would then each be a call. Passing through here makes it one that cannot.
#[inline(always)]
pub fn once<R, F: FnOnce() -> R>(closure: F) -> F {
    closure
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; LINE]);

/// Floats that start on a cache line.
#[derive(Default)]
pub struct AlignedFloats(Vec<CacheLine>);

impl AlignedFloats {
    /// The first `length` floats. They are zero if the buffer had to grow, and otherwise as they were left.
    pub fn first(&mut self, length: usize) -> &mut [f32] {
        if self.len() < length {
            let lines = length.div_ceil(LINE);
            self.0 = Vec::with_capacity(lines);
            ask_for_huge_pages(self.0.spare_capacity_mut());
            self.0.resize(lines, CacheLine::zeroed());
        }
        &mut self[..length]
    }
}

impl Deref for AlignedFloats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for AlignedFloats {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// Lends `length` floats of no particular value, which are likely to be in this core's cache.
pub fn with_scratch<R>(length: usize, work: impl FnOnce(&mut [f32]) -> R) -> R {
    thread_local!(static SPARE: RefCell<Vec<AlignedFloats>> = const { RefCell::new(Vec::new()) });
    let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    let result = work(buffer.first(length));
    SPARE.with_borrow_mut(|spare| spare.push(buffer));
    result
}

/// What becomes of the place that a sum is written to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WriteMode {
    Store,
    Add,
    /// w ← w − (shrink·w + sum), with one rounding of w.
    Descend {
        shrink: f32,
    },
}

impl WriteMode {
    #[inline(always)]
    pub fn on<S: Simd>(self, place: &mut S::f32s, sum: Vector<S>) {
        let old = Vector(sum.0, *place);
        *place = match self {
            Self::Store => sum.1,
            Self::Add => (old + sum).1,
            Self::Descend { shrink } => (old - sum.plus(shrink, old)).1,
        };
    }

    /// [`on`](Self::on) for whole lines.
    pub fn on_all(self, places: &mut [f32], sums: &[f32]) {
        #[inline(always)]
        fn each<S: Simd>(simd: S, mode: WriteMode, places: &mut [f32], sums: &[f32]) {
            for (place, sum) in vectors_mut::<S>(places).iter_mut().zip(vectors::<S>(sums)) {
                mode.on(place, Vector(simd, *sum));
            }
        }
        with_simd!(simd => each(simd, self, places, sums));
    }
}

/// Rounds to the nearest bf16, ties to even.
pub fn round_to_bf16(values: &mut [f32]) {
    with_simd!(_simd => for value in values {
        *value = half::bf16::from_f32(*value).to_f32();
    });
}

#[inline(always)]
pub fn vectors<S: Simd>(floats: &[f32]) -> &[S::f32s] {
    S::as_simd_f32s(floats).0
}

#[inline(always)]
pub fn vectors_mut<S: Simd>(floats: &mut [f32]) -> &mut [S::f32s] {
    S::as_mut_simd_f32s(floats).0
}

/// A register of floats, with operators.
#[derive(Clone, Copy)]
pub struct Vector<S: Simd>(pub S, pub S::f32s);

impl<S: Simd> Vector<S> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self(simd, simd.splat_f32s(0.0))
    }

    /// `self + factor * other`, fused.
    #[inline(always)]
    pub fn plus(self, factor: f32, other: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f32s(self.0.splat_f32s(factor), other.1, self.1))
    }
}

impl<S: Simd> Add for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0, self.0.add_f32s(self.1, other.1))
    }
}

impl<S: Simd> Sub for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0, self.0.sub_f32s(self.1, other.1))
    }
}

impl<S: Simd> Mul<f32> for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        Self(self.0, self.0.mul_f32s(self.1, self.0.splat_f32s(factor)))
    }
}
