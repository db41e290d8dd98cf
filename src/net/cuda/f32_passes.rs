//! The f32 path: im2col and cuBLAS. Maps are (channel, row, column, image), and parameters are in PyTorch's layout.

use super::batch::Batch;
use super::layer::{WeightedLayer, offsets};
use super::network::NetworkPasses;
use super::update::Parameters;
use crate::error::Result;
use crate::gpu::{self, Blas, Buffer, Check, Kernel, Launch, Pointer, Stream, mirror};
use crate::net::backend::Problem;

pub(super) const THREADS: u32 = 256;
const MAX_IMAGES: usize = 256;
/// The floats that the maps of one microbatch may take.
const MAX_FLOATS: usize = 1 << 29;

#[derive(Clone, Copy)]
#[repr(C)]
struct F32MapArguments {
    to: Pointer,
    from: Pointer,
    /// A bias, or the activations that decide where a gradient goes.
    other: Pointer,
    channels: u32,
    side: u32,
    images: u32,
}

impl F32MapArguments {
    fn new([to, from, other]: [Pointer; 3], sizes: [usize; 3]) -> Self {
        let [channels, side, images] = sizes.map(|size| size as u32);
        Self { to, from, other, channels, side, images }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct F32BatchArguments {
    batch: Batch,
    values: Pointer,
    gradient: Pointer,
}

mirror! {
    "net/f32_passes.cu";
    F32MapArguments { to, from, other, channels, side, images }
    F32BatchArguments { batch, values, gradient };
    "THREADS" = THREADS,
}

/// The floats of one image's largest im2col matrix.
fn im2col_length(layers: &[WeightedLayer]) -> usize {
    layers.iter().filter(|layer| !layer.dense).map(|layer| 9 * layer.inputs * layer.side.pow(2)).max().unwrap_or(0)
}

/// The passes of single layers.
///
/// # Safety
/// In every method, each address must hold what the layer and the count of images imply, until the work is done. The
/// layer is one of those given to `reserve`, and the images no more than it was told.
pub(super) struct F32LayerKernels {
    stream: Stream,
    blas: Blas,
    columns: Buffer<f32>,
    im2col: Kernel,
    col2im: Kernel,
    activate: Kernel,
    relu_backward: Kernel,
    pool: Kernel,
    unpool: Kernel,
}

#[expect(unsafe_op_in_unsafe_fn, reason = "each call rests on the one contract above")]
impl F32LayerKernels {
    pub fn new(stream: &Stream) -> Result<Self> {
        let module = stream.gpu.module("net/f32_passes")?;
        Ok(Self {
            stream: stream.clone(),
            blas: Blas::new(stream)?,
            columns: stream.zeros(0)?,
            im2col: module.kernel("f32_im2col")?,
            col2im: module.kernel("f32_col2im")?,
            activate: module.kernel("f32_activate")?,
            relu_backward: module.kernel("f32_relu_backward")?,
            pool: module.kernel("f32_pool")?,
            unpool: module.kernel("f32_unpool")?,
        })
    }

    pub fn reserve(&mut self, layers: &[WeightedLayer], images: usize) -> Result<()> {
        self.columns = self.stream.zeros(images * im2col_length(layers))?;
        Ok(())
    }

    /// Gives a thread to each element of a map of (channels, side, images).
    pub unsafe fn for_elements(&self, kernel: &Kernel, pointers: [Pointer; 3], sizes: [usize; 3]) -> Result<()> {
        let shape = Launch::covering(sizes[0] * sizes[1] * sizes[1] * sizes[2], THREADS);
        self.stream.launch(kernel, shape, &F32MapArguments::new(pointers, sizes))
    }

    /// The matrix that the weights multiply.
    unsafe fn operand(&self, layer: &WeightedLayer, images: usize, input: Pointer) -> Result<Pointer> {
        if layer.dense {
            return Ok(input);
        }
        let columns = self.columns.pointer();
        self.for_elements(&self.im2col, [columns, input, Pointer::NULL], [layer.inputs, layer.side, images])?;
        Ok(columns)
    }

    /// The rows of the weights, their columns, and the columns of the output.
    fn sizes(layer: &WeightedLayer, images: usize) -> [usize; 3] {
        [layer.outputs, layer.inputs * layer.positions(), layer.output_side().pow(2) * images]
    }

    /// Sets `output` to the sum of each term's weights times its input.
    pub unsafe fn multiply(
        &self,
        layer: &WeightedLayer,
        images: usize,
        terms: &[[Pointer; 2]],
        output: Pointer,
    ) -> Result<()> {
        let [outputs, inputs, positions] = Self::sizes(layer, images);
        for (place, &[weights, input]) in terms.iter().enumerate() {
            let operand = self.operand(layer, images, input)?;
            let scales = [1.0, f32::from(place > 0)];
            self.blas.multiply([outputs, positions, inputs], (weights, false), (operand, false), output, scales)?;
        }
        Ok(())
    }

    pub unsafe fn forward(
        &self,
        layer: &WeightedLayer,
        images: usize,
        [parameters, input, output]: [Pointer; 3],
        rectified: bool,
    ) -> Result<()> {
        self.multiply(layer, images, &[[parameters, input]], output)?;
        let pointers = [output, layer.bias(parameters), if rectified { output } else { Pointer::NULL }];
        self.for_elements(&self.activate, pointers, [layer.outputs, layer.output_side(), images])
    }

    /// Stops `gradient` where `activations` (if given) are not positive, and adds the parameters' gradient to `sums`.
    pub unsafe fn weight_gradient(
        &self,
        layer: &WeightedLayer,
        images: usize,
        [sums, input, gradient, activations]: [Pointer; 4],
    ) -> Result<()> {
        let [outputs, _, positions] = Self::sizes(layer, images);
        let arguments =
            F32MapArguments::new([gradient, activations, layer.bias(sums)], [outputs, layer.output_side(), images]);
        let shape = Launch::blocks(outputs as u32, positions.next_multiple_of(32).min(1024) as u32);
        self.stream.launch(&self.relu_backward, shape, &arguments)?;
        self.add_outer_products(layer, images, [sums, input, gradient])
    }

    /// The part of [`weight_gradient`](Self::weight_gradient) that leaves out ReLU and the biases.
    pub unsafe fn add_outer_products(
        &self,
        layer: &WeightedLayer,
        images: usize,
        [sums, input, gradient]: [Pointer; 3],
    ) -> Result<()> {
        let [outputs, inputs, positions] = Self::sizes(layer, images);
        let operand = self.operand(layer, images, input)?;
        self.blas.multiply([outputs, inputs, positions], (gradient, false), (operand, true), sums, [1.0, 1.0])
    }

    /// The transpose of [`multiply`](Self::multiply): each term has weights and the gradient of an output.
    pub unsafe fn multiply_back(
        &self,
        layer: &WeightedLayer,
        images: usize,
        terms: &[[Pointer; 2]],
        to: Pointer,
    ) -> Result<()> {
        let [outputs, inputs, positions] = Self::sizes(layer, images);
        let gemm = if layer.dense { to } else { self.columns.pointer() };
        for (place, &[weights, gradient]) in terms.iter().enumerate() {
            let scales = [1.0, f32::from(place > 0)];
            self.blas.multiply([inputs, positions, outputs], (weights, true), (gradient, false), gemm, scales)?;
        }
        if layer.dense {
            return Ok(());
        }
        self.for_elements(&self.col2im, [to, gemm, Pointer::NULL], [layer.inputs, layer.side, images])
    }

    /// The layer's pool of this number, counted from 1.
    pub unsafe fn pool(
        &self,
        layer: &WeightedLayer,
        number: usize,
        images: usize,
        [from, to]: [Pointer; 2],
    ) -> Result<()> {
        self.for_elements(&self.pool, [to, from, Pointer::NULL], [layer.outputs, layer.side >> number, images])
    }

    pub unsafe fn unpool(
        &self,
        layer: &WeightedLayer,
        number: usize,
        images: usize,
        [from, to, values]: [Pointer; 3],
    ) -> Result<()> {
        self.for_elements(&self.unpool, [to, from, values], [layer.outputs, layer.side >> number, images])
    }
}

pub(super) struct F32Passes {
    pub kernels: F32LayerKernels,
    gather: Kernel,
    losses: [Kernel; 2],
    pub layers: Vec<WeightedLayer>,
    pub offsets: Vec<usize>,
    pub parameters: Parameters,
    microbatch_size: usize,
    /// For one image: of the input, and then of the output of every layer and pool.
    lengths: Vec<usize>,
    /// The images that the maps have room for: the largest batch so far.
    capacity: usize,
    pub maps: Vec<Buffer<f32>>,
    /// A gradient goes back and forth between these.
    pub gradients: [Buffer<f32>; 2],
}

impl F32Passes {
    pub fn new(stream: &Stream, problem: &Problem) -> Result<Self> {
        let layers = WeightedLayer::of(&problem.net).1;
        let outputs = layers
            .iter()
            .flat_map(|layer| (0..=layer.pools).map(|pools| layer.outputs * (layer.output_side() >> pools).pow(2)));
        let lengths: Vec<usize> = [layers[0].inputs * layers[0].side.pow(2)].into_iter().chain(outputs).collect();
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let floats = lengths.iter().sum::<usize>() + 2 * longest + im2col_length(&layers);
        let microbatch_size = 1 << (MAX_FLOATS / floats).clamp(1, MAX_IMAGES).ilog2();
        let module = stream.gpu.module("net/f32_passes")?;
        Ok(Self {
            kernels: F32LayerKernels::new(stream)?,
            gather: module.kernel("f32_gather")?,
            losses: [module.kernel("f32_loss")?, module.kernel("f32_loss_any")?],
            offsets: offsets(layers.iter().map(WeightedLayer::parameters)),
            parameters: Parameters::new(stream, problem.net.parameters(), false, &problem.optimizer)?,
            maps: Vec::new(),
            lengths,
            capacity: 0,
            gradients: [stream.zeros(0)?, stream.zeros(0)?],
            layers,
            microbatch_size,
        })
    }

    fn reserve(&mut self, images: usize) -> Result<()> {
        if images > self.capacity {
            let stream = &self.kernels.stream;
            let longest = self.lengths.iter().copied().max().unwrap_or(0);
            self.maps = self.lengths.iter().map(|length| stream.zeros(images * length)).collect::<Result<_>>()?;
            self.gradients = [stream.zeros(images * longest)?, stream.zeros(images * longest)?];
            self.kernels.reserve(&self.layers, images)?;
            self.capacity = images;
        }
        Ok(())
    }
}

impl NetworkPasses for F32Passes {
    fn microbatch_size(&self) -> usize {
        self.microbatch_size
    }

    fn parameters(&mut self) -> &mut Parameters {
        &mut self.parameters
    }

    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.kernels.stream.write(&mut self.parameters.master, weights)
    }

    fn set_buffer(&mut self, place: usize, values: &[f32]) -> Result<()> {
        self.kernels.stream.write(&mut self.parameters.buffers[place], values)
    }

    fn download(&self, choose: &dyn Fn(&Parameters) -> &Buffer<f32>) -> Result<Vec<f32>> {
        let mut values = vec![0.0; self.offsets[self.layers.len()]];
        self.kernels.stream.read(choose(&self.parameters), &mut values)?;
        Ok(values)
    }

    fn attributes(&self, _images: usize) -> Result<Vec<(&'static str, String)>> {
        Ok(vec![("cublas_version", Check::Cublas.library()?)])
    }

    /// Also leaves the logits' gradient in the first of `gradients`.
    fn score(&mut self, batch: Batch) -> Result<()> {
        self.reserve(batch.count as usize)?;
        let _range = gpu::range("forward");
        let images = batch.count as usize;
        let stream = &self.kernels.stream;
        let map = |number: usize| self.maps[number].pointer();
        let at_map = |number| F32BatchArguments { batch, values: map(number), gradient: self.gradients[0].pointer() };
        let mut last = 0;
        // SAFETY: every map has room for the batch.
        unsafe {
            stream.launch(&self.gather, Launch::covering(self.lengths[0] * images, THREADS), &at_map(0))?;
            for (index, layer) in self.layers.iter().enumerate() {
                let pointers = [self.parameters.master.at(self.offsets[index]), map(last), map(last + 1)];
                self.kernels.forward(layer, images, pointers, index + 1 < self.layers.len())?;
                for number in 1..=layer.pools {
                    self.kernels.pool(layer, number, images, [map(last + number), map(last + number + 1)])?;
                }
                last += 1 + layer.pools;
            }
            let (loss, lanes) = batch.loss_kernel(&self.losses);
            stream.launch(loss, Launch::covering(images * lanes, THREADS), &at_map(last))
        }
    }

    fn accumulate(&mut self, batch: Batch) -> Result<()> {
        self.score(batch)?;
        let _range = gpu::range("backward");
        let images = batch.count as usize;
        let map = |number: usize| self.maps[number].pointer();
        let [mut gradient, mut spare] = self.gradients.each_ref().map(Buffer::pointer);
        let mut input = self.maps.len() - 1;
        // SAFETY: every map has room for the batch, and both gradients for the largest map.
        unsafe {
            for (index, layer) in self.layers.iter().enumerate().rev() {
                input -= 1 + layer.pools;
                for number in (1..=layer.pools).rev() {
                    self.kernels.unpool(layer, number, images, [gradient, spare, map(input + number)])?;
                    (gradient, spare) = (spare, gradient);
                }
                let activations = if index + 1 < self.layers.len() { map(input + 1) } else { Pointer::NULL };
                let first = self.offsets[index];
                self.kernels.weight_gradient(
                    layer,
                    images,
                    [self.parameters.sums.at(first), map(input), gradient, activations],
                )?;
                if index > 0 {
                    self.kernels.multiply_back(
                        layer,
                        images,
                        &[[self.parameters.master.at(first), gradient]],
                        spare,
                    )?;
                    (gradient, spare) = (spare, gradient);
                }
            }
        }
        Ok(())
    }

    fn steps(&mut self, batches: &[Batch]) -> Result<()> {
        batches.iter().enumerate().try_for_each(|(number, &batch)| {
            self.parameters.clear_sums()?;
            self.accumulate(batch)?;
            let _range = gpu::range("update");
            self.parameters.apply_sums(number)
        })
    }
}
