//! Models whose arrays are kept whole, against exact laws and against the same models written out.

use crate::common::{self, assert_near};
use crate::{Lab, assert_agree, assert_mean, last, load, source, values};
use langevin::internal::random::{Purpose, RandomStream, unit_interval};
use langevin::internal::store::Reader;
use std::collections::HashSet;

const WELL: &str = "dimension = 100\npotential = 'sum(x^2) / 2'\ndiffusion = 1";
/// Every coordinate follows SGD on the same rows, whose `a` has variance 1.
const SUM: &str = "dimension = 70\nloss = 'sum((x - a)^2) / 2'\ndata = 'signs.csv'";
const NET: &str = "teacher-student --spread 1 --step-size 0.1";

fn with_signs(lab: Lab) -> Lab {
    lab.scratch.write("signs.csv", format!("a\n{}", "1\n-1\n".repeat(20)));
    lab
}

fn squares(file: &Reader, name: &str) -> impl Iterator<Item = f64> {
    values(file, name).into_iter().map(|value| value * value)
}

#[test]
fn each_scheme_has_its_exact_variance() {
    let lab = Lab::cpu();
    let run =
        |flags: &str| lab.run(&format!("sample {} --step-size 0.4 --steps 100 --particles 400 {flags}", source(WELL)));
    for (flags, variance) in [
        ("", 1.0 / 1.6),
        ("--noise rademacher", 1.0 / 1.6),
        ("--noise student-t:8", 1.0 / 1.6),
        ("--noise truncated-gaussian --draws 3", 1.0 / 1.6),
        ("--scheme milstein", 1.0 / 1.6),
        ("--scheme leimkuhler-matthews", 0.5),
        ("--scheme baoab", 0.5),
    ] {
        assert_mean(squares(&run(flags), "position"), variance, flags);
    }
    assert_mean(squares(&run("--scheme baoab"), "velocity"), 0.5 * (1.0 - 0.04), "the velocity");
    let mala = lab.run(&format!("sample {} --scheme mala --step-size 0.2 --spread 0.7 --particles 400", source(WELL)));
    assert_mean(squares(&mala, "position"), 0.5, "mala");
    assert!((0.5..0.9).contains(&last(&mala, "acceptance_rate")));
}

#[test]
fn each_method_and_momentum_have_their_exact_variances() {
    let lab = with_signs(Lab::cpu());
    for flags in [
        "--batch 2",
        "--method large-noise --batch 4 --covariance 0.1",
        "--method gaussian --covariance 0.1",
        "--method multiplicative --batch 8 --covariance 0.1",
        "--batch 1 --momentum 0.8",
    ] {
        let file = lab.run(&format!("sample {} --step-size 0.2 --steps 100 --particles 3000 {flags}", source(SUM)));
        let variance = if flags.contains("momentum") { 0.52941 } else { 0.1 / 1.8 };
        assert_mean(squares(&file, "position").step_by(70), variance, flags);
    }
    let line = format!("sample {} --step-size 0.2 --steps 100 --batch 1 --control-variate 0.3 --x0 1", source(SUM));
    assert!(squares(&lab.run(&format!("{line} --particles 3")), "position").all(|square| square < 1e-12));
}

/// Without noise, a few coordinates that are written out go as the same ones do beside a hundred idle others.
#[test]
fn formulas_mean_what_they_do_when_written_out() {
    let lab = Lab::cpu();
    let model = |idle: usize, potential: &str| {
        let parameters = "k = [2, 0, 2, -1]\nM = [[1, 2, 3], [-1, 0.5, 2]]";
        let keys = "diffusion = 0\nwalls.u = [-0.2, 0.4]\nperiodic.s = [0, 0.35]";
        source(&format!(
            "potential = '{potential}'\n{keys}\n[variables]\nu = [3]\nA = [2, 3]\ns = []\nidle = [{idle}]\n[parameters]\n{parameters}"
        ))
    };
    for potential in [
        "sum(u[k]^3) + sum(sin(A[:, 1:] * s)) + sum(A[1, k] * k)",
        "log(sum(exp(400 * u))) + (exp(300 * A) / sum(exp(300 * A), axis=0))[0, 1]",
        "sum(if(u > 0.2, sqrt(u - 0.2), 0)) + if(s > 1, sum(log(A - 9)), s^2)",
        "prod(concatenate(u, A[0] - 0.3)) + max(A * M) * sum(min(A + M, axis=1)) * t",
        "sum((u - 1)^(k[0:3] + 1)) + sum((s - 0.3)^(k[1:3] / 2)) + sum(i, i * (i < 3) * (s - 1)^min(i, 2))",
        "A[max(k) - 1, 0] * sum(x[0:sum(k)]^2) * sum(roll(u, k[0:2][0]) * M[0])",
        "sum(((t <= 0.01 * M[0]) + (t == 0.01 * M[0] + 0.01)) * u) + floor(t * 100 * M[0]) @ A[0]",
        "sum(reshape(A, 3, -1) @ (M @ u)) + sum(roll(A, 2)[0] * u)",
    ] {
        for flags in ["", "--scheme baoab --schedule cosine"] {
            let line = |idle| {
                format!("sample {} --x0 0.3 --steps 5 --particles 1 --precision f64 {flags}", model(idle, potential))
            };
            let [few, many] = [1, 100].map(|idle| values(&lab.run(&line(idle)), "position"));
            assert!(few[..10].iter().any(|&x| x != 0.3));
            few.iter().zip(&many).for_each(|(&few, &many)| assert_near(many, few, 1e-12, potential));
        }
    }
}

