//! Cancelling ends a run at a whole step, and leaves other runs alone.

use crate::common;
use crate::problems::{problem, selections, sgd, started, test_weights};
use langevin::internal::net::backend::NetPrecision;
use langevin::internal::net::cuda::{StepVariant, open_unchecked};
use langevin::internal::net::data::Split;
use langevin::internal::net::draws::Draw;
use langevin::{Control, Error};
use std::thread;
use std::time::Duration;

#[test]
#[ignore = "needs a GPU"]
fn an_abandoned_step_leaves_no_trace() {
    let gpu = common::gpu();
    let problem = problem("P P P P P fc8 fc10", NetPrecision::Bf16, sgd(2100));
    let selection = selections(&gpu).remove(0);
    let mut undisturbed = started(&gpu, &problem, &selection);

    let control = Control::default();
    let variant = StepVariant::untuned(gpu.can_overlap());
    let mut cancelled = open_unchecked(&gpu, problem.clone(), selection, variant, &control).unwrap();
    cancelled.set_weights(&test_weights(&problem)).unwrap();
    cancelled.advance(0..1).unwrap();
    // Whenever the request lands, the result must be the same.
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(50));
        control.cancel();
    });
    let steps = 1 + cancelled.advance(1..u64::MAX).unwrap();
    assert!(matches!(cancelled.evaluate(Split::Train, 1), Err(Error::Stopped)));
    assert!(matches!(cancelled.gradient(&[Draw::plain(0, 1.0)]), Err(Error::Stopped)));

    assert_eq!(undisturbed.advance(0..steps).unwrap(), steps);
    assert_eq!(undisturbed.weights().unwrap(), cancelled.weights().unwrap());
}
