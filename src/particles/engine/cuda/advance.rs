//! Compiles and launches the stepping kernel.

use crate::control::Control;
use crate::error::{Error, Result, require};
use crate::formula::cuda::{KernelSource, MAX_UNIFORMS, THREADS, Variant};
use crate::gpu::{Buffer, Check, Gpu, IMAGES, Kernel, Launch, Module, Pointer, Stream, mirror};
use crate::number::significant;
use crate::particles::engine::backend::{Span, Task};
use crate::particles::engine::real::Real;
use crate::random::{KEY_INCREMENTS, ROUNDS};
use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// Blocks for each multiprocessor below which one particle a thread fills the card better than several.
const BLOCKS_TO_FILL: u32 = 4;
/// The blocks of each multiprocessor that take turns at a working memory off the chip.
const SPILLING_BLOCKS: u32 = 2;
/// The shared memory that a kernel's own sums may need beside its working memory.
const STATIC_BYTES: usize = 1024;

/// The particles of a launch, and its arrays as `kernels/particles/arguments.cuh` describes them.
#[derive(Clone, Copy)]
pub struct Arrays {
    pub earlier: Pointer,
    pub state: Pointer,
    pub observed: Pointer,
    pub order: Pointer,
    pub first_particle: u64,
    pub particles: u32,
}

/// The key of each of Philox's rounds, so that the kernel's hot loop need not derive them.
#[derive(Clone, Copy)]
#[repr(C)]
struct PhiloxKeys {
    at: [[u32; 2]; ROUNDS],
}

