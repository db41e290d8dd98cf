//! The noise laws. Their shapes are compared with SciPy's in `tests/python/test_particles.py`.

use crate::common::assert_near;
use crate::{Lab, assert_mean, source, values};
use langevin::Precision;
use langevin::internal::device::Device;
use langevin::internal::particles::engine::checks::check_law;
use langevin::internal::random::{Law, Purpose, RandomStream};

/// Both ends of the words and both sides of their middle, where an angle wraps.
const EDGES: [std::ops::Range<u64>; 3] = [0..512, (1 << 31) - 512..(1 << 31) + 512, (1 << 32) - 512..1 << 32];

fn extreme_words_give_finite_values_within_the_bound(lab: &Lab) {
    let extremes =
        [Law::TruncatedGaussian(5.0), Law::TruncatedGaussian(0.1), Law::StudentT(2.5), Law::StudentT(1000.0)];
    for law in Law::ALL.into_iter().chain(extremes.into_iter().take(lab.size(4, 1))) {
        for precision in [Precision::F32, Precision::F64].into_iter().take(lab.size(2, 1)) {
            let check = check_law(&lab.device, precision, law, &EDGES).unwrap();
            assert_eq!(check.not_finite, 0, "{law}");
            match law.bound() {
                Some(bound) => assert_near(check.largest, bound, 2e-3 * bound, &law.to_string()),
                None => assert!(check.largest > 6.0, "{law}: the word 0 is far in the tail"),
            }
        }
    }
}

on_both!(extreme_words_give_finite_values_within_the_bound);

/// Puts equal ranges of words, evenly spread, through every law.
fn assert_standard(device: &Device, ranges: u64, length: u64, tolerance: f64) {
    let firsts = (0..ranges).map(|range| ((2 * range + 1) << 32) / (2 * ranges) - length / 2);
    let words: Vec<_> = firsts.map(|first| first..first + length).collect();
    for law in Law::ALL {
        let check = check_law(device, Precision::F32, law, &words).unwrap();
        println!("{law}: {check:?}");
        assert_eq!(check.not_finite, 0, "{law}");
        assert!(check.largest <= law.bound().unwrap_or(f64::MAX) * (1.0 + 1e-6), "{law}: {}", check.largest);
        assert_near(check.mean, 0.0, tolerance, &format!("mean of {law}"));
        assert_near(check.variance, 1.0, 3.0 * tolerance, &format!("variance of {law}"));
    }
}

/// A simulator has time for only some of the words.
#[test]
#[ignore = "needs a GPU"]
fn cuda_puts_every_word_through_every_law() {
    let gpu = crate::common::gpu();
    let (ranges, length, tolerance) =
        if gpu.name.contains("simulator") { (128, 512, 0.03) } else { (1, 1 << 32, 5e-5) };
    assert_standard(&Device::Cuda(gpu), ranges, length, tolerance);
}

#[test]
#[ignore = "takes several minutes of CPU time"]
fn the_cpu_puts_every_word_through_every_law() {
    assert_standard(&Device::Cpu, 1, 1 << 32, 5e-5);
}

#[test]
fn every_law_gives_the_chain_its_exact_variance() {
    let lab = Lab::cpu();
    for law in Law::ALL {
        let file = lab.run(&format!(
            "sample ornstein-uhlenbeck --set sigma=2 --noise {law} --step-size 0.5 --steps 40 --particles 4e5"
        ));
        let x = values(&file, "position");
        assert_mean(x.iter().copied(), 0.0, &format!("mean of {law}"));
        assert_mean(x.iter().map(|x| x * x), 4.0 / 1.5, &format!("variance of {law}"));
    }
}

/// Steps that share a Philox block, or a Box–Muller pair, must not share their size.
#[test]
fn draws_are_independent_between_steps_and_coordinates() {
    let lab = Lab::cpu();
    for law in Law::ALL.map(|law| if let Law::StudentT(_) = law { Law::StudentT(9.0) } else { law }) {
        // With this step, the position is the latest θ.
        let model = source("dimension = 2\ndrift = '-x[i]'\ndiffusion = 1");
        let file =
            lab.run(&format!("sample {model} --noise {law} --step-size 1 --steps 9 --particles 5e4 --paths 5e4"));
        let paths = values(&file, "path");
        for (first, second) in [(2, 3), (2, 4), (3, 5), (2, 6), (2, 18)] {
            let pairs = || paths.chunks(20).map(|path| (path[first], path[second]));
            assert_mean(pairs().map(|(a, b)| a * b), 0.0, &format!("{law}, {first} and {second}"));
            if law != Law::Rademacher {
                assert_mean(pairs().map(|(a, b)| (a * a - 1.0) * (b * b - 1.0)), 0.0, &format!("{law}, squares"));
            }
        }
    }
}

/// The last shard of a vast run has particles on both sides of a multiple of 2^32.
fn vector_code_draws_the_reference_stream_past_four_billion_particles(lab: &Lab) {
    let particles = (1u64 << 32) + 500;
    let shards = 100_000;
    let first = particles * (shards - 1) / shards;
    let model = source("drift = '-x'\ndiffusion = 1");
    let file = lab.run(&format!(
        "sample {model} --step-size 1 --steps 6 --record-every 6 --seed 5000000000 --precision f64 --particles {particles} --shard 99999/{shards}"
    ));
    let stream = RandomStream::new(5_000_000_000, Purpose::Noise);
    let expected: Vec<f64> = (first..particles).map(|particle| stream.normals(particle, 1)[1]).collect();
    assert_near(crate::last(&file, "mean"), expected.iter().sum::<f64>() / expected.len() as f64, 1e-13, "mean");
}

/// A short result is relabelled as a long one, and extended across the step where the counter's low word wraps.
fn steps_past_the_counters_low_word_have_fresh_noise(lab: &Lab) {
    let before = (1u64 << 34) - 9;
    let after = (1u64 << 34) + 10;
    let line = |steps| {
        format!(
            "sample {} --step-size 1 --steps {steps} --record-every 1e15 --precision f64 --particles 3",
            source("drift = 0\ndiffusion = 1")
        )
    };

    let start = lab.run(&line(1));
    let outline = start.text("outline").unwrap().replace("steps = 1", &format!("steps = {before}"));
    let walked = values(&start, "position");
    std::fs::copy(start.path(), lab.scratch.path("long.h5")).unwrap();
    let file = hdf5::File::with_options()
        .with_fapl(|access| access.file_locking(false))
        .open_rw(lab.scratch.path("long.h5"))
        .unwrap();
    file.attr("steps").unwrap().write_scalar(&before).unwrap();
    file.attr("outline").unwrap().write_scalar(&outline.parse::<hdf5::types::VarLenUnicode>().unwrap()).unwrap();
    file.delete_attr("checksums").ok();
    file.close().unwrap();

    for (particle, found) in values(&lab.run_to(&line(after), "long.h5"), "position").into_iter().enumerate() {
        let theta =
            |step: u64| RandomStream::new(0, Purpose::Noise).normals(particle as u64, step / 4)[step as usize % 4];
        assert_near(found, walked[particle] + (before..after).map(theta).sum::<f64>(), 1e-12, "position");
    }
}

on_both!(
    vector_code_draws_the_reference_stream_past_four_billion_particles,
    steps_past_the_counters_low_word_have_fresh_noise
);
