//! Optimizers, schedules, shuffled epochs, label noise and the whole batch. Python replays their steps.

use crate::common::{Scratch, assert_near};
use crate::{TINY, contents, weights};
use langevin::internal::net::data::synthetic;
use langevin::internal::store::Status;

fn train(scratch: &Scratch, settings: &str) -> crate::common::Ran {
    scratch.succeed(&format!("{TINY} --device cpu {settings}"))
}

#[test]
fn defaults_that_are_spelt_out_make_no_other_run() {
    let scratch = Scratch::new();
    train(&scratch, "--steps 4 -o a.h5");
    let defaults = "--optimizer sgd --momentum 0 --warmup 0 --sampling replacement --label-noise 0";
    train(&scratch, &format!("{defaults} --time 0.2 -o a.h5")).says("already complete");
    train(&scratch, "--steps 4 --weight-decay 0.1 -o b.h5");
    train(&scratch, "--steps 4 --weight-decay 0.1 --schedule 1 -o c.h5");
    assert_eq!(weights(&scratch.open("b.h5")), weights(&scratch.open("c.h5")));
}

#[test]
fn settings_and_the_time_are_attributes() {
    let scratch = Scratch::new();
    train(&scratch, "--epochs 2 --momentum 0.75 --nesterov --schedule linear -o a.h5");
    let file = scratch.open("a.h5");
    for (name, value) in [("batch", 5.0), ("epochs", 2.0), ("momentum", 0.75), ("nesterov", 1.0), ("time", 0.225)] {
        assert_near(file.attribute(name).unwrap(), value, 1e-15, name);
    }
    assert_near(file.attribute("limit_covariance").unwrap(), 0.04, 1e-15, "κ/(1 − β)");
    assert_near(file.array::<f64>("epoch_time").unwrap()[0], 0.05 * 26.0 / 8.0, 1e-15, "the first epoch");
    assert_eq!([file.text("schedule").unwrap(), file.text("augment").unwrap()], ["linear", "crop-flip"]);
}

#[test]
fn a_shuffled_epoch_has_each_image_at_most_once_and_noise_batches_are_still_drawn() {
    let scratch = Scratch::new();
    let run = TINY.replace("--batch 5", "--batch 6 --method large-noise --sigma 0.01 --noise-batch 30");
    scratch.succeed(&format!("{run} --device cpu --sampling shuffle --epochs 8 --record-batches -o a.h5"));
    let index = scratch.open("a.h5").array::<i64>("batches/index").unwrap();
    let epoch = |steps: &[i64]| steps.chunks(66).flat_map(|step| &step[..6]).copied().collect();
    let mut epochs: Vec<std::collections::BTreeSet<i64>> = index.chunks(3 * 66).map(epoch).collect();
    assert!(epochs.len() == 8 && epochs.iter().all(|images| images.len() == 18));
    assert!(index.iter().all(|image| (0..20).contains(image)));
    epochs.dedup();
    assert!(epochs.len() > 4, "the same two images are always left out");
}

#[test]
fn label_noise_changes_its_share_of_the_labels_evenly() {
    let data = synthetic(9000, 10);
    let [few, many] = [0.2, 0.6].map(|chance| data.with_label_noise(chance, 1));
    let mut shifts = [0.0; 10];
    for ((&true_label, &few), &many) in data.train.labels.iter().zip(&few.train.labels).zip(&many.train.labels) {
        assert!(few == true_label || few == many);
        shifts[usize::from((many + 10 - true_label) % 10)] += 1.0;
    }
    assert_near(shifts[0], 3600.0, 4.0 * 46.5, "right labels");
    shifts[1..].iter().for_each(|&count| assert_near(count, 600.0, 4.0 * 23.7, "one kind of wrong label"));
    assert_eq!(many.test, data.test);
    assert_ne!(many.train.labels, data.with_label_noise(0.6, 2).train.labels);
}

