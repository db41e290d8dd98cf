//! Drawing the examples of steps on the device.

use crate::error::Result;
use crate::gpu::{self, Buffer, Kernel, Launch, Pointer, Stream, mirror};
use crate::method::{Group, MAX_GROUPS, Plan};
use crate::net::draws::{Draw, Sampler};
use crate::net::optimizer::{NetOptimizer, UpdateRule};
use bytemuck::Zeroable;
use std::ops::Range;

const THREADS: u32 = 256;
/// The most steps that are drawn together.
pub(super) const MAX_STEPS: usize = 16;

#[derive(Clone, Copy)]
#[repr(C)]
struct DrawArguments {
    plans: [Plan; MAX_STEPS],
    rules: [UpdateRule; MAX_STEPS],
    seed: u64,
    first_step: u64,
    draws: Pointer,
    means: Pointer,
    stored_rules: Pointer,
    slots: u32,
    augment: u32,
    shuffle: u32,
}

mirror! {
    "net/draws.cu";
    DrawArguments { plans, rules, seed, first_step, draws, means, stored_rules, slots, augment, shuffle }
    UpdateRule { scale, decay, size, keep, take, direct, carried, second_rate, correction, epsilon }
    Plan { groups, group_count, rows }
    Group { base, jitter, count, in_order };
    "THREADS" = THREADS,
    "MAX_GROUPS" = MAX_GROUPS,
    "MAX_STEPS" = MAX_STEPS,
    "SHUFFLE_ROUNDS" = crate::net::shuffle::SHUFFLE_ROUNDS,
    "u32(SHUFFLE)" = crate::random::Purpose::Shuffle as u32,
    "u32(Purpose::Index)" = crate::random::Purpose::Index as u32,
    "u32(Purpose::Coefficient)" = crate::random::Purpose::Coefficient as u32,
    "u32(Purpose::Augmentation)" = crate::random::Purpose::Augmentation as u32,
}

/// Makes what [`Problem::draws`](crate::net::backend::Problem::draws) makes, for several steps at once.
pub struct DeviceSampler {
    stream: Stream,
    sampler: Sampler,
    optimizer: NetOptimizer,
    average_normals: Kernel,
    draw_slots: Kernel,
    means: Buffer<[f64; MAX_GROUPS]>,
    /// (step, slot).
    pub draws: Buffer<Draw>,
}

impl DeviceSampler {
    pub fn new(stream: &Stream, sampler: Sampler, optimizer: NetOptimizer, max_steps: usize) -> Result<Self> {
        let module = stream.gpu.module("net/draws")?;
        Ok(Self {
            stream: stream.clone(),
            sampler,
            optimizer,
            average_normals: module.kernel("average_normals")?,
            draw_slots: module.kernel("draw_slots")?,
            means: stream.zeros(max_steps)?,
            draws: stream.zeros(max_steps * sampler.plan.slots())?,
        })
    }

    /// Queues the draws of these steps, and the storing of their update rules in any buffer that is given.
    pub fn draw(&mut self, steps: Range<u64>, rules: Option<&Buffer<UpdateRule>>) -> Result<()> {
        let _range = gpu::range("draw");
        let Sampler { seed, plan, augment, shuffle } = self.sampler;
        let count = (steps.end - steps.start) as u32;
        let slots = plan.slots() as u32;
        assert!(count as usize <= self.means.len().min(rules.map_or(MAX_STEPS, Buffer::len)));
        let mut arguments = DrawArguments {
            plans: [plan; MAX_STEPS],
            rules: Zeroable::zeroed(),
            seed,
            first_step: steps.start,
            draws: self.draws.pointer(),
            means: self.means.pointer(),
            stored_rules: rules.map_or(Pointer::NULL, Buffer::pointer),
            slots,
            augment: augment.into(),
            shuffle: shuffle.into(),
        };
        for (place, step) in steps.enumerate() {
            arguments.plans[place] = self.optimizer.plan(step, plan);
            arguments.rules[place] = self.optimizer.rule(step);
        }
        let for_each_step = |blocks| Launch { grid: [blocks, count, 1], ..Launch::blocks(1, THREADS) };
        // SAFETY: the buffers have room for `count` steps, and are freed in this stream's order.
        unsafe {
            if plan.groups().iter().any(|group| group.jitter != 0.0) {
                self.stream.launch(&self.average_normals, for_each_step(plan.groups().len() as u32), &arguments)?;
            }
            self.stream.launch(&self.draw_slots, for_each_step(slots.div_ceil(THREADS)), &arguments)
        }
    }
}