impl PhiloxKeys {
    fn new(seed: u64) -> Self {
        let key = |round: usize, half: usize| {
            ((seed >> (32 * half)) as u32).wrapping_add(KEY_INCREMENTS[half].wrapping_mul(round as u32))
        };
        Self { at: std::array::from_fn(|round| [key(round, 0), key(round, 1)]) }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
struct AdvanceArguments<T> {
    span: Span,
    earlier: Pointer,
    state: Pointer,
    observed: Pointer,
    order: Pointer,
    first_particle: u64,
    particles: u32,
    table: Pointer,
    keys: PhiloxKeys,
    substeps: u64,
    padded_substeps: u64,
    rows: u32,
    columns: u32,
    uniforms: [T; MAX_UNIFORMS],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct ArrayArguments<T> {
    run: AdvanceArguments<T>,
    constants: Pointer,
    spill: Pointer,
}

mirror! {
    "particles/arguments.cuh";
    Span { from_step, from_slot, to_step, to_slot, next_record, stride, last_step, starts }
    PhiloxKeys { at }
    AdvanceArguments<T = f32, f64> {
        span, earlier, state, observed, order, first_particle, particles, table, keys, substeps, padded_substeps, rows,
        columns, uniforms,
    }
    ArrayArguments<T = f32, f64> { run, constants, spill };
    "THREADS" = THREADS,
    "MAX_UNIFORMS" = MAX_UNIFORMS,
}

/// A program on a GPU.
pub struct Stepper<'a, T> {
    task: Task<'a>,
    pub stream: Stream,
    pub control: Control,
    pub source: KernelSource,
    kernels: HashMap<Variant, Kernel>,
    /// The longest that NVRTC has taken over this program.
    pub compile_time: Duration,
    uniforms: [T; MAX_UNIFORMS],
    table: Buffer<T>,
    /// Of each kernel that keeps arrays: its constants, and the working memories of the blocks that spill.
    constants: HashMap<Variant, Buffer<T>>,
    spill: Buffer<T>,
}

impl<'a, T: Real> Stepper<'a, T> {
    pub fn new(stream: &Stream, task: Task<'a>, control: &Control) -> Result<Self> {
        let real = T::PRECISION.to_string();
        let source = match task.program.keeps_arrays {
            true => KernelSource::of_arrays(task.program, &real, stream.gpu.shared_bytes as usize - STATIC_BYTES),
            false => KernelSource::new(task.program, &real),
        };
        let rows = task.table.map_or(0, |table| table.values.len() / table.columns);
        assert!(task.program.rows_read() as usize <= rows, "a pass stays within the table");
        Ok(Self {
            task,
            stream: stream.clone(),
            control: control.clone(),
            uniforms: std::array::from_fn(|place| T::of(source.uniforms.get(place).copied().unwrap_or(0.0))),
            source,
            kernels: HashMap::new(),
            constants: HashMap::new(),
            spill: stream.zeros(0)?,
            compile_time: Duration::ZERO,
            table: stream.upload(&task.table.map_or(Vec::new(), |table| table.converted()))?,
        })
    }

    /// Loads those of these kernels that are not there yet, with at most one call of NVRTC.
    pub fn load(&mut self, variants: &[Variant]) -> Result<()> {
        let mut missing = variants.to_vec();
        missing.retain(|variant| !self.kernels.contains_key(variant));
        missing.dedup();
        if missing.is_empty() {
            return Ok(());
        }
        let gpu = &self.stream.gpu;
        let name = self.source.image_name();
        let is_built_in = IMAGES.iter().any(|image| image.0 == name);
        let module = if is_built_in && missing.iter().all(|variant| variant.registers.is_none()) {
            gpu.module(&name)?
        } else {
            gpu.require(if self.task.program.keeps_arrays { Check::Arrays } else { Check::Formulas }, &self.control)?;
            let started = Instant::now();
            let module = compile(gpu, &self.source.unit(&missing), &self.control)?;
            self.compile_time = self.compile_time.max(started.elapsed());
            module
        };
        for variant in missing {
            let mut kernel = module.kernel(&self.source.kernel_name(variant))?;
            if let Some(group) = self.source.group(variant) {
                kernel = kernel.with_shared_memory((group.chip * size_of::<T>()) as u32)?;
                let constants: Vec<T> = group.constants.iter().map(|&value| T::of(value)).collect();
                self.constants.insert(variant, self.stream.upload(&constants)?);
            }
            self.kernels.insert(variant, kernel);
        }
        Ok(())
    }

    /// Refuses a wave whose arrays, of so many `values`, would not fit on the card beside one block's working memory.
    /// Then it takes those of as many blocks as there is room and work for.
    pub fn make_room(&mut self, particles: usize, values: usize) -> Result<()> {
        let spill = self.source.groups.iter().map(|group| group.spill).max().unwrap_or(0);
        let gpu = &self.stream.gpu;
        let (free, _) = gpu.memory()?;
        let room = free / size_of::<T>();
        require!(
            values + spill <= room,
            "{particles} particles of this model take {} GB on the GPU, which has {} GB free; run fewer in each --shard, \
             or pass --device cpu",
            significant(((values + spill) * size_of::<T>()) as f64 / 1e9, 2),
            significant(free as f64 / 1e9, 2)
        );
        let blocks = particles.min((SPILLING_BLOCKS * gpu.multiprocessors) as usize);
        self.spill = self.stream.zeros(spill * blocks.min((room - values) / 2 / spill.max(1)).max(1))?;
        Ok(())
    }

    /// Loads a variant and its narrow form, and returns the one for a launch in which so many particles have work.
    pub fn fitted(&mut self, variant: Variant, busy: u32) -> Result<Variant> {
        let multiprocessors = self.stream.gpu.multiprocessors;
        if self.task.program.keeps_arrays {
            let fitted = if busy / variant.width >= multiprocessors { variant } else { variant.narrow() };
            return self.load(&[fitted]).map(|()| fitted);
        }
        self.load(&[variant, variant.narrow()])?;
        let fills = busy.div_ceil(variant.width * THREADS) >= BLOCKS_TO_FILL * multiprocessors;
        Ok(if fills { variant } else { variant.narrow() })
    }

    /// Launches a variant that has been loaded.
    ///
    /// # Safety
    /// For all the particles, `state` and any `earlier` must hold every field, `observed` every channel of the span's
    /// records, and any `order` each one's place.
    pub unsafe fn launch(&self, variant: Variant, span: &Span, arrays: Arrays) -> Result<()> {
        let Task { program, table, seed } = self.task;
        let (rows, columns) = table.map_or((0, 0), |table| (table.rows, table.columns as u32));
        let Arrays { earlier, state, observed, order, first_particle, particles } = arrays;
        let arguments = AdvanceArguments {
            span: *span,
            earlier,
            state,
            observed,
            order,
            first_particle,
            particles,
            table: self.table.pointer(),
            keys: PhiloxKeys::new(seed),
            substeps: program.substeps,
            padded_substeps: program.padded_substeps(),
            rows,
            columns,
            uniforms: self.uniforms,
        };
        if let Some(group) = self.source.group(variant) {
            let memories = self.spill.len().checked_div(group.spill).unwrap_or(usize::MAX);
            assert!(memories > 0, "room is made before a launch");
            let blocks = memories.min(particles.div_ceil(group.width) as usize) as u32;
            let shape =
                Launch { shared_bytes: (group.chip * size_of::<T>()) as u32, ..Launch::blocks(blocks, group.threads) };
            let constants = self.constants[&variant].pointer();
            let arguments = ArrayArguments { run: arguments, constants, spill: self.spill.pointer() };
            // SAFETY: every block has a working memory, and the caller vouches for the arrays.
            return unsafe { self.stream.launch(&self.kernels[&variant], shape, &arguments) };
        }
        let shape = Launch::blocks(particles.div_ceil(variant.width * THREADS), THREADS);
        // SAFETY: the table is ours, and the caller vouches for the rest.
        unsafe { self.stream.launch(&self.kernels[&variant], shape, &arguments) }
    }
}

/// A large model takes NVRTC longer than cancelling should, so it works on a thread that we may abandon.
fn compile(gpu: &Arc<Gpu>, source: &str, control: &Control) -> Result<Arc<Module>> {
    let (sender, receiver) = mpsc::channel();
    let gpu = gpu.clone();
    let source = source.to_owned();
    std::thread::spawn(move || sender.send(gpu.compile(&source)).ok());
    let mut timeout = Duration::from_secs(2);
    loop {
        match receiver.recv_timeout(std::mem::replace(&mut timeout, Duration::from_millis(100))) {
            Ok(module) => return module,
            Err(mpsc::RecvTimeoutError::Timeout) => control.check()?,
            Err(cause) => return Err(Error::Failed(format!("NVRTC gave no answer ({cause})"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::particles::model::ModelSettings;
    use crate::particles::sample::SampleSettings;
    use crate::settings::Settings;

    #[test]
    fn built_in_models_are_compiled_in_whatever_their_numbers() {
        let settings = "step_size = 0.1\nx0 = 3\nnoise_scale = 2".parse().unwrap();
        let settings = SampleSettings::from_table(&settings, "sample").unwrap();
        for line in ["", "model = 'double-well'\nset.tilt = 1", "model = 'mixture'", "model = 'ring'"] {
            let model = ModelSettings::from_table(&line.parse().unwrap(), "sample").unwrap().load().unwrap();
            let name = KernelSource::new(&settings.prepare(&model).unwrap().programs[0], "f32").image_name();
            assert_eq!(IMAGES.iter().any(|image| image.0 == name), crate::gpu::TOOLKIT_VERSION.is_some(), "{line}");
        }
    }
}
