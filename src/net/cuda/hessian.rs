//! Hessian-vector products on the f32 path: its forward pass, then the tangent passes through the maps that it left.

use super::batch::{Batch, DeviceData};
use super::f32_passes::{F32Passes, THREADS};
use super::network::NetworkPasses;
use crate::control::Control;
use crate::error::Result;
use crate::gpu::{Buffer, Check, Gpu, Kernel, Launch, Pointer, Stream, mirror};
use crate::net::architecture::Architecture;
use crate::net::backend::Problem;
use crate::net::data::Split;
use crate::net::draws::Draw;
use crate::net::hessian::products::HessianProducts;
use std::sync::Arc;

#[derive(Clone, Copy)]
#[repr(C)]
struct SoftmaxTangentArguments {
    batch: Batch,
    gradient: Pointer,
    logits: Pointer,
    to: Pointer,
    forms: Pointer,
    classes: u32,
}

mirror! {
    "net/tangent.cu";
    SoftmaxTangentArguments { batch, gradient, logits, to, forms, classes }
}

pub struct CudaHessian {
    stream: Stream,
    control: Control,
    data: Arc<DeviceData>,
    net: Architecture,
    /// Its sums take the product.
    passes: F32Passes,
    activate: Kernel,
    pool: Kernel,
    softmax: Kernel,
    direction: Buffer<f32>,
    /// The derivatives of its maps and of its two gradients along the direction.
    maps: Vec<Buffer<f32>>,
    gradients: [Buffer<f32>; 2],
}

impl CudaHessian {
    pub fn new(gpu: &Arc<Gpu>, problem: &Problem, weights: &[f32], control: &Control) -> Result<Self> {
        gpu.require(Check::Cublas, control)?;
        let stream = gpu.stream()?;
        let module = gpu.module("net/tangent")?;
        let mut passes = F32Passes::new(&stream, problem)?;
        passes.set_weights(weights)?;
        Ok(Self {
            control: control.clone(),
            data: DeviceData::shared(&stream, &problem.data)?,
            net: problem.net.clone(),
            passes,
            activate: module.kernel("tangent_activate")?,
            pool: module.kernel("tangent_pool")?,
            softmax: module.kernel("tangent_softmax")?,
            direction: stream.zeros(weights.len())?,
            maps: Vec::new(),
            gradients: [stream.zeros(0)?, stream.zeros(0)?],
            stream,
        })
    }

    /// Returns each image's vᵀGv, and adds its product to the sums if the backward passes are wanted.
    fn run(&mut self, images: &[u32], direction: &[f32], with_backward: bool) -> Result<Vec<f32>> {
        self.stream.write(&mut self.direction, direction)?;
        let draws = self.stream.upload(&images.iter().map(|&index| Draw::plain(index, 1.0)).collect::<Vec<_>>())?;
        let forms = self.stream.zeros::<f32>(images.len())?;
        let size = self.passes.microbatch_size();
        for first in (0..images.len()).step_by(size) {
            self.control.check()?;
            let mut batch = self.data.batch(Split::Train, 0, size.min(images.len() - first), &self.net);
            batch.draws = draws.at(first);
            self.passes.score(batch)?;
            self.reserve()?;
            // SAFETY: every map and gradient has room for the batch, and `forms` for every image.
            unsafe {
                self.forward(batch, forms.at(first))?;
                if with_backward {
                    self.backward(batch.count as usize)?;
                }
            }
            // Or else cancelling would wait for all the images.
            self.stream.wait()?;
        }
        self.stream.download(&forms)
    }

    /// Keeps the tangents as large as what they belong to.
    fn reserve(&mut self) -> Result<()> {
        if self.gradients[0].len() != self.passes.gradients[0].len() {
            let like = |buffer: &Buffer<f32>| self.stream.zeros(buffer.len());
            self.maps = self.passes.maps.iter().map(like).collect::<Result<_>>()?;
            self.gradients = [like(&self.passes.gradients[0])?, like(&self.passes.gradients[1])?];
        }
        Ok(())
    }

    /// A layer's parameters and their direction.
    fn parameters(&self, index: usize) -> [Pointer; 2] {
        [&self.passes.parameters.master, &self.direction].map(|all| all.at(self.passes.offsets[index]))
    }

    /// A map and its tangent.
    fn map(&self, number: usize) -> [Pointer; 2] {
        [&self.passes.maps, &self.maps].map(|maps| maps[number].pointer())
    }

