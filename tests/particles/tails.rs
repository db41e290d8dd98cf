//! Stable noise, quantiles and the tail index.

use crate::common::assert_near;
use crate::{Lab, assert_agree, assert_mean, source, values};
use langevin::internal::particles::engine::checks::{check_law, draws};
use langevin::internal::particles::{quantile, tail};
use langevin::internal::plot::Scale;
use langevin::{Law, Precision, SampleResult};
use statrs::distribution::{ContinuousCDF, Normal};

const LINEAR: &str = "sample ornstein-uhlenbeck --step-size 0.1";

fn result(lab: &Lab) -> SampleResult {
    SampleResult::open(lab.scratch.path("run.h5")).unwrap()
}

/// Checks a quantile of the latest run against its own error, and returns that.
#[track_caller]
fn assert_quantile(lab: &Lab, probability: f64, exact: f64) -> f64 {
    let found = result(lab).quantiles.unwrap();
    let at = (0, found.probability.iter().position(|&stored| stored == probability).unwrap());
    assert_near(found.quantile[at], exact, 4.0 * found.quantile_error[at], &format!("quantile {probability}"));
    found.quantile_error[at]
}

fn stable_noise_gives_the_chain_its_exact_quantiles(lab: &Lab) {
    lab.run(&format!("{LINEAR} --noise stable:1.5 --steps 60 --particles {}", lab.size(400_000, 2000)));
    assert!(assert_quantile(lab, 0.75, 0.47388) < lab.size(0.002, 0.04));
    assert!(assert_quantile(lab, 0.99, 3.7837) < lab.size(0.06, 1.5));
    assert_quantile(lab, 0.01, -3.7837);
    let summary = lab.summary();
    assert!(summary["mean"].is_number() && summary["variance"].is_null() && summary["third_cumulant"].is_null());
    assert!(summary["notes"].to_string().contains("do not exist"), "{summary}");
    assert!(summary.get("w1").is_none());
}

fn extreme_words_give_finite_jumps(lab: &Lab) {
    let edges = [0..256, (1 << 32) - 256..1 << 32];
    for index in [0.3, 1.5, 0.01, 0.9, 1.0, 1.999].into_iter().take(lab.size(6, 2)) {
        for precision in [Precision::F32, Precision::F64].into_iter().take(lab.size(2, 1)) {
            let check = check_law(&lab.device, precision, Law::Stable(index), &edges).unwrap();
            assert_eq!(check.not_finite, 0, "{index}");
            assert!((100.0..1.001e24).contains(&check.largest), "{index}: {}", check.largest);
        }
    }
}

on_both!(stable_noise_gives_the_chain_its_exact_quantiles, extreme_words_give_finite_jumps);

/// Without drift, the law at time 2 does not depend on the step or on the draws.
#[test]
fn stable_steps_add_up_to_the_characteristic_function() {
    let lab = Lab::cpu();
    let flight = source("drift = 0\ndiffusion = 3");
    for (index, draws) in [(0.2, 1), (0.5, 3), (1.0, 1), (1.3, 2), (1.9, 1), (2.0, 2)] {
        let file =
            lab.run(&format!("sample {flight} --noise stable:{index} --draws {draws} --step-size 0.25 --time 2"));
        assert_eq!(file.text("precision").unwrap(), "f32", "{index}");
        assert!(index == 2.0 || !file.text("warnings").unwrap().contains("mixed"), "{index}");
        let x = values(&file, "position");
        for frequency in [0.02, 0.2, 0.6] {
            let exact = (-(3.0f64 * frequency).powf(index)).exp();
            assert_mean(x.iter().map(|x| (frequency * x).cos()), exact, &format!("{index} at {frequency}"));
            assert_mean(x.iter().map(|x| (frequency * x).sin()), 0.0, &format!("the symmetry of {index}"));
        }
        assert_eq!(lab.summary()["mean"].is_null(), index <= 1.0, "{index}");
    }
    lab.run(&format!("sample {flight} --noise stable:0.05 --steps 100 --particles 2000"));
    assert!(lab.summary()["notes"].to_string().contains("jumps are cut"));
}

