//! The time `t`: conditions on it, where it starts, and the three ways to give a length.

use crate::common::assert_near;
use crate::{Lab, assert_agree, assert_mean, last, source, values};

fn a_pulse_ends_on_its_step(lab: &Lab) {
    let pulse = source("drift = 'if(t < 0.1, 100, 0)'\ndiffusion = 0.1");
    let file = lab.run(&format!("sample {pulse} --time 1 --particles 500"));
    assert_eq!(file.text("precision").unwrap(), "f32");
    assert_mean(values(&file, "position"), 10.0, "mean");
}

fn an_escape_in_time_falls_on_its_step(lab: &Lab) {
    for (flags, time) in
        [("--escape 't >= 0.1'", 0.1), ("--escape 'not (t < 0.9)' --step-size 0.3 --precision f64", 0.9)]
    {
        let file = lab.run(&format!("sample {flags} --steps 20 --particles 2"));
        assert_near(last(&file, "passage_time"), time, 1e-12, flags);
    }
}

on_both!(a_pulse_ends_on_its_step, an_escape_in_time_falls_on_its_step);

/// Each condition is recorded at every step, and compared with the same in whole hundredths.
#[test]
fn conditions_hold_as_in_exact_arithmetic() {
    type Exact = fn(i64) -> bool;
    let linear: &[(&str, Exact)] = &[
        ("t < 0.9", |t| t < 90),
        ("t <= 2.1", |t| t <= 210),
        ("t == 4.2", |t| t == 420),
        ("t != 0.905", |_| true),
        ("0.63 < t <= 1.055", |t| 63 < t && t <= 105),
        ("3*t - 0.3 >= 6", |t| t >= 210),
        ("1 - t/7 > 0.7 or t > 4.205", |t| !(210..=420).contains(&t)),
    ];
    let curved: &[(&str, Exact)] = &[
        ("abs(t - 3.15) < 1.05", |t| (t - 315).abs() < 105),
        ("t^2 >= 4.41", |t| t >= 210),
        ("sin(2*pi*t/2.1) > 0", |t| 0 < t % 210 && t % 210 < 105),
        ("mod(t, 2.1) < 0.7", |t| t % 210 < 70),
        ("mod(floor(t / 0.7), 2) == 1", |t| t / 70 % 2 == 1),
        ("mod(ceil(t), 3) == 0", |t| (t + 99) / 100 % 3 == 0),
    ];
    let lab = Lab::cpu();
    for (conditions, precision) in [(linear, "--precision f32"), (linear, "--precision f64"), (curved, "")] {
        let averages: String = conditions.iter().map(|condition| format!(" --average '({})'", condition.0)).collect();
        for hundredths in [1, 3, 7, 10, 30] {
            let step = hundredths as f64 / 100.0;
            let file = lab.run(&format!(
                "sample --particles 1 --bins 2 --step-size {step} --steps 500 --record-every 1 {precision}{averages}"
            ));
            for (row, found) in (0..).zip(values(&file, "average").chunks(conditions.len())) {
                for ((text, holds), found) in conditions.iter().zip(found) {
                    assert_eq!(
                        *found,
                        f64::from(holds(row * hundredths)),
                        "{text} after {row} steps of {step} {precision}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_fine_chain_meets_a_condition_between_two_steps() {
    let pulse = source("drift = 'if(t < 0.13, 100, 0)'\ndiffusion = 0");
    let line =
        format!("converge {pulse} --coupling shared-path --step-sizes 0.1 --fine-step 0.01 --time 1 --particles 1");
    let file = Lab::cpu().run(&line);
    assert_eq!((last(&file, "mean").round(), last(&file, "second_mean").round()), (20.0, 13.0));
}

/// With this drift the mean is t − 1 once the start is forgotten.
fn time_goes_on_from_an_earlier_result(lab: &Lab) {
    let ramp = format!("sample {} --step-size 0.1 --steps 100", source("drift = 't - x'\ndiffusion = 1"));
    lab.run_to(&format!("{ramp} --particles 1000"), "first.h5");
    let second = lab.run_to("sample --init first.h5 --step-size 0.1 --steps 100", "second.h5");
    assert_mean(values(&second, "position"), 19.0, "mean");
    assert_mean(values(&lab.run(&format!("{ramp} --init second.h5")), "position"), 29.0, "mean of a third run");
    assert_eq!(lab.summary()["start_time"], 20.0);
    assert_mean(values(&lab.run(&format!("{ramp} --init first.h5 --start-time 0")), "position"), 9.0, "anew");
}

on_both!(time_goes_on_from_an_earlier_result);

#[test]
fn time_starts_at_zero_after_a_model_without_it() {
    let lab = Lab::cpu();
    let pulse = source("drift = 'if(t < 0.1, 100, 0)'\ndiffusion = 0");
    let settled = last(&lab.run_to("sample ornstein-uhlenbeck --particles 1", "first.h5"), "mean");
    assert_near(last(&lab.run(&format!("sample {pulse} --init first.h5")), "mean"), settled + 10.0, 1e-4, "mean");
    let late = lab.run(&format!("sample {pulse} --particles 1 --start-time 0.07 --escape 't >= 0.3'"));
    assert_near(last(&late, "mean"), 3.0, 1e-4, "the rest of the pulse");
    assert_near(last(&late, "passage_time"), 0.23, 1e-12, "passage time");
}

#[test]
fn a_time_and_a_number_of_steps_give_the_step_size() {
    let lab = Lab::cpu();
    let file = lab.run("sample --time 1 --steps 252 --particles 10");
    assert_eq!((last(&file, "step"), last(&file, "time")), (252.0, 1.0));
    let same = lab.run_to(&format!("sample --time 1 --step-size {} --particles 10", 1.0 / 252.0), "same.h5");
    assert_agree(&file, &same, &["position"], 0.0);
    lab.scratch.refuses(&lab.line("sample --time 1 --steps 0", "none.h5"), "above 0");
}
