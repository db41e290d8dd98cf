//! What summaries and figures tell of runs that went otherwise than meant.

use crate::common::assert_near;
use crate::{Lab, assert_agree, load, source};
use langevin::internal::plot::{Figure, Mark};

fn figure(lab: &Lab) -> Figure {
    langevin::internal::report::figure(&lab.scratch.path("run.h5"), None).unwrap()
}

#[test]
fn particles_in_one_place_are_a_bar_of_area_one() {
    let lab = Lab::cpu();
    for flags in ["--particles 1", "--steps 0"] {
        lab.run(&format!("sample {flags}"));
        let bars = figure(&lab).panels.into_iter().flat_map(|panel| panel.series).find(|one| one.mark == Mark::Bars);
        let points = bars.unwrap().points;
        let width = points[1].0 - points[0].0;
        assert!(width > 0.1, "{flags}");
        assert_near(points.iter().map(|point| point.1 * width).sum(), 1.0, 1e-9, flags);
    }
}

#[test]
fn figures_show_what_diverged() {
    let lab = Lab::cpu();
    let diverge = |line: &str| {
        lab.scratch.run(&lab.line(&format!("{line} --particles 100 --force"), "run.h5")).exits(3);
        figure(&lab)
    };
    let sample = diverge("sample ornstein-uhlenbeck --step-size 4");
    assert!(sample.title.contains("100 lost and 0 drawn"), "{}", sample.title);
    assert_eq!(sample.panels[0].series[0].points.last().unwrap().1, 100.0);
    assert!(lab.summary()["notes"].to_string().contains("none is left"));
    let grid = diverge("converge ornstein-uhlenbeck --step-sizes 4,0.5 --time 400");
    let marked = grid.panels[0].series.iter().find(|series| series.label.starts_with("diverged")).unwrap();
    assert_eq!(marked.points.iter().map(|point| point.0).collect::<Vec<_>>(), [4.0]);
}

#[test]
fn surprises_are_noted() {
    let lab = Lab::cpu();
    let noise = |formula| format!("sample {}", source(&format!("drift = '-x'\nnoise = '{formula}'")));
    for (line, note, is_noted) in [
        (noise("theta^2"), "has a mean near", true),
        (noise("theta + 1"), "has a mean near", true),
        (noise("theta^2 - 1"), "has a mean near", false),
        (format!("sample {}", source("potential = 'cos(x)'\ndiffusion = 1")), "p* was not found", true),
        ("sample".into(), "p* was not found", false),
        ("sample --average 'log(x)'".into(), "has no average", true),
        ("sample --escape 'x >= 0'".into(), "holds at the start", true),
        ("sample --escape 'x >= 1'".into(), "holds at the start", false),
        ("converge --coupling reflection --y0 0".into(), "start at one point", true),
    ] {
        lab.run(&format!("{line} --particles 100"));
        assert_eq!(lab.summary()["notes"].to_string().contains(note), is_noted, "{line}");
    }
}

#[test]
fn an_earlier_result_lends_its_model_and_parameters() {
    let lab = Lab::cpu();
    let own = source("drift = '-k*x'\ndiffusion = 1\n[parameters]\nk = 1") + " --set k=3";
    for model in [&own, "mixture --set s=1,0.3", "least-squares"] {
        lab.run_to(&format!("sample {model} --particles 100 --steps 5 --force"), "first.h5");
        let named = lab.run_to(&format!("sample {model} --init first.h5 --steps 5 --force"), "named.h5");
        assert_agree(&lab.run("sample --init first.h5 --steps 5"), &named, &["position"], 0.0);
    }
}

#[test]
fn an_index_outside_a_sum_is_explained() {
    let error = load("dimension = 2\npotential = 'x[i]^2'\ndiffusion = 1").unwrap_err();
    assert!(error.to_string().contains("`sum(i, x[i]^2)`"), "{error}");
}