#[test]
fn an_index_of_a_sum_runs_through_any_dimension() {
    const SITES: usize = 90;
    let x: Vec<f64> = (0..SITES).map(|site| (site as f64).sin()).collect();
    let at = |site: usize| x[site % SITES];
    let slopes = |keys: &str| {
        let model = load(&format!("dimension = {SITES}\ndiffusion = 1\n{keys}")).unwrap();
        model.evaluator().unwrap().drift(&x)
    };
    let mean = x.iter().sum::<f64>() / SITES as f64;
    let ring = |site| at(site + 1) - 2.0 * at(site) + at(site + SITES - 1);
    let cases: [(&str, &dyn Fn(usize) -> f64); 5] = [
        ("potential = 'sum(i, (x[i+1] - x[i])^2) / 2'", &ring),
        ("drift = 'x[i+1] - 2*x[i] + x[i-1]'", &ring),
        ("drift = 'i * x[7*i] + x'", &|site| site as f64 * at(7 * site) + at(site)),
        ("potential = 'sum(i, sum(j, (x[i] - x[j])^2)) / (4 * dimension)'", &|site| mean - at(site)),
        ("drift = 'sum(j, x[i+j]) / dimension + sum(j, 1)'", &|_| mean + SITES as f64),
    ];
    let lab = Lab::cpu();
    lab.scratch.write("x.csv", x.iter().map(f64::to_string).collect::<Vec<_>>().join(","));
    for (keys, expected) in cases {
        let model = source(&format!("dimension = {SITES}\ndiffusion = 0\n{keys}"));
        let moved = values(
            &lab.run(&format!("sample {model} --init x.csv --steps 1 --step-size 1 --precision f64")),
            "position",
        );
        for (site, slope) in slopes(keys).into_iter().enumerate() {
            assert_near(slope, expected(site), 1e-11, keys);
            assert_near(moved[site] - x[site], expected(site), 1e-11, keys);
        }
    }
}

/// In f64 a uniform draw shows its word whole. Each must be the one at a place in Philox's output that no other has.
fn no_word_is_drawn_twice_in_the_largest_dimension(lab: &Lab) {
    // The second is too large for any chip, and small enough for a simulated one.
    let dimension: usize = lab.size(1 << 20, 1 << 15);
    let model = source(&format!("dimension = {dimension}\ndrift = '-x'\ndiffusion = 1"));
    let line = format!("sample {model} --noise uniform --step-size 1 --particles 1 --precision f64 --steps");
    let mut places = HashSet::new();
    for step in 0..lab.size(2, 1) {
        for (coordinate, theta) in values(&lab.run(&format!("{line} {}", step + 1)), "position").into_iter().enumerate()
        {
            let place = ((step << 24) + (coordinate % (dimension / 4)) as u64, coordinate / (dimension / 4));
            let word = RandomStream::new(0, Purpose::Noise).words(0, place.0)[place.1];
            assert_near(theta, 3f64.sqrt() * (2.0 * unit_interval(word) - 1.0), 1e-14, "θ");
            assert!(places.insert(place));
        }
    }
    if lab.size(true, false) {
        // The start and both kinds of noise have purposes of their own.
        let mixed = lab.run(&format!(
            "sample {model} --scheme leimkuhler-matthews --spread 1 --step-size 0.5 --steps 1 --particles 1"
        ));
        assert_mean(squares(&mixed, "position"), 0.25 + 0.25, "independent terms");
    }
}

