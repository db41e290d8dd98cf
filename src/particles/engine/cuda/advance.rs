//! Compiles and launches the stepping kernel.

use crate::control::Control;
use crate::error::{Error, Result};
use crate::formula::cuda::{KernelSource, MAX_UNIFORMS, THREADS, Variant};
use crate::gpu::{Buffer, Check, Gpu, IMAGES, Kernel, Launch, Module, Pointer, Stream, mirror};
use crate::particles::engine::backend::{Span, Task};
use crate::particles::engine::real::Real;
use crate::random::{KEY_INCREMENTS, ROUNDS};
use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// Blocks for each multiprocessor below which one particle a thread fills the card better than several.
const BLOCKS_TO_FILL: u32 = 4;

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

mirror! {
    "particles/arguments.cuh";
    Span { from_step, from_slot, to_step, to_slot, next_record, stride, last_step, starts }
    PhiloxKeys { at }
    AdvanceArguments<T = f32, f64> {
        span, earlier, state, observed, order, first_particle, particles, table, keys, substeps, padded_substeps, rows,
        columns, uniforms,
    };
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
}

impl<'a, T: Real> Stepper<'a, T> {
    pub fn new(stream: &Stream, task: Task<'a>, control: &Control) -> Result<Self> {
        let source = KernelSource::new(task.program, &T::PRECISION.to_string());
        let rows = task.table.map_or(0, |table| table.values.len() / table.columns);
        assert!(task.program.rows_read() as usize <= rows, "a pass stays within the table");
        Ok(Self {
            task,
            stream: stream.clone(),
            control: control.clone(),
            uniforms: std::array::from_fn(|place| T::of(source.uniforms.get(place).copied().unwrap_or(0.0))),
            source,
            kernels: HashMap::new(),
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
            gpu.require(Check::Formulas, &self.control)?;
            let started = Instant::now();
            let module = compile(gpu, &self.source.unit(&missing), &self.control)?;
            self.compile_time = self.compile_time.max(started.elapsed());
            module
        };
        for variant in missing {
            self.kernels.insert(variant, module.kernel(&self.source.kernel_name(variant))?);
        }
        Ok(())
    }

    /// Loads a variant and its narrow form, and returns the one for a launch in which so many particles have work.
    pub fn fitted(&mut self, variant: Variant, busy: u32) -> Result<Variant> {
        self.load(&[variant, variant.narrow()])?;
        let fills = busy.div_ceil(variant.width * THREADS) >= BLOCKS_TO_FILL * self.stream.gpu.multiprocessors;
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