#[test]
fn later_runs_and_measurements_see_the_same_wrong_labels() {
    let scratch = Scratch::new();
    let run = TINY.replace("--batch 5", "--batch all --augment none --device cpu --label-noise 1");
    scratch.succeed(&format!("{run} --steps 3 -o a.h5"));
    scratch.succeed(&format!("{run} --steps 1 --init a.h5 -o b.h5"));
    let [before, after] = ["a.h5", "b.h5"].map(|name| scratch.open(name));
    assert_eq!(before.array::<u8>("train_label").unwrap(), after.array::<u8>("train_label").unwrap());
    assert_eq!(after.attribute::<f64>("covariance").unwrap(), 0.0);

    // A step on the whole batch is the step size times the mean gradient, which `noise` measures.
    scratch.succeed("noise a.h5 --samples 8 --method sgd --method-samples 8 --device cpu -o noise.h5");
    let moves = weights(&before).into_iter().zip(weights(&after)).map(|(from, to)| f64::from(to - from) / 0.05);
    let measured = scratch.open("noise.h5").array::<f64>("gradient_square").unwrap()[0];
    assert_near(moves.map(|slope| slope * slope).sum::<f64>() / measured, 1.0, 1e-3, "‖∇U‖²");
}

#[test]
fn a_snapshot_goes_on_to_the_same_bits_and_starts_other_runs() {
    for (schedule, status) in [("cosine", Status::Interrupted), ("0.9^step", Status::Complete)] {
        let scratch = Scratch::new();
        let run = format!("--optimizer adam --schedule '{schedule}' --epochs 3 --snapshot-every 1");
        train(&scratch, &format!("{run} -o a.h5"));
        let first = format!("{}/epoch-1.h5", scratch.open("a.h5").text("snapshots").unwrap());
        assert_eq!(scratch.open(&first).status().unwrap(), status);
        std::fs::copy(scratch.path(&first), scratch.path("b.h5")).unwrap();
        train(&scratch, &format!("{run} -o b.h5")).says("continuing");
        assert_eq!(contents(&scratch.open("b.h5")), contents(&scratch.open("a.h5")));

        train(&scratch, &format!("--init {first} --momentum 0.5 --steps 0 -o c.h5")).says("momentum was 0.9");
        assert_eq!(weights(&scratch.open("c.h5")), weights(&scratch.open(&first)));
        let velocity = scratch.open("c.h5").array::<f32>("optimizer/momentum_buffer/fc1.weight").unwrap();
        assert!(velocity.iter().all(|&value| value == 0.0));
    }
}

#[test]
fn a_schedule_that_reads_the_length_makes_each_length_a_run_of_its_own() {
    let scratch = Scratch::new();
    train(&scratch, "--schedule cosine --epochs 1 -o a.h5");
    train(&scratch, "--schedule cosine --steps 4 -o a.h5").says("already complete");
    scratch.refuses(&format!("{TINY} --schedule cosine --epochs 2 -o a.h5"), "steps is 4 there and 8 here");
    for epochs in ["1", "2", "[1,2]"] {
        scratch.succeed(&format!("sweep a.h5 --epochs {epochs} --device cpu -o runs"));
    }
    let files = std::fs::read_dir(scratch.path("runs")).unwrap().flatten();
    assert_eq!(files.filter(|file| file.file_name().to_string_lossy().ends_with(".h5")).count(), 2);
}

#[test]
fn combinations_without_a_meaning_are_refused() {
    let scratch = Scratch::new();
    for (settings, words) in [
        ("--momentum 1", "below 1"),
        ("--optimizer adam --nesterov", "--nesterov needs sgd"),
        ("--time 1 --step-size 0.3", "does not divide"),
        ("--time 1 --epochs 2", "--time cannot be used with --epochs"),
        ("--time 1 --schedule cosine", "not --time"),
        ("--schedule '1 - step/7'", "at step 8"),
        ("--schedule x", "a formula in `step`"),
        ("--schedule 200 --weight-decay 0.9", "--schedule is 200 at step 0"),
        ("--schedule step --momentum 0.9 --method large-noise --sigma 1", "infinite noise"),
        ("--label-noise 1.5", "from 0 to 1"),
        ("--batch all --sampling shuffle", "takes every image"),
        ("--batch 513 --sampling shuffle", "more than the 512 images"),
        ("--batch all --covariance 0.1", "does not apply"),
    ] {
        scratch.refuses(&format!("train --data synthetic --net 'P P P' --device cpu {settings} -o a.h5"), words);
    }
    assert!(!scratch.path("a.h5").exists());
}
