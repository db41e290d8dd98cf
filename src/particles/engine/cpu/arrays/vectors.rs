//! Explicit vectors, for kernels whose sums must stay in registers.

use pulp::Simd;
use std::marker::PhantomData;

/// The vectors of one precision.
pub trait Arithmetic<S: Simd> {
    type Number;
    type Vector: bytemuck::Pod;

    fn splat(simd: S, number: Self::Number) -> Self::Vector;
    fn mul_add(simd: S, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    fn and(simd: S, a: Self::Vector, b: Self::Vector) -> Self::Vector;
}

macro_rules! arithmetic {
    ($number:ident, $vector:ident, $splat:ident, $mul_add:ident, $and:ident) => {
        impl<S: Simd> Arithmetic<S> for PhantomData<$number> {
            type Number = $number;
            type Vector = S::$vector;

            #[inline(always)]
            fn splat(simd: S, number: $number) -> S::$vector {
                simd.$splat(number)
            }
            #[inline(always)]
            fn mul_add(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$mul_add(a, b, c)
            }
            #[inline(always)]
            fn and(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$and(a, b)
            }
        }
    };
}

arithmetic!(f32, f32s, splat_f32s, mul_add_f32s, and_f32s);
arithmetic!(f64, f64s, splat_f64s, mul_add_f64s, and_f64s);