#[test]
fn f32_is_still_left_where_it_fails_the_bulk() {
    let model = source("drift = '1e6 - x'\ndiffusion = 1");
    let file = Lab::cpu().run(&format!("sample {model} --x0 1e6 --noise stable:1.5 --steps 50 --particles 100"));
    assert_eq!(file.text("precision").unwrap(), "f64");
}

#[test]
fn stable_noise_is_refused_where_it_has_no_meaning() {
    let lab = Lab::cpu();
    let curved = source("drift = '-x'\nnoise = 'tanh(theta)'");
    for (line, reason) in [
        ("sample --noise stable:0", "above 0 and at most 2"),
        ("sample --noise stable:2.1", "above 0 and at most 2"),
        ("sample --noise stable:0.001", "beyond the range"),
        (&format!("sample {curved} --noise stable:1.5"), "linear in theta"),
        ("converge --noise gaussian,stable:1.5", "no variance"),
        ("converge --noise stable:1 --coupling shared-path", "no variance"),
        ("bounds --noise stable:1.5", "no variance"),
    ] {
        lab.scratch.refuses(line, reason);
    }
}

#[test]
fn only_the_coordinates_that_the_noise_drives_lose_their_moments() {
    let lab = Lab::cpu();
    let model = source("dimension = 2\ndrift = '-x[i]'\ndiffusion = [1, 0]");
    lab.run(&format!("sample {model} --x0 0,1 --noise stable:1.2 --steps 10 --particles 100"));
    let variance = &lab.summary()["variance"];
    assert!(variance[0].is_null() && variance[1] == 0.0, "{variance}");
}

#[test]
fn light_tails_have_no_index_and_their_quantiles_cover_every_particle() {
    let lab = Lab::cpu();
    let file = lab.run(&format!("{LINEAR} --steps 80 --keep 100"));
    let law = Normal::new(0.0, (1.0f64 / 1.9).sqrt()).unwrap();
    for probability in [0.001, 0.25, 0.5, 0.975] {
        assert_quantile(&lab, probability, law.inverse_cdf(probability));
    }
    assert!(values(&file, "quantile_count").iter().all(|&count| count == 1e5));
    assert!(!file.has("tail_index"));
    lab.run(&format!("{LINEAR} --steps 80"));
    assert_eq!(lab.summary()["tail_index"], "none found");

    // Ten particles in a far well, and an exponential law, reach far without being power laws.
    let normal = draws(Law::Gaussian, 200_000).unwrap();
    let wells = normal.iter().enumerate().map(|(place, x)| x + if place < 10 { 100.0 } else { 0.0 });
    assert!(tail::find(wells.collect()).is_none());
    assert!(tail::find(normal.chunks(2).map(|pair| pair[0].hypot(pair[1]).powi(2)).collect()).is_none());
}

#[test]
fn errors_of_quantiles_cover_under_cauchys_law() {
    let probabilities = [0.01, 0.5, 0.75];
    let mut all = draws(Law::Stable(1.0), 2_000_000).unwrap();
    let found: Vec<_> = all.chunks_mut(5000).map(|values| quantile::of_values(values, &probabilities)).collect();
    for (place, probability) in probabilities.into_iter().enumerate() {
        let exact = (std::f64::consts::PI * (probability - 0.5)).tan() / 2.0;
        let covers =
            |one: &Vec<quantile::RankEstimate>| f64::from((one[place].value - exact).abs() < 1.96 * one[place].error);
        assert_mean(found.iter().map(covers), 0.95, &format!("coverage at {probability}"));
    }
}