fn long_sums_are_accurate_in_f32(lab: &Lab) {
    let count = lab.size(1 << 19, 1 << 16);
    let model = source(&format!("drift = 0\ndiffusion = 0\n[variables]\nA = [{}, 8]", count / 8));
    let averages = "--average 'sum(A)' --average 'x @ x' --average 'sum(A, axis=0)[3]' --average '(A.T @ A)[1, 2]'";
    let file = lab.run(&format!("sample {model} --x0 0.1 --steps 0 --particles 1 --precision f32 {averages}"));
    let exact = [0.1, 0.01, 0.1 / 8.0, 0.01 / 8.0].map(|each| each * f64::from(count));
    values(&file, "average")
        .into_iter()
        .zip(exact)
        .for_each(|(sum, exact)| assert_near(sum / exact, 1.0, 3e-5, "a sum"));
}

/// Nine chains fill a group of particles and begin another.
fn resuming_and_sharding_keep_the_bits(lab: &Lab) {
    for flags in ["--batch 5 --optimizer adam", "--batch all"] {
        let line = format!("sample {NET} {flags} --particles {}", lab.size(9, 33));
        let steps = lab.size(20, 3);
        let whole = lab.run_to(&format!("{line} --steps {steps} --force"), "whole.h5");
        lab.run(&format!("{line} --steps 2"));
        assert_agree(
            &lab.run_to(&format!("{line} --steps {steps}"), "run.h5"),
            &whole,
            &["position", "mean", "loss"],
            0.0,
        );
        for shard in 0..2 {
            lab.run_to(&format!("{line} --steps {steps} --shard {shard}/2 --force"), &format!("part{shard}.h5"));
        }
        lab.scratch.succeed("merge part0.h5 part1.h5 --force -o merged.h5");
        assert_agree(&lab.scratch.open("merged.h5"), &whole, &["position"], 0.0);
    }
}

on_both!(
    no_word_is_drawn_twice_in_the_largest_dimension,
    long_sums_are_accurate_in_f32,
    resuming_and_sharding_keep_the_bits
);

