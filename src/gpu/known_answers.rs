//! Runs the device's generator on the published test vectors.

use super::{Launch, Stream};
use crate::error::Result;
use crate::random::KNOWN_ANSWERS;

/// Whether the kernels' Philox gives every published answer.
pub fn generator_is_right(stream: &Stream) -> Result<bool> {
    let kernel = stream.gpu.module("common/known_answers")?.kernel("philox_known_answers")?;
    let counters = stream.upload(&KNOWN_ANSWERS.map(|case| case.0))?;
    let keys = stream.upload(&KNOWN_ANSWERS.map(|case| case.1))?;
    let answers = stream.zeros::<[u32; 4]>(KNOWN_ANSWERS.len())?;
    let cases = [counters.pointer(), keys.pointer(), answers.pointer()];
    // SAFETY: each buffer has an element for each thread, and the download waits for the kernel.
    unsafe { stream.launch(&kernel, Launch::blocks(1, KNOWN_ANSWERS.len() as u32), &cases) }?;
    Ok(stream.download(&answers)? == KNOWN_ANSWERS.map(|case| case.2))
}
