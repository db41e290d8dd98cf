//! `noise`. Its values are checked against PyTorch in tests/python.

use crate::common::{self, Scratch, assert_near};
use crate::resume::interrupt;
use crate::{TINY, contents, files};
use langevin::internal::net::data::synthetic;

/// What the probes estimate. The last two need more of the probes than the others do.
const ESTIMATES: [&str; 6] =
    ["trace", "trace_total", "noise_scale", "bf16_ratio_total", "effective_rank", "bf16_distance"];

#[test]
fn without_augmentation_every_method_has_the_covariance_of_its_kappa() {
    let scratch = Scratch::new();
    scratch.succeed(
        "train --device cpu --data synthetic --subset 12 --net 'P P P 4' --augment none --batch 3 --steps 9 -o a.h5",
    );
    scratch.succeed("noise a.h5 --device cpu --samples 16000 --method-samples 8000 --covariance 0.02 -o b.h5");
    let file = scratch.open("b.h5");
    let [kappa, ratio, error] =
        ["covariance", "covariance_ratio", "covariance_ratio_error"].map(|name| file.array::<f64>(name).unwrap());
    for (place, method) in file.labels("method").unwrap().iter().enumerate() {
        assert_near(kappa[place], if method == "sgd" { 0.01 / 3.0 } else { 0.02 }, 1e-15, method);
        // A covariance that is 5% off would fail.
        assert!(error[place] < 0.0125, "{method}: {}", error[place]);
        assert_near(ratio[place], 1.0, 3.5 * error[place], method);
    }
    assert_eq!(ratio.len(), 5);
}

#[test]
fn errors_are_withheld_where_a_few_images_make_the_noise_and_larger_probes_restore_them() {
    let scratch = Scratch::new();
    let train = "train --device cpu --data synthetic --test-subset 1 --net 'P P fc32' --augment none --batch 16 \
                 --step-size 0.05 --evaluate-every 150 --trace-every 150";
    assert!(!scratch.succeed(&format!("{train} --epochs 0 -o early.h5")).stdout.contains("no standard error"));
    assert!(scratch.succeed(&format!("{train} --epochs 150 -o late.h5")).stdout.contains("no standard error"));
    let errors = scratch.open("late.h5").array::<f64>("trace_total_error").unwrap();
    assert!(errors[0] > 0.0 && errors[1].is_nan(), "{errors:?}");
    scratch.succeed("plot late.h5");

    // The probes' estimates that have errors, and the summary.
    let measure = |arguments: &str| {
        let ran = scratch.succeed(&format!("noise {arguments} --device cpu --force -o noise.h5"));
        let file = scratch.open("noise.h5");
        let has_error = |name: &&str| {
            assert!(file.array::<f64>(name).unwrap().iter().all(|value| *value > 0.0), "{name} is still shown");
            file.array::<f64>(&format!("{name}_error")).unwrap().iter().all(|error| error.is_finite())
        };
        (ESTIMATES.into_iter().filter(has_error).collect::<Vec<_>>(), ran.stdout)
    };
    for (arguments, with_errors, words) in [
        ("early.h5 --method sgd", &ESTIMATES[..], None),
        ("early.h5 --method-samples 0 --samples 40", &[], Some("at least 50 probes")),
        ("early.h5 --method sgd --method-samples 40", &ESTIMATES, Some("sgd has only 40 samples")),
        ("late.h5 --method-samples 0 --probe-batch 256", &ESTIMATES, None),
        ("late.h5 --method-samples 0 --samples 4000", &ESTIMATES[..4], Some("the rank may be too high")),
        ("late.h5 --method-samples 0", &[], Some("raise --probe-batch from 1")),
        ("late.h5 --method sgd --batch 1", &[], Some("withheld for sgd")),
    ] {
        let (found, summary) = measure(arguments);
        assert_eq!(found, with_errors, "{arguments}");
        assert!(words.map_or(!summary.contains("withheld"), |words| summary.contains(words)), "{summary}");
    }
    for name in ["method_trace_error", "covariance_ratio_error", "skewness_error", "excess_kurtosis_error"] {
        assert!(scratch.open("noise.h5").array::<f64>(name).unwrap().iter().all(|error| error.is_nan()), "{name}");
    }
    scratch.succeed("plot noise.h5");
}