/// Cuts a pool into 40 ensembles, of which nearly all must find the index, and with no needlessly wide errors.
#[track_caller]
fn assert_index_covers(pool: &[f64], exact: f64) {
    let found: Vec<_> = pool.chunks(pool.len() / 40).filter_map(|values| tail::find(values.into())).collect();
    let covering = found.iter().filter(|tail| (tail.index - exact).abs() < 1.96 * tail.error).count();
    let error = found.iter().map(|tail| tail.error).sum::<f64>() / found.len() as f64;
    assert!(covering >= 33 && error < 0.25 * exact, "{exact}: {covering} of {} cover, ± {error}", found.len());
}

#[test]
fn errors_of_the_index_cover_for_the_noise_laws() {
    for law in [Law::Stable(0.7), Law::Stable(1.5), Law::Stable(1.8), Law::StudentT(3.0)] {
        assert_index_covers(&draws(law, 2_000_000).unwrap(), law.tail_index().unwrap());
    }
}

#[test]
fn sgd_has_kestens_tails() {
    let lab = Lab::cpu();
    let rows = 20_000;
    let labels = draws(Law::Gaussian, rows).unwrap();
    let row = |(row, y)| format!("{},{y}\n", Normal::standard().inverse_cdf((row as f64 + 0.5) / rows as f64));
    lab.scratch.write("rows.csv", format!("a,y\n{}", labels.iter().enumerate().map(row).collect::<String>()));
    let model = source("loss = '(a*x - y)^2 / 2'");
    for (step, exact) in [("0.5", 2.904), ("2/3", 2.0), ("1", 1.0908)] {
        let file = lab.run(&format!("sample {model} --data rows.csv --step-size {step} --steps 50 --particles 1e6"));
        assert_index_covers(&values(&file, "position"), exact);
        assert_near(values(&file, "tail_index")[0], exact, 3.0 * values(&file, "tail_index_error")[0], step);
        let summary = lab.summary();
        assert_eq!(summary["precision"], "f32");
        assert_eq!(summary["variance"].is_null(), exact <= 2.0, "{summary}");
        assert!(summary["third_cumulant"].is_null() && summary["notes"].to_string().contains("may not exist"));
    }
}

#[test]
fn merged_shards_have_the_same_quantiles_and_tails() {
    let lab = Lab::cpu();
    let line = format!("{LINEAR} --noise stable:1.2 --steps 20 --particles 3e4 --keep 2e4");
    let whole = lab.run(&line);
    for shard in 0..2 {
        lab.run_to(&format!("{line} --shard {shard}/2"), &format!("{shard}.h5"));
    }
    lab.scratch.succeed("merge 0.h5 1.h5 -o merged.h5");
    let names = ["quantile", "quantile_error", "quantile_count", "tail_index", "tail_index_error", "moment_bound"];
    assert_agree(&lab.scratch.open("merged.h5"), &whole, &names, 0.0);
    assert_eq!(lab.summary()["quantiles_from_particles"], 20_000);
}

#[test]
fn the_figure_shows_the_bulk_and_the_tail_and_no_missing_moment() {
    let lab = Lab::cpu();
    lab.run(&format!("{LINEAR} --noise stable:1 --steps 80"));
    let panels = langevin::internal::report::figure(&lab.scratch.path("run.h5"), None).unwrap().panels;
    let [density, survival] = &panels[..] else { panic!("{panels:?}") };
    // The law is Cauchy's, with scale 1/2.
    let peak = density.series[0].points.iter().map(|point| point.1).fold(0.0, f64::max);
    assert_near(peak, std::f64::consts::FRAC_2_PI, 0.04, "the peak of the density");
    assert_eq!((survival.x_scale, survival.y_scale), (Scale::Log, Scale::Log));
    for &(distance, share) in survival.series[0].points.iter().filter(|point| point.1 > 0.01) {
        assert_near(share, std::f64::consts::FRAC_2_PI * (0.5 / distance).atan(), 0.12 * share, "the share beyond");
    }
}
