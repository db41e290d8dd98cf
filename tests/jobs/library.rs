//! The library as a Rust program uses it: nothing here but the scratch folder comes from `internal`.

use crate::common::Scratch;
use langevin::{
    Amount, Average, Control, ConvergeResult, ConvergeSettings, Coupling, Destination, DeviceChoice, EnsembleSettings,
    Error, Law, Model, NoiseResult, NoiseSettings, RecordSettings, RunEvent, RunInfo, RunOptions, SampleResult,
    SampleSettings, Status, TrainResult, TrainSettings,
};
use std::fmt::Debug;
use std::sync::mpsc;
use std::thread;

fn on_cpu(output: Destination) -> RunOptions {
    RunOptions { output, device: DeviceChoice::Cpu, ..Default::default() }
}

fn particles(count: u64) -> EnsembleSettings {
    EnsembleSettings { particles: Some(count), ..Default::default() }
}

fn training(steps: u64) -> TrainSettings {
    let net = Some("4 P P fc16".parse().unwrap());
    TrainSettings { net, data: Some("synthetic".into()), steps: Some(steps), ..Default::default() }
}

/// Every number of a result. `Debug` prints NaN as equal to itself, and with `#` it abbreviates no array.
fn in_full(result: &impl Debug) -> String {
    format!("{result:#?}").lines().map(|line| line.split(", strides=").next().unwrap()).collect()
}

/// Leaves out where a result is, and the order of its settings, which a file does not keep.
fn forget_place(run: &mut RunInfo) {
    run.path = None;
    run.config = run.config.to_string().parse().unwrap();
}

/// A run in memory, the same run into a file, and that file when it is opened or asked for again, are one result.
fn assert_one_result<R: Debug>(
    run: impl Fn(&RunOptions) -> R,
    open: impl Fn(&std::path::Path) -> R,
    info: fn(&mut R) -> &mut RunInfo,
) {
    let scratch = Scratch::new();
    let stored = on_cpu(Destination::File(scratch.path("run.h5")));
    let mut results = [run(&on_cpu(Destination::Memory)), run(&stored), open(&scratch.path("run.h5")), run(&stored)];
    results.iter_mut().map(info).for_each(forget_place);
    results[1..].iter().for_each(|other| assert_eq!(in_full(other), in_full(&results[0])));
}

#[test]
fn a_sample_is_the_same_in_memory_and_from_its_file() {
    let average = vec![Average { name: Some("square".into()), formula: "x[0]^2".into() }];
    let records =
        RecordSettings { paths: Some(2), keep: Some(Amount::Count(70)), bins: Some(8), average, ..Default::default() };
    for (model, escape) in [("figure1", None), ("least-squares", Some("x[0] > 0.1".into()))] {
        let model = Model::built_in(model).unwrap();
        let records = records.clone();
        let settings =
            SampleSettings { ensemble: particles(100), steps: Some(4), escape, records, ..Default::default() };
        let run = |options: &RunOptions| {
            let result = langevin::sample(&model, &settings, options, &Control::default()).unwrap();
            assert_eq!(result.position.clone().unwrap().into_f64().dim(), (70, model.dimension()));
            assert_eq!(result.path.clone().unwrap().into_f64().dim(), (2, 5, model.dimension()));
            result
        };
        assert_one_result(run, |path| SampleResult::open(path).unwrap(), |result| &mut result.run);
    }
}

#[test]
fn so_is_a_grid() {
    let model = Model::built_in("double-well").unwrap();
    for (coupling, y0) in
        [(None, vec![]), (Some(Coupling::SharedPath), vec![]), (Some(Coupling::Reflection), vec![1.0])]
    {
        let settings =
            ConvergeSettings { ensemble: particles(200), time: Some(0.4), coupling, y0, ..Default::default() };
        let run = |options: &RunOptions| {
            let result = langevin::converge(&model, &settings, options, &Control::default()).unwrap();
            let measured = [result.wasserstein.is_some(), result.shared_path.is_some(), result.reflection.is_some()];
            assert_eq!(
                measured,
                [None, Some(Coupling::SharedPath), Some(Coupling::Reflection)].map(|one| one == coupling)
            );
            result
        };
        assert_one_result(run, |path| ConvergeResult::open(path).unwrap(), |result| &mut result.run);
    }
}

