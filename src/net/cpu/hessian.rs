//! Hessian-vector products on the CPU: each pass of the net is followed by its tangent pass.

use super::CpuNetwork;
use super::lanes::{AlignedFloats, WriteMode};
use super::shape::{LayerShape, export, import};
use crate::control::Control;
use crate::error::Result;
use crate::net::backend::{NetBackend, Problem};
use crate::net::data::Split;
use crate::net::draws::Draw;
use crate::net::hessian::products::HessianProducts;

pub struct CpuHessian {
    /// Its `gradient` takes the product.
    network: CpuNetwork,
    /// Laid out like the parameters.
    direction: AlignedFloats,
    /// The derivative of the network's `signal` along the direction, and room for the next.
    tangent: AlignedFloats,
    spare: AlignedFloats,
}

impl CpuHessian {
    pub fn new(problem: Problem, weights: &[f32], control: &Control) -> Result<Self> {
        let mut network = CpuNetwork::new(problem, control);
        network.set_weights(weights)?;
        let [direction, tangent, spare] = Default::default();
        Ok(Self { network, direction, tangent, spare })
    }

    /// Sets the direction, and does `work` on each microbatch of the images, with its number.
    fn each_microbatch(
        &mut self,
        images: &[u32],
        mut direction: &[f32],
        mut work: impl FnMut(&mut Self, usize, &[Draw]) + Send,
    ) -> Result<()> {
        let padded = self.direction.first(self.network.parameters.len());
        for layer in &mut self.network.layers {
            import(&layer.shape, &mut direction, padded);
            layer.direction_changed();
        }
        let draws: Vec<Draw> = images.iter().map(|&index| Draw::plain(index, 1.0)).collect();
        self.network.microbatches(&draws).enumerate().try_for_each(|(number, draws)| {
            self.network.control.check()?;
            rayon::scope(|_| work(self, number, draws));
            Ok(())
        })
    }

    /// Leaves the logits' gradient in `signal` and its derivative in `tangent`. Returns the sum of the images' vᵀGv.
    fn forward(&mut self, draws: &[Draw]) -> f64 {
        let Self { network, direction, tangent, spare } = self;
        network.forward(Split::Train, draws);
        let mut size = network.layers[0].shape.input_size();
        // The images do not move with the weights, and the first layer does not read their tangent.
        tangent.first(draws.len() * size);
        for layer in &mut network.layers {
            let input = &tangent[..draws.len() * size];
            size = layer.shape.output_size();
            layer.forward(&[&network.parameters, direction], input, spare.first(draws.len() * size));
            std::mem::swap(tangent, spare);
        }
        let labels = draws.iter().map(|draw| network.problem.data.train.labels[draw.index as usize].into());
        let images = network.signal.chunks(size).zip(tangent.chunks_mut(size)).zip(labels);
        images.map(|((gradient, tangent), label)| softmax_tangent(gradient, tangent, label)).sum()
    }

    fn backward(&mut self, images: usize, mode: WriteMode) {
        let Self { network, direction, tangent, spare } = self;
        let CpuNetwork { layers, parameters, gradient, signal, work, .. } = network;
        for layer in layers.iter_mut().rev() {
            let [inputs, outputs] = [layer.shape.input_size(), layer.shape.output_size()].map(|size| images * size);
            let operands: [&[f32]; 2] = [parameters, direction];
            for (order, passed) in [&mut *signal, &mut *tangent].into_iter().enumerate() {
                layer.data_gradient(&operands[..=order], &passed[..outputs], spare.first(inputs), work);
                std::mem::swap(passed, spare);
            }
            layer.weight_gradient(gradient.first(parameters.len()), mode, work);
        }
    }
}

impl HessianProducts for CpuHessian {
    fn product(&mut self, images: &[u32], direction: &[f32]) -> Result<Vec<f32>> {
        self.each_microbatch(images, direction, |this, number, draws| {
            this.forward(draws);
            this.backward(draws.len(), if number == 0 { WriteMode::Store } else { WriteMode::Add });
        })?;
        let mut product = export(&LayerShape::all(&self.network.problem.net), &self.network.gradient);
        product.iter_mut().for_each(|sum| *sum /= images.len() as f32);
        Ok(product)
    }

    fn gauss_newton_form(&mut self, images: &[u32], direction: &[f32]) -> Result<f64> {
        let mut sum = 0.0;
        self.each_microbatch(images, direction, |this, _, draws| sum += this.forward(draws))?;
        Ok(sum / images.len() as f64)
    }
}

/// Turns the tangent t of an image's logits into that of their gradient, (diag p − ppᵀ) t, and returns their product.
///
/// The gradient is p but at the label. Measuring t from the label's leaves that p out, which would cancel near 1.
fn softmax_tangent(gradient: &[f32], tangent: &mut [f32], label: usize) -> f64 {
    let origin = tangent[label];
    let mean: f32 = gradient.iter().zip(&*tangent).map(|(p, t)| p * (t - origin)).sum();
    let mut form = 0.0;
    tangent[label] = 0.0;
    for class in (0..tangent.len()).filter(|&class| class != label) {
        let offset = tangent[class] - origin;
        tangent[class] = gradient[class] * (offset - mean);
        tangent[label] -= tangent[class];
        form += f64::from(tangent[class] * offset);
    }
    form
}
