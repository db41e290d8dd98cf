//! Runs the device's generator on the published test vectors.

use super::{Launch, Pointer, Stream, mirror};
use crate::error::Result;
use crate::random::KNOWN_ANSWERS;

#[derive(Clone, Copy)]
#[repr(C)]
struct KnownAnswerArguments {
    counters: Pointer,
    keys: Pointer,
    answers: Pointer,
}

mirror! {
    "common/known_answers.cu";
    KnownAnswerArguments { counters, keys, answers };
    "sizeof(Words)" = size_of::<[u32; 4]>(),
    "PHILOX_ROUNDS" = crate::random::ROUNDS,
    "PHILOX_MULTIPLIER_0" = crate::random::MULTIPLIERS[0],
    "PHILOX_MULTIPLIER_1" = crate::random::MULTIPLIERS[1],
    "PHILOX_INCREMENT_0" = crate::random::KEY_INCREMENTS[0],
    "PHILOX_INCREMENT_1" = crate::random::KEY_INCREMENTS[1],
}

/// Whether the kernels' Philox gives every published answer.
pub fn generator_is_right(stream: &Stream) -> Result<bool> {
    let kernel = stream.gpu.module("common/known_answers")?.kernel("philox_known_answers")?;
    let counters = stream.upload(&KNOWN_ANSWERS.map(|case| case.0))?;
    let keys = stream.upload(&KNOWN_ANSWERS.map(|case| case.1))?;
    let answers = stream.zeros::<[u32; 4]>(KNOWN_ANSWERS.len())?;
    let arguments =
        KnownAnswerArguments { counters: counters.pointer(), keys: keys.pointer(), answers: answers.pointer() };
    // SAFETY: each buffer has an element for each thread, and the download waits for the kernel.
    unsafe { stream.launch(&kernel, Launch::blocks(1, KNOWN_ANSWERS.len() as u32), &arguments) }?;
    Ok(stream.download(&answers)? == KNOWN_ANSWERS.map(|case| case.2))
}
