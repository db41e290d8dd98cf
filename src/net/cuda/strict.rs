//! The f32 path: im2col and cuBLAS. Maps are (channel, row, column, image), and parameters are in PyTorch's layout.

use super::batch::Batch;
use super::network::Passes;
use super::stage::{Stage, offsets};
use super::update::Parameters;
use crate::error::Result;
use crate::gpu::{self, Blas, Buffer, Check, Kernel, Launch, Pointer, Stream};
use crate::net::backend::Problem;

const THREADS: u32 = 256;
const MOST_IMAGES: usize = 256;
/// The floats that the maps of one piece may take.
const MOST_FLOATS: usize = 1 << 29;

#[derive(Clone, Copy)]
#[repr(C)]
struct Maps {
    pointers: [Pointer; 3],
    sizes: [u32; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Ends {
    batch: Batch,
    values: Pointer,
    gradient: Pointer,
}

/// The floats of one image's largest unfolded input.
fn unfolded(stages: &[Stage]) -> usize {
    stages.iter().filter(|stage| !stage.dense).map(|stage| 9 * stage.inputs * stage.side.pow(2)).max().unwrap_or(0)
}

/// The passes of single layers.
///
/// # Safety
/// In every method, each address must hold what the stage and the count of images imply, until the work is done. The
/// stage is one of those given to `reserve`, and the images no more than it was told.
pub(super) struct Layers {
    stream: Stream,
    blas: Blas,
    columns: Buffer<f32>,
    unfold: Kernel,
    fold: Kernel,
    activate: Kernel,
    gate: Kernel,
    pool: Kernel,
    unpool: Kernel,
}

#[expect(unsafe_op_in_unsafe_fn, reason = "each call rests on the one contract above")]
impl Layers {
    pub fn new(stream: &Stream) -> Result<Self> {
        let module = stream.gpu.module("net/strict")?;
        Ok(Self {
            stream: stream.clone(),
            blas: Blas::new(stream)?,
            columns: stream.zeros(0)?,
            unfold: module.kernel("strict_unfold")?,
            fold: module.kernel("strict_fold")?,
            activate: module.kernel("strict_activate")?,
            gate: module.kernel("strict_gate")?,
            pool: module.kernel("strict_pool")?,
            unpool: module.kernel("strict_unpool")?,
        })
    }

    pub fn reserve(&mut self, stages: &[Stage], images: usize) -> Result<()> {
        self.columns = self.stream.zeros(images * unfolded(stages))?;
        Ok(())
    }

    /// Gives a thread to each element of a map of (channels, side, images).
    unsafe fn for_elements(&self, kernel: &Kernel, pointers: [Pointer; 3], sizes: [usize; 3]) -> Result<()> {
        let shape = Launch::covering(sizes[0] * sizes[1] * sizes[1] * sizes[2], THREADS);
        self.stream.launch(kernel, shape, &Maps { pointers, sizes: sizes.map(|size| size as u32) })
    }

    /// The matrix that the weights multiply.
    unsafe fn operand(&self, stage: &Stage, images: usize, input: Pointer) -> Result<Pointer> {
        if stage.dense {
            return Ok(input);
        }
        let columns = self.columns.pointer();
        self.for_elements(&self.unfold, [columns, input, Pointer::NULL], [stage.inputs, stage.side, images])?;
        Ok(columns)
    }

    /// The rows of the weights, their columns, and the columns of the output.
    fn sizes(stage: &Stage, images: usize) -> [usize; 3] {
        [stage.outputs, stage.inputs * stage.positions(), stage.output_side().pow(2) * images]
    }

    fn bias(stage: &Stage, parameters: Pointer) -> Pointer {
        Pointer(parameters.0 + 4 * stage.weights() as u64)
    }

    pub unsafe fn forward(
        &self,
        stage: &Stage,
        images: usize,
        [parameters, input, output]: [Pointer; 3],
        rectified: bool,
    ) -> Result<()> {
        let ([outputs, inputs, places], operand) = (Self::sizes(stage, images), self.operand(stage, images, input)?);
        self.blas.multiply([outputs, places, inputs], (parameters, false), (operand, false), output, [1.0, 0.0])?;
        let pointers = [output, Self::bias(stage, parameters), if rectified { output } else { Pointer::NULL }];
        self.for_elements(&self.activate, pointers, [outputs, stage.output_side(), images])
    }

    /// Stops `gradient` where `activations` (if given) are not positive, and adds the parameters' gradient to `sums`.
    pub unsafe fn weights(
        &self,
        stage: &Stage,
        images: usize,
        [sums, input, gradient, activations]: [Pointer; 4],
    ) -> Result<()> {
        let [outputs, inputs, places] = Self::sizes(stage, images);
        let sizes = [outputs, stage.output_side(), images].map(|size| size as u32);
        let shape = Launch::blocks(outputs as u32, places.next_multiple_of(32).min(1024) as u32);
        self.stream.launch(
            &self.gate,
            shape,
            &Maps { pointers: [gradient, activations, Self::bias(stage, sums)], sizes },
        )?;
        let operand = self.operand(stage, images, input)?;
        self.blas.multiply([outputs, inputs, places], (gradient, false), (operand, true), sums, [1.0, 1.0])
    }

    pub unsafe fn backward(
        &self,
        stage: &Stage,
        images: usize,
        [parameters, gradient, to]: [Pointer; 3],
    ) -> Result<()> {
        let [outputs, inputs, places] = Self::sizes(stage, images);
        let product = if stage.dense { to } else { self.columns.pointer() };
        self.blas.multiply([inputs, places, outputs], (parameters, true), (gradient, false), product, [1.0, 0.0])?;
        if stage.dense {
            return Ok(());
        }
        self.for_elements(&self.fold, [to, product, Pointer::NULL], [stage.inputs, stage.side, images])
    }

    /// The stage's pool of this number, counted from 1.
    pub unsafe fn pool(&self, stage: &Stage, number: usize, images: usize, [from, to]: [Pointer; 2]) -> Result<()> {
        self.for_elements(&self.pool, [to, from, Pointer::NULL], [stage.outputs, stage.side >> number, images])
    }

    unsafe fn unpool(
        &self,
        stage: &Stage,
        number: usize,
        images: usize,
        [from, to, values]: [Pointer; 3],
    ) -> Result<()> {
        self.for_elements(&self.unpool, [to, from, values], [stage.outputs, stage.side >> number, images])
    }
}

pub(super) struct Strict {
    layers: Layers,
    gather: Kernel,
    loss: Kernel,
    stages: Vec<Stage>,
    offsets: Vec<usize>,
    parameters: Parameters,
    piece: usize,
    /// For one image: of the input, and then of the output of every layer and pool.
    lengths: Vec<usize>,
    /// The images that the maps have room for: the largest batch so far.
    room: usize,
    maps: Vec<Buffer<f32>>,
    /// A gradient goes back and forth between these.
    gradients: [Buffer<f32>; 2],
}

impl Strict {
    pub fn new(stream: &Stream, problem: &Problem) -> Result<Self> {
        let stages = Stage::of(&problem.net).1;
        let outputs = stages
            .iter()
            .flat_map(|stage| (0..=stage.pools).map(|pools| stage.outputs * (stage.output_side() >> pools).pow(2)));
        let lengths: Vec<usize> = [stages[0].inputs * stages[0].side.pow(2)].into_iter().chain(outputs).collect();
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let floats = lengths.iter().sum::<usize>() + 2 * longest + unfolded(&stages);
        let piece = 1 << (MOST_FLOATS / floats).clamp(1, MOST_IMAGES).ilog2();
        let module = stream.gpu.module("net/strict")?;
        Ok(Self {
            layers: Layers::new(stream)?,
            gather: module.kernel("strict_gather")?,
            loss: module.kernel("strict_loss")?,
            offsets: offsets(stages.iter().map(Stage::parameters)),
            parameters: Parameters::new(stream, problem.net.parameters(), false, problem.shrink)?,
            maps: Vec::new(),
            lengths,
            room: 0,
            gradients: [stream.zeros(0)?, stream.zeros(0)?],
            stages,
            piece,
        })
    }

    fn reserve(&mut self, images: usize) -> Result<()> {
        if images > self.room {
            let (stream, longest) = (&self.layers.stream, self.lengths.iter().copied().max().unwrap_or(0));
            self.maps = self.lengths.iter().map(|length| stream.zeros(images * length)).collect::<Result<_>>()?;
            self.gradients = [stream.zeros(images * longest)?, stream.zeros(images * longest)?];
            self.layers.reserve(&self.stages, images)?;
            self.room = images;
        }
        Ok(())
    }
}

impl Passes for Strict {
    fn piece(&self) -> usize {
        self.piece
    }

    fn parameters(&mut self) -> &mut Parameters {
        &mut self.parameters
    }

    fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        self.layers.stream.write(&mut self.parameters.master, weights)
    }

    fn download(&self, choose: fn(&Parameters) -> &Buffer<f32>) -> Result<Vec<f32>> {
        let mut values = vec![0.0; self.offsets[self.stages.len()]];
        self.layers.stream.read(choose(&self.parameters), &mut values)?;
        Ok(values)
    }

    fn attributes(&self, _images: usize) -> Result<Vec<(&'static str, String)>> {
        Ok(vec![("cublas_version", Check::Cublas.library()?)])
    }

    /// Also leaves the logits' gradient in the first of `gradients`.
    fn score(&mut self, batch: Batch) -> Result<()> {
        self.reserve(batch.count as usize)?;
        let (_range, images, stream) = (gpu::range("forward"), batch.count as usize, &self.layers.stream);
        let map = |index: usize| self.maps[index].pointer();
        let ends = |index| Ends { batch, values: map(index), gradient: self.gradients[0].pointer() };
        let mut last = 0;
        // SAFETY: every map has room for the batch.
        unsafe {
            stream.launch(&self.gather, Launch::covering(self.lengths[0] * images, THREADS), &ends(0))?;
            for (place, stage) in self.stages.iter().enumerate() {
                let pointers = [self.parameters.master.at(self.offsets[place]), map(last), map(last + 1)];
                self.layers.forward(stage, images, pointers, place + 1 < self.stages.len())?;
                for number in 1..=stage.pools {
                    self.layers.pool(stage, number, images, [map(last + number), map(last + number + 1)])?;
                }
                last += 1 + stage.pools;
            }
            stream.launch(&self.loss, Launch::covering(images, THREADS), &ends(last))
        }
    }

    fn accumulate(&mut self, batch: Batch) -> Result<()> {
        self.score(batch)?;
        let (_range, images) = (gpu::range("backward"), batch.count as usize);
        let map = |index: usize| self.maps[index].pointer();
        let [mut gradient, mut spare] = self.gradients.each_ref().map(Buffer::pointer);
        let mut input = self.maps.len() - 1;
        // SAFETY: every map has room for the batch, and both gradients for the largest map.
        unsafe {
            for (place, stage) in self.stages.iter().enumerate().rev() {
                input -= 1 + stage.pools;
                for number in (1..=stage.pools).rev() {
                    self.layers.unpool(stage, number, images, [gradient, spare, map(input + number)])?;
                    (gradient, spare) = (spare, gradient);
                }
                let activations = if place + 1 < self.stages.len() { map(input + 1) } else { Pointer::NULL };
                let first = self.offsets[place];
                self.layers.weights(
                    stage,
                    images,
                    [self.parameters.sums.at(first), map(input), gradient, activations],
                )?;
                if place > 0 {
                    self.layers.backward(stage, images, [self.parameters.master.at(first), gradient, spare])?;
                    (gradient, spare) = (spare, gradient);
                }
            }
        }
        Ok(())
    }

    fn steps(&mut self, batches: &[Batch]) -> Result<()> {
        batches.iter().try_for_each(|&batch| {
            self.parameters.clear_sums()?;
            self.accumulate(batch)?;
            let _range = gpu::range("update");
            self.parameters.apply_sums()
        })
    }
}