#[test]
fn a_measurement_that_is_stopped_or_extended_has_the_same_bits() {
    let scratch = Scratch::new();
    scratch.succeed(&format!("{TINY} --device cpu --steps 3 -o a.h5"));
    let noise = "noise a.h5 --device cpu --method-samples 200";
    scratch.succeed(&format!("{noise} --samples 600 -o whole.h5"));
    interrupt(&scratch, &format!("{noise} --samples 400 --checkpoint-every 0 -o parts.h5"), "TERM", || {
        scratch.path("parts.h5").exists()
    });
    for reading in ["show parts.h5", "plot parts.h5"] {
        scratch.succeed(reading);
    }
    for samples in [400, 600] {
        scratch.succeed(&format!("{noise} --samples {samples} -o parts.h5")).says("continuing");
    }
    assert_eq!(contents(&scratch.open("parts.h5")), contents(&scratch.open("whole.h5")));
}

#[test]
fn the_runs_data_is_found_or_asked_for() {
    let scratch = Scratch::new();
    let data = synthetic(10, 2);
    let archive = scratch.write("here.tar", files::tar(&files::binary(&data.train, &data.test)));
    scratch.succeed("train --device cpu --data here.tar --net '4 P' --subset 7 --batch 1 --steps 1 -o a.h5");
    let noise = "noise a.h5 --device cpu --samples 8";
    scratch.succeed(&format!("{noise} -o b.h5"));
    std::fs::rename(archive, scratch.path("there.tar")).unwrap();
    scratch.refuses(&format!("{noise} -o c.h5"), "with --data");
    scratch.refuses(&format!("{noise} --data synthetic -o c.h5"), "does not hold the images");
    scratch.refuses(&format!("{noise} --data there.tar --covariance 1e-9 -o c.h5"), "cannot be reached");
    scratch.refuses(&format!("{noise} --data there.tar --force -o a.h5"), "is the input");
    scratch.refuses("noise b.h5 --device cpu", "one of `train` is needed");
    scratch.succeed(&format!("{noise} --data there.tar -o b.h5")).says("already complete");
    assert!(!scratch.path("c.h5").exists());
}

#[test]
fn bf16_moves_the_trace_of_cnn_by_less_than_two_percent() {
    let scratch = Scratch::new();
    scratch.succeed("train --device cpu --data synthetic --subset 32 --test-subset 1 --steps 0 -o a.h5");
    scratch.succeed("noise a.h5 --device cpu --samples 12 --method-samples 0 -o b.h5");
    let value = |name| scratch.open("b.h5").array::<f64>(name).unwrap()[0];
    assert_near(value("bf16_ratio_total"), 1.0, 0.02, "tr H");
    assert!((0.01..0.2).contains(&value("bf16_distance")), "the gradients themselves do differ");
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_measures_what_the_cpu_does() {
    common::require_gpu();
    let scratch = Scratch::new();
    scratch.succeed(&format!("{TINY} --device cpu --steps 3 -o a.h5"));
    for device in ["cpu", "cuda"] {
        scratch.succeed(&format!("noise a.h5 --device {device} --samples 8 --method-samples 8 -o {device}.h5"));
    }
    for (name, tolerance) in
        [("trace", 1e-3), ("method_trace", 1e-3), ("gradient_square", 1e-3), ("bf16_ratio_total", 5e-3)]
    {
        let [cpu, cuda] = ["cpu.h5", "cuda.h5"].map(|file| scratch.open(file).array::<f64>(name).unwrap());
        cpu.iter().zip(cuda).for_each(|(cpu, cuda)| assert_near(cuda, *cpu, tolerance * cpu.abs(), name));
    }
}
