//! Backends on the library's small problems.

use langevin::internal::gpu::Gpu;
use langevin::internal::method::Method;
use langevin::internal::net::backend::{NetBackend, NetPrecision, Problem};
use langevin::internal::net::cuda::selection::KernelSelection;
pub use langevin::internal::net::cuda::test_problems::{ROWS, optimizers, problem, test_weights};
use langevin::internal::net::cuda::{StepVariant, open_unchecked};
use std::sync::Arc;

/// Whether to take sizes that fill a real card, where kernels overlap and blocks take many tiles.
pub fn at_full_size() -> bool {
    std::env::var_os("LANGEVIN_TEST_FULL_SIZE").is_some()
}

pub fn sgd(batch: u64) -> Method {
    Method::Sgd { batch }
}

/// One for each family of this card.
pub fn selections(gpu: &Gpu) -> Vec<KernelSelection> {
    KernelSelection::preferences(gpu).unwrap()
}

/// Every way in which this card can run a network: bf16 in each family, and f32.
pub fn paths(gpu: &Gpu) -> Vec<(NetPrecision, KernelSelection)> {
    let families = selections(gpu).into_iter().map(|selection| (NetPrecision::Bf16, selection));
    families.chain([(NetPrecision::F32, selections(gpu).remove(0))]).collect()
}

/// A backend at the test weights.
pub fn started(gpu: &Arc<Gpu>, problem: &Problem, selection: &KernelSelection) -> Box<dyn NetBackend> {
    started_as(gpu, problem, selection, StepVariant::untuned(gpu.can_overlap()))
}

pub fn started_as(
    gpu: &Arc<Gpu>,
    problem: &Problem,
    selection: &KernelSelection,
    variant: StepVariant,
) -> Box<dyn NetBackend> {
    let mut backend =
        open_unchecked(gpu, problem.clone(), selection.clone(), variant, &langevin::Control::default()).unwrap();
    backend.set_weights(&test_weights(problem)).unwrap();
    backend
}

pub fn bits(backend: &mut dyn NetBackend) -> Vec<u32> {
    assert!(!backend.diverged().unwrap());
    backend.weights().unwrap().into_iter().map(f32::to_bits).collect()
}