#[test]
fn threads_and_instruction_sets_change_no_bit() {
    let lab = Lab::cpu();
    for run in [format!("{NET} --batch 45"), "regression --scheme mala --step-size 0.001".into(), "lattice".into()] {
        let line = format!("sample {run} --particles 3 --steps 10 --force");
        let usual = lab.run_to(&line, "usual.h5");
        for (variable, value) in [("LANGEVIN_SIMD", "avx2"), ("LANGEVIN_SIMD", "scalar"), ("RAYON_NUM_THREADS", "1")] {
            common::Ran::of(lab.scratch.command(&lab.line(&line, "other.h5")).env(variable, value)).exits(0);
            assert_agree(&lab.scratch.open("other.h5"), &usual, &["position"], 0.0);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_takes_the_cpus_paths() {
    let [cuda, cpu] = [Lab::cuda(common::gpu()), Lab::cpu()].map(with_signs);
    let uneven = source("dimension = 65\ndrift = '-x^3'\ndiffusion = 'sqrt(1 + x^2)'");
    for run in [
        format!("sample {} --scheme mala --step-size 0.3 --escape 'sum(x^2) > 40'", source(WELL)),
        format!("sample {} --scheme badodab --noise student-t --burn-in 1", source(WELL)),
        format!("sample {uneven} --scheme tamed --draws 3"),
        format!(
            "sample {} --method multiplicative --batch 40 --covariance 0.01 --momentum 0.5 --schedule cosine",
            source(SUM)
        ),
        "sample lattice".into(),
    ] {
        let line = format!("{run} --steps 5 --record-every 2 --particles 5 --precision f64");
        assert_agree(&cuda.run(&line), &cpu.run(&line), &["position", "mean"], 1e-11);
    }
}

#[test]
fn converge_measures_orders_and_contraction() {
    let lab = Lab::cpu();
    let growth = source("dimension = 80\ndrift = '2 * x'\ndiffusion = 'x'");
    let flags = "--coupling shared-path --x0 1 --time 0.5 --step-sizes 0.02,0.01,0.005 --particles 400";
    let slopes = values(&lab.run(&format!("converge {growth} --scheme milstein {flags}")), "slope");
    assert_near(slopes[0], 1.0, 0.15, "Milstein's strong order");
    let flags = "--coupling reflection --y0 0.3 --time 5 --step-sizes 0.05 --particles 500";
    assert_near(
        last(&lab.run(&format!("converge {} {flags}", source(WELL))), "contraction_rate"),
        1.0,
        0.3,
        "the rate",
    );
    let w1 =
        values(&lab.run(&format!("converge {} --step-sizes 0.8,0.4 --time 4 --particles 2000", source(WELL))), "w1");
    // Two normal laws are √(2/π) times the gap of their deviations apart.
    let exact = (2.0 / std::f64::consts::PI).sqrt() * ((1.0 / 1.2f64).sqrt() - (1.0 / 1.975f64).sqrt());
    assert_near(w1[0], exact, 0.02, "the sliced W1");
}

#[test]
fn a_large_model_is_shown_by_variable() {
    let lab = Lab::cpu();
    let file = lab.run(&format!("sample {NET} --batch 8 --steps 300 --particles 16"));
    assert_eq!(file.text("precision").unwrap(), "f32");
    assert!(!file.has("histogram"));
    let summary = lab.summary();
    assert!(summary["loss"].as_f64().unwrap() < summary["loss_at_start"].as_f64().unwrap() / 5.0);
    let b = &summary["variables"][1];
    assert_eq!((b["name"].as_str(), b["shape"].as_str()), (Some("b"), Some("[32]")));
    let elements: Vec<f64> = values(&file, "position").chunks(544).flat_map(|x| x[512..].to_vec()).collect();
    let rms = (elements.iter().map(|x| x * x).sum::<f64>() / elements.len() as f64).sqrt();
    assert_near(b["rms"].as_f64().unwrap(), rms, 1e-4, "rms");
    lab.scratch.succeed("plot run.h5 -o run.svg");
    let figure = std::fs::read_to_string(lab.scratch.path("run.svg")).unwrap();
    assert!(figure.find("Loss").unwrap() < figure.find("Variables").unwrap());
    assert_eq!(
        lab.run("sample lattice --steps 1 --particles 4 --bins 8").shape("histogram/count").unwrap(),
        [2, 4096, 8]
    );
}

#[test]
fn an_index_from_the_table_may_pass_through_a_list() {
    let lab = Lab::cpu();
    lab.scratch.write("groups.csv", "g\n0\n2\n2\n1\n");
    let model = source("loss = '-a[L[g]]'\ndata = 'groups.csv'\nvariables.a = [70]\nparameters.L = [5, 0, 69]");
    let moved =
        values(&lab.run(&format!("sample {model} --batch all --steps 1 --step-size 1 --particles 1")), "position");
    assert_eq!([moved[0], moved[5], moved[69], moved.iter().sum()], [0.25, 0.25, 0.5, 1.0]);
    lab.scratch.refuses(&format!("sample {model} --set L=5,0,70"), "an index of 70");
}

#[test]
fn a_huge_model_is_pooled_without_autocorrelations() {
    let model = source(&WELL.replace("100", "70000"));
    let file = Lab::cpu().run(&format!("sample {model} --step-size 1 --steps 41 --burn-in 1 --particles 2"));
    assert_mean(values(&file, "pooled/variance"), 1.0 - 1.0 / 80.0, "the variance of 80 independent draws");
    assert!(last(&file, "pooled/r_hat") > 0.9 && file.text("warnings").unwrap().contains("too many coordinates"));
}

#[test]
fn one_coordinate_that_f32_cannot_move_is_noticed_among_many() {
    let model = source("diffusion = 1\npotential = 'sum(u^2) + (far - 1e7)^2'\n[variables]\nu = [500]\nfar = []");
    let file = Lab::cpu().run(&format!("sample {model} --steps 2000 --particles 4"));
    assert_eq!(file.text("precision").unwrap(), "f64");
}

#[test]
fn wrong_shapes_and_models_too_large_are_refused() {
    let lab = Lab::cpu();
    for (keys, words) in [
        ("potential = 'sum(A @ A)'\nvariables.A = [300, 200]", "cannot multiply the shapes (300, 200) and (300, 200)"),
        ("potential = 'sum(A + A.T)'\nvariables.A = [300, 200]", "the shapes (300, 200) and (200, 300) do not"),
        ("potential = 'sum(x)'\ndimension = 1048577", "from 1 to 1048576"),
        ("potential = 'sum(i, sum(j, cos(x[i] - x[j])))'\ndimension = 100000", "numbers at once"),
        ("potential = 'sum((a[:, None] * a)[k])'\nvariables.a = [2900]\nparameters.k = [1, 2]", "choose among at most"),
        ("drift = 'sum(j, sum(k, x[j] * x[k] * x[i]))'\ndimension = 100", "at most two indices"),
    ] {
        lab.scratch.refuses(&format!("sample {}", source(&format!("diffusion = 1\n{keys}"))), words);
    }
    let coupled = source("dimension = 100\ndrift = 0\ndiffusion = 'roll(x, 1)'");
    lab.scratch.refuses(&format!("sample {coupled} --scheme milstein"), "depends on x[i] alone");
    lab.scratch.refuses(&format!("sample {coupled} --scheme baoab"), "does not depend on x");
}
