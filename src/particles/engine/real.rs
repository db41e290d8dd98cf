//! The two precisions.

use crate::settings::choices;
use crate::store::stored_as_text;
use bytemuck::Pod;
use ndarray::{Array, Dimension};
use std::ops::{Add, Div, Mul, Neg, Sub};

choices! {
    /// The precision of the particles. Statistics are f64 in both.
    pub enum Precision {
        /// Single precision
        F32 = "f32",
        /// Double precision
        F64 = "f64",
    }
}

stored_as_text!(Precision);

/// An array in the precision of its run.
#[derive(Debug, Clone)]
pub enum Reals<D: Dimension> {
    /// Of a run in f32.
    F32(Array<f32, D>),
    /// Of a run in f64.
    F64(Array<f64, D>),
}

impl<D: Dimension> Reals<D> {
    /// The same numbers in f64.
    pub fn into_f64(self) -> Array<f64, D> {
        match self {
            Self::F32(array) => array.mapv(f64::from),
            Self::F64(array) => array,
        }
    }
}

/// `f32` or `f64`.
pub trait Real:
    Pod
    + crate::gpu::Mirrored
    + PartialOrd
    + Send
    + Sync
    + Into<f64>
    + hdf5::H5Type
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const PRECISION: Precision;
    /// The stored bits of the significand.
    const FRACTION_BITS: u32;
    const EXPONENT_BIAS: u32;

    fn reals<D: Dimension>(array: Array<Self, D>) -> Reals<D>;
    fn of(value: f64) -> Self;
    fn of_unsigned(word: u32) -> Self;
    fn of_signed(word: i32) -> Self;
    /// A whole number from 0 to 2^23 as an integer, faster than a cast.
    fn index(self) -> u32;
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn sqrt(self) -> Self;
    fn abs(self) -> Self;
    fn floor(self) -> Self;
    fn is_nan(self) -> bool;
    fn is_finite(self) -> bool;
    fn copysign(self, sign: Self) -> Self;
    /// The bits, moved up.
    fn shifted(self, places: u32) -> Self;
    /// The e and the m from √½ to √2 for which a normal positive number is m·2^e.
    fn split(self) -> (Self, Self);
}

macro_rules! real {
    ($real:ident, $bits:ident, $precision:ident) => {
        impl Real for $real {
            const PRECISION: Precision = Precision::$precision;
            const FRACTION_BITS: u32 = $real::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: u32 = $real::MAX_EXP as u32 - 1;

            fn reals<D: Dimension>(array: Array<Self, D>) -> Reals<D> {
                Reals::$precision(array)
            }
            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn of_unsigned(word: u32) -> Self {
                word as Self
            }
            #[inline(always)]
            fn of_signed(word: i32) -> Self {
                word as Self
            }
            #[inline(always)]
            fn index(self) -> u32 {
                (self + (1u64 << Self::FRACTION_BITS) as Self).to_bits() as u32 & ((1 << 23) - 1)
            }
            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                $real::mul_add(self, factor, addend)
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                $real::sqrt(self)
            }
            #[inline(always)]
            fn abs(self) -> Self {
                $real::abs(self)
            }
            #[inline(always)]
            fn floor(self) -> Self {
                $real::floor(self)
            }
            #[inline(always)]
            fn is_nan(self) -> bool {
                $real::is_nan(self)
            }
            #[inline(always)]
            fn is_finite(self) -> bool {
                $real::abs(self) < $real::INFINITY
            }
            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                $real::copysign(self, sign)
            }
            #[inline(always)]
            fn shifted(self, places: u32) -> Self {
                Self::from_bits(self.to_bits() << places)
            }
            #[inline(always)]
            fn split(self) -> (Self, Self) {
                let lowest = std::$real::consts::FRAC_1_SQRT_2.to_bits();
                let unit = (1 as $bits) << Self::FRACTION_BITS;
                let raised = self.to_bits().wrapping_add((1.0 as Self).to_bits() - lowest);
                let exponent = Self::from_bits(raised >> Self::FRACTION_BITS | (unit as Self).to_bits());
                (exponent - (unit + Self::EXPONENT_BIAS as $bits) as Self, Self::from_bits(raised % unit + lowest))
            }
        }
    };
}

real!(f32, u32, F32);
real!(f64, u64, F64);
