//! What a measurement of curvature asks of a device.

use crate::error::Result;

/// The second derivatives of a net's loss at fixed weights, in f32.
///
/// They come from differentiating the forward and the backward pass along a direction (Pearlmutter, 1994), with every
/// ReLU and pool keeping its choice. Finite differences would cross those kinks. Each call takes the mean over some
/// training images, without augmentation, and checks its [`Control`](crate::Control) between microbatches.
pub trait HessianProducts: Send {
    /// ∇²U v.
    fn product(&mut self, images: &[u32], direction: &[f32]) -> Result<Vec<f32>>;

    /// vᵀGv, where the Gauss–Newton matrix G is the part of ∇²U that comes from the softmax. It takes no backward pass.
    fn gauss_newton_form(&mut self, images: &[u32], direction: &[f32]) -> Result<f64>;
}
