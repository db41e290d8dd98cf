//! Results against settings, colour bars and contours.

use crate::common::assert_near;
use crate::{Lab, source};
use langevin::internal::plot::{Mark, Panel, Scale};
use langevin::internal::report::{self, SweepAxes};

fn sweep(lab: &Lab, keys: &str) {
    lab.scratch.write("study.toml", format!("command = 'sample'\nmodel = 'ornstein-uhlenbeck'\n{keys}"));
    lab.scratch.succeed("sweep study.toml --device cpu -o runs");
}

fn against(lab: &Lab, x: &str, y: &str) -> Panel {
    let axes = SweepAxes { x: x.into(), y: y.into(), scales: [Scale::Linear; 2] };
    report::figure_against(&lab.scratch.path("runs"), &axes).unwrap().panels.remove(0)
}

fn svg(lab: &Lab, arguments: &str) -> String {
    lab.scratch.succeed(&format!("plot {arguments} -o figure.svg"));
    std::fs::read_to_string(lab.scratch.path("figure.svg")).unwrap()
}

#[test]
fn a_result_is_drawn_against_a_setting_with_the_others_as_series() {
    let lab = Lab::cpu();
    sweep(&lab, "time = 10\nparticles = 2e4\nstep_size = [1, 0.25, 0.5]\nset.sigma = [1, 2]\naverage = 'square=x^2'");
    let panel = against(&lab, "step-size", "average_square");
    let dots: Vec<_> = panel.series.iter().filter(|series| series.mark == Mark::Dots).collect();
    assert_eq!(dots.len(), 2);
    for series in dots {
        let sigma: f64 = if series.label.contains('2') { 2.0 } else { 1.0 };
        assert_eq!(series.points.iter().map(|point| point.0).collect::<Vec<_>>(), [0.25, 0.5, 1.0]);
        for (&(step, square), error) in series.points.iter().zip(&series.errors) {
            assert_near(square, sigma.powi(2) / (2.0 - step), 4.0 * error, &series.label);
            assert_near(error / square, 0.01, 0.001, "its error");
        }
    }
    assert_eq!(against(&lab, "set.sigma", "quantile_0.99").series.len(), 6);
    assert!(svg(&lab, "runs --x step_size --y variance --log xy").contains("variance against step_size"));
    lab.scratch.refuses("plot runs --x step_size --y varience", "did you mean `variance`");
    lab.scratch.refuses("plot runs --x rate --y variance", "set.sigma");
    lab.scratch.refuses("plot runs --x step_size --y tail_index", "no complete run has a value");
    lab.scratch.refuses("plot runs --x noise --y variance --log x", "has names");
}

#[test]
fn a_setting_that_some_runs_leave_out_tells_them_apart() {
    let lab = Lab::cpu();
    sweep(&lab, "steps = 20\nparticles = 100\nscheme = ['euler', 'tamed']\nwarmup = [0, 10]");
    let panel = against(&lab, "warmup", "variance");
    let dots = panel.series.iter().filter(|series| series.mark == Mark::Dots);
    let mut found: Vec<_> = dots.map(|series| (series.label.as_str(), series.points.len())).collect();
    found.sort_unstable();
    assert_eq!(found, [("scheme = euler", 2), ("scheme = tamed", 2)]);
}

#[test]
fn a_sweep_leaves_out_the_moments_that_do_not_exist() {
    let lab = Lab::cpu();
    sweep(&lab, "steps = 20\nparticles = 2e4\nnoise = ['gaussian', 'stable:1.5']");
    let shown: serde_json::Value = serde_json::from_str(&lab.scratch.succeed("show runs --json").stdout).unwrap();
    for run in shown["runs"].as_array().unwrap() {
        let is_light = run["noise"] == "gaussian";
        assert_eq!((run["variance"].is_number(), run["tail_index"].is_null()), (is_light, is_light), "{run}");
    }
    assert_eq!(against(&lab, "noise", "variance").x_names, ["gaussian"]);
    let panels = report::figure(&lab.scratch.path("runs"), None).unwrap().panels;
    assert_eq!(panels.iter().find(|panel| panel.title == "variance").unwrap().series.len(), 1);
}

#[test]
fn many_curves_have_a_colour_bar() {
    let lab = Lab::cpu();
    let common = "steps = 2\nparticles = 60\nnoise_scale = [1, 2, 3, 4, 5]\n";
    sweep(&lab, &format!("{common}seed = [0, 1]"));
    assert!(svg(&lab, "runs").contains("noise_scale; a curve for each seed"));
    sweep(&lab, &format!("{common}step_size = [0.1, 0.2]"));
    let keyed = svg(&lab, "runs");
    assert!(keyed.contains("number in the key") && keyed.contains("(20)"));
    lab.run("sample --particles 20 --steps 5 --paths 3");
    assert!(svg(&lab, "run.h5").contains("particle 2"));
    lab.run("sample --particles 20 --steps 5 --paths 20");
    assert!(svg(&lab, "run.h5").contains("\nparticle\n"));
}

#[test]
fn a_joint_density_has_mass_one_and_the_contours_of_the_potential() {
    let lab = Lab::cpu();
    lab.scratch.write("rows.csv", "a\n1.5\n4.5\n");
    for force in ["potential = 'x[0]^2 + 3*x[1]^2'", "loss = 'x[0]^2 + a*x[1]^2'\ndata = 'rows.csv'"] {
        lab.scratch.write("model.toml", format!("dimension = 2\ndiffusion = 1\n{force}"));
        lab.run("sample model.toml --steps 100 --particles 1e4");
        let panels = report::figure(&lab.scratch.path("run.h5"), None).unwrap().panels;
        let panel = panels.into_iter().find(|panel| panel.heatmap.is_some()).unwrap();
        let map = panel.heatmap.unwrap();
        let area = (map.x.end - map.x.start) * (map.y.end - map.y.start);
        assert_near(area * map.values.iter().sum::<f64>() / map.values.len() as f64, 1.0, 0.002, "the mass");
        let contours = &panel.series[0];
        let step: f64 = contours.label.rsplit(' ').next().unwrap().parse().unwrap();
        assert!(contours.points.len() > 100);
        for (x, y) in &contours.points {
            let level = (x * x + 3.0 * y * y) / step;
            assert_near(level, level.round(), 0.03, force);
        }
    }
    lab.run(&format!("sample {} --steps 5 --particles 100", source("dimension = 2\ndrift = '-x[i]'\ndiffusion = 1")));
    assert!(report::figure(&lab.scratch.path("run.h5"), None).unwrap().panels[0].series.is_empty());
}

#[test]
fn methods_that_reach_one_covariance_by_different_settings_are_a_series_each() {
    let lab = Lab::cpu();
    let runs = "[[runs]]\nbatch = [1, 2]\n[[runs]]\nmethod = ['large-noise', 'multiplicative']\nbatch = 8\ncovariance = [0.01, 0.005]";
    lab.scratch.write(
        "study.toml",
        format!("command = 'sample'\nmodel = 'quadratic-sum'\nparticles = 100\nsteps = 10\n{runs}"),
    );
    lab.scratch.succeed("sweep study.toml --device cpu -o runs");
    let panel = against(&lab, "covariance", "variance");
    let dots = panel.series.iter().filter(|series| series.mark == Mark::Dots);
    assert_eq!(dots.map(|series| series.points.len()).collect::<Vec<_>>(), [2; 3]);
}
