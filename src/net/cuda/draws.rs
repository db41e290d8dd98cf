//! Drawing the examples of steps on the device.

use crate::error::Result;
use crate::gpu::{self, Buffer, Kernel, Launch, Pointer, Stream, mirror};
use crate::method::{Group, MAX_GROUPS, Plan};
use crate::net::draws::{Draw, Sampler};
use std::ops::Range;

const THREADS: u32 = 256;

#[derive(Clone, Copy)]
#[repr(C)]
struct DrawArguments {
    plan: Plan,
    seed: u64,
    first_step: u64,
    draws: Pointer,
    means: Pointer,
    slots: u32,
    augment: u32,
}

mirror! {
    "net/draws.cu";
    DrawArguments { plan, seed, first_step, draws, means, slots, augment }
    Plan { groups, group_count, rows }
    Group { base, jitter, count, in_order };
    "THREADS" = THREADS,
    "MAX_GROUPS" = MAX_GROUPS,
    "u32(Purpose::Index)" = crate::random::Purpose::Index as u32,
    "u32(Purpose::Coefficient)" = crate::random::Purpose::Coefficient as u32,
    "u32(Purpose::Augmentation)" = crate::random::Purpose::Augmentation as u32,
}

/// Makes what [`Sampler::draws`] makes, for several steps at once.
pub struct DeviceSampler {
    stream: Stream,
    sampler: Sampler,
    average_normals: Kernel,
    draw_slots: Kernel,
    means: Buffer<[f64; MAX_GROUPS]>,
    /// (step, slot).
    pub draws: Buffer<Draw>,
}

impl DeviceSampler {
    pub fn new(stream: &Stream, sampler: Sampler, max_steps: usize) -> Result<Self> {
        let module = stream.gpu.module("net/draws")?;
        Ok(Self {
            stream: stream.clone(),
            sampler,
            average_normals: module.kernel("average_normals")?,
            draw_slots: module.kernel("draw_slots")?,
            means: stream.zeros(max_steps)?,
            draws: stream.zeros(max_steps * sampler.plan.slots())?,
        })
    }

    /// Queues the draws of these steps.
    pub fn draw(&mut self, steps: Range<u64>) -> Result<()> {
        let _range = gpu::range("draw");
        let Sampler { seed, plan, augment } = self.sampler;
        let count = (steps.end - steps.start) as u32;
        let slots = plan.slots() as u32;
        assert!(count as usize <= self.means.len());
        let draws = self.draws.pointer();
        let means = self.means.pointer();
        let arguments =
            DrawArguments { plan, seed, first_step: steps.start, draws, means, slots, augment: augment.into() };
        let for_each_step = |blocks| Launch { grid: [blocks, count, 1], ..Launch::blocks(1, THREADS) };
        // SAFETY: both buffers have room for `count` steps, and are freed in this stream's order.
        unsafe {
            if plan.groups().iter().any(|group| group.jitter != 0.0) {
                self.stream.launch(&self.average_normals, for_each_step(plan.groups().len() as u32), &arguments)?;
            }
            self.stream.launch(&self.draw_slots, for_each_step(slots.div_ceil(THREADS)), &arguments)
        }
    }
}