    /// What the ReLU of the layer that reads this map let through; null for the last layer, which has none.
    fn activations(&self, input: usize) -> Pointer {
        if input + 2 < self.maps.len() { self.map(input + 1)[0] } else { Pointer::NULL }
    }

    /// Leaves the tangent of the logits' gradient in the first of `gradients`.
    ///
    /// # Safety
    /// The batch has just been scored, the tangents are reserved, and `forms` has room for it.
    #[expect(unsafe_op_in_unsafe_fn, reason = "each call rests on the contract above")]
    unsafe fn forward(&self, batch: Batch, forms: Pointer) -> Result<()> {
        let F32Passes { kernels, layers, .. } = &self.passes;
        let images = batch.count as usize;
        let mut input = 0;
        for (index, layer) in layers.iter().enumerate() {
            let [weights, direction] = self.parameters(index);
            let [values, tangents] = self.map(input);
            let output = self.map(input + 1)[1];
            // The images do not move with the weights.
            let terms = &[[direction, values], [weights, tangents]][..if index == 0 { 1 } else { 2 }];
            kernels.multiply(layer, images, terms, output)?;
            let pointers = [output, layer.bias(direction), self.activations(input)];
            kernels.for_elements(&self.activate, pointers, [layer.outputs, layer.output_side(), images])?;
            for number in 1..=layer.pools {
                let [values, tangents] = self.map(input + number);
                let pointers = [self.map(input + number + 1)[1], tangents, values];
                kernels.for_elements(&self.pool, pointers, [layer.outputs, layer.side >> number, images])?;
            }
            input += 1 + layer.pools;
        }
        let arguments = SoftmaxTangentArguments {
            batch,
            gradient: self.passes.gradients[0].pointer(),
            logits: self.map(input)[1],
            to: self.gradients[0].pointer(),
            forms,
            classes: layers[layers.len() - 1].outputs as u32,
        };
        self.stream.launch(&self.softmax, Launch::covering(images, THREADS), &arguments)
    }

    /// # Safety
    /// [`forward`](Self::forward) has just been run on as many images.
    #[expect(unsafe_op_in_unsafe_fn, reason = "each call rests on the contract above")]
    unsafe fn backward(&self, images: usize) -> Result<()> {
        let F32Passes { kernels, layers, parameters, offsets, .. } = &self.passes;
        // A gradient and its tangent, and room for the next two.
        let [mut passed, mut spare] =
            [0, 1].map(|place| [&self.passes.gradients, &self.gradients].map(|both| both[place].pointer()));
        let mut input = self.maps.len() - 1;
        for (index, layer) in layers.iter().enumerate().rev() {
            input -= 1 + layer.pools;
            for number in (1..=layer.pools).rev() {
                for (from, to) in passed.into_iter().zip(spare) {
                    kernels.unpool(layer, number, images, [from, to, self.map(input + number)[0]])?;
                }
                (passed, spare) = (spare, passed);
            }
            let [gradient, tangent] = passed;
            let [values, tangents] = self.map(input);
            let [weights, direction] = self.parameters(index);
            let sums = parameters.sums.at(offsets[index]);
            kernels.weight_gradient(layer, images, [sums, values, tangent, self.activations(input)])?;
            if index > 0 {
                let pointers = [gradient, Pointer::NULL, self.activations(input)];
                kernels.for_elements(&self.activate, pointers, [layer.outputs, layer.output_side(), images])?;
                kernels.add_outer_products(layer, images, [sums, tangents, gradient])?;
                kernels.multiply_back(layer, images, &[[weights, gradient]], spare[0])?;
                kernels.multiply_back(layer, images, &[[direction, gradient], [weights, tangent]], spare[1])?;
                (passed, spare) = (spare, passed);
            }
        }
        Ok(())
    }
}

impl HessianProducts for CudaHessian {
    fn product(&mut self, images: &[u32], direction: &[f32]) -> Result<Vec<f32>> {
        self.passes.parameters.clear_sums()?;
        self.run(images, direction, true)?;
        let mut product = self.passes.download(&|parameters| &parameters.sums)?;
        product.iter_mut().for_each(|sum| *sum /= images.len() as f32);
        Ok(product)
    }

    fn gauss_newton_form(&mut self, images: &[u32], direction: &[f32]) -> Result<f64> {
        Ok(self.run(images, direction, false)?.into_iter().map(f64::from).sum::<f64>() / images.len() as f64)
    }
}
