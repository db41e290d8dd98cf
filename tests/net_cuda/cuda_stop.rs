//! A stop request ends a run at a whole step. The request holds for a whole process, so a child makes it.

use crate::common::{self, Ran, Scratch};
use crate::problems::{problem, selections, sgd, started};
use langevin::Error;
use langevin::job::stop;
use langevin::net::backend::Precision;
use langevin::net::data::Split;
use langevin::net::draws::Draw;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

const REPORT: &str = "LANGEVIN_TEST_STOP_REPORT";

#[test]
fn an_abandoned_step_leaves_no_trace() {
    let Some(gpu) = common::gpu() else { return };
    let problem = problem("P P P P P fc8 fc10", Precision::Bf16, sgd(2100));
    let mut backend = started(&gpu, &problem, &selections(&gpu)[0]);
    if let Some(report) = env::var_os(REPORT) {
        stop::on_signals().unwrap();
        backend.advance(0..1).unwrap();
        // Whenever the signal lands, the result must be the same.
        thread::spawn(|| {
            thread::sleep(Duration::from_millis(50));
            signal_hook::low_level::raise(signal_hook::consts::SIGUSR1)
        });
        let steps = 1 + backend.advance(1..u64::MAX).unwrap();
        assert!(matches!(backend.evaluate(Split::Train, 1), Err(Error::Stopped)));
        assert!(matches!(backend.gradient(&[Draw::plain(0, 1.0)]), Err(Error::Stopped)));
        return fs::write(report, serde_json::to_vec(&(steps, backend.weights().unwrap())).unwrap()).unwrap();
    }
    let scratch = Scratch::new();
    let (report, mut child) = (scratch.path("report.json"), Command::new(env::current_exe().unwrap()));
    Ran::of(child.arg("an_abandoned_step_leaves_no_trace").env(REPORT, &report)).exits(0);
    let (steps, weights): (u64, Vec<f32>) = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
    backend.advance(0..steps).unwrap();
    assert_eq!(backend.weights().unwrap(), weights);
}
