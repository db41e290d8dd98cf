//! A shared library with `langevin` in it, as a Python extension has, for `tests/python/test_guest.py`.

use langevin::internal::gpu::{Check, Gpu};

/// The number of findings in a new verdict on the first GPU's f32 kernels, or 0 if they failed or were not checked.
#[unsafe(no_mangle)]
pub extern "C" fn findings() -> usize {
    let verdict = Gpu::open(0, &langevin::Control::default())
        .and_then(|gpu| gpu.check_again(Check::Cublas, &langevin::Control::default()))
        .inspect_err(|cause| eprintln!("{cause}"));
    verdict.ok().filter(|verdict| verdict.failure().is_none()).map_or(0, |verdict| verdict.findings.len())
}