#[test]
fn so_are_a_network_and_its_noise() {
    let control = Control::default();
    let settings = TrainSettings { trace_every: Some(1), record_batches: true, ..training(5) };
    let train = |options: &RunOptions| langevin::train(&settings, options, &control).unwrap();
    assert_one_result(train, |path| TrainResult::open(path).unwrap(), |result| &mut result.run);

    let scratch = Scratch::new();
    let trained = train(&on_cpu(Destination::File(scratch.path("net.h5"))));
    assert_eq!(trained.batches.unwrap().index.dim(), (5, 128));
    let settings =
        NoiseSettings { run: trained.run.path.unwrap(), samples: 8, method_samples: Some(8), ..Default::default() };
    let noise = |options: &RunOptions| langevin::noise(&settings, options, &control).unwrap();
    assert_one_result(noise, |path| NoiseResult::open(path).unwrap(), |result| &mut result.run);
}

#[test]
fn the_command_continues_what_a_program_began() {
    let scratch = Scratch::new();
    let settings =
        SampleSettings { ensemble: particles(500), steps: Some(7), noise: Law::Uniform, ..Default::default() };
    let options = on_cpu(Destination::File(scratch.path("run.h5")));
    langevin::sample(&Model::built_in("ring").unwrap(), &settings, &options, &Control::default()).unwrap();
    let command = "sample ring --particles 500 --noise uniform --steps 20 --device cpu";
    scratch.succeed(&format!("{command} -o run.h5")).says("continuing");
    scratch.succeed(&format!("{command} -o whole.h5"));
    let [continued, whole] = ["run.h5", "whole.h5"].map(|name| SampleResult::open(scratch.path(name)).unwrap());
    assert_eq!(continued.position.unwrap().into_f64(), whole.position.unwrap().into_f64());
}

#[test]
fn two_runs_in_one_process_are_cancelled_separately() {
    let watched = || {
        let (sender, fractions) = mpsc::channel();
        let observer = move |event: RunEvent| {
            if let RunEvent::Progress(progress) = event {
                sender.send(progress.fraction).ok();
            }
        };
        (Control::observed_by(observer), fractions)
    };
    let (first, first_progress) = watched();
    let (second, second_progress) = watched();
    let model = Model::built_in("figure1").unwrap();
    let endless = SampleSettings { ensemble: particles(2000), steps: Some(1 << 40), ..Default::default() };
    let options = on_cpu(Destination::Memory);
    thread::scope(|scope| {
        let sampling = scope.spawn(|| langevin::sample(&model, &endless, &options, &first).unwrap());
        let training = scope.spawn(|| langevin::train(&training(1 << 40), &options, &second).unwrap());
        first_progress.recv().unwrap();
        first.cancel();
        let sampled = sampling.join();

        second_progress.try_iter().for_each(drop);
        let later = [second_progress.recv(), second_progress.recv()];
        let was_running = !training.is_finished();
        second.cancel();
        let trained = training.join().unwrap();
        let sampled = sampled.unwrap();
        assert!(sampled.run.status == Status::Interrupted && sampled.run.progress > 0.0);
        assert!(was_running && later[0].unwrap() < later[1].unwrap());
        assert!(trained.run.status == Status::Interrupted && trained.steps_done > 0);
    });
    // Nothing of a cancelled run lingers in the process.
    assert_eq!(langevin::train(&training(2), &options, &Control::default()).unwrap().run.status, Status::Complete);
}

#[test]
fn a_program_is_held_to_the_ranges_of_the_flags() {
    let model = Model::built_in("figure1").unwrap();
    let plain = SampleSettings::default;
    for (settings, words) in [
        (SampleSettings { step_size: Some(-0.1), ..plain() }, "--step-size"),
        (SampleSettings { ensemble: particles(0), ..plain() }, "--particles"),
        (SampleSettings { noise: Law::StudentT(1.0), ..plain() }, "degrees of freedom"),
        (SampleSettings { draws: 0, ..plain() }, "--draws"),
        (SampleSettings { steps: Some(u64::MAX), ..plain() }, "2^53"),
        (SampleSettings { ensemble: EnsembleSettings { x0: vec![f64::NAN], ..particles(1) }, ..plain() }, "--x0"),
    ] {
        let refusal = langevin::sample(&model, &settings, &on_cpu(Destination::Memory), &Control::default());
        assert!(matches!(&refusal, Err(Error::Input(message)) if message.contains(words)), "{words}: {refusal:?}");
    }
    let snapshots = TrainSettings { snapshot_every: Some(1), ..training(1) };
    let refusal = langevin::train(&snapshots, &on_cpu(Destination::Memory), &Control::default()).unwrap_err();
    assert!(refusal.to_string().contains("beside an output"), "{refusal}");
}
