//! Final test accuracy against log₂ κ, as in Figures 2, 3 and 4 of the paper.

use super::confounding;
use super::families::RunFamily;
use super::trained::TrainedRun;
use crate::plot::{Figure, Mark, Panel, Series};
use std::collections::{BTreeMap, BTreeSet};

/// One figure's panels stand in a row. All together, each family has a column. Only the paper's own studies have its
/// figures' numbers.
pub(super) fn figure(families: &[RunFamily], only: Option<u8>, is_papers: bool) -> Figure {
    let name = |number: u8| match is_papers {
        true => format!("Figure {number}"),
        false => ["SGD", "Eightfold noise", "A smaller batch's noise"][usize::from(number - 2)].into(),
    };
    let wanted = |number| only.is_none_or(|only| only == number);
    let runs = || families.iter().flat_map(|family| &family.runs).filter(|run| run.point().is_some());
    let mut rows: Vec<Vec<Panel>> = Vec::new();
    let mut add_row = |panel: &dyn Fn(&RunFamily) -> Panel| rows.push(families.iter().map(panel).collect());
    if wanted(2) && families.iter().flat_map(RunFamily::sgd_runs).any(|run| run.accuracy.is_some()) {
        add_row(&|family| by_batch(family, &name(2)));
    }
    let large_noise: BTreeSet<(u8, u64)> = runs().filter_map(|run| run.paper_figure().zip(run.batch)).collect();
    for (number, batch) in large_noise.into_iter().filter(|(number, _)| wanted(*number)) {
        add_row(&|family| by_step_size(family, &name(number), number, batch));
    }
    if only.is_none() && runs().any(|run| !run.is_sgd() && run.paper_figure().is_none()) {
        add_row(&by_method);
    }
    let (columns, mut panels): (_, Vec<Panel>) = match only.is_some() || families.len() == 1 {
        true => (
            if only.is_some() { 4 } else { 3 },
            (0..families.len()).flat_map(|family| rows.iter().map(move |row| row[family].clone())).collect(),
        ),
        false => (families.len(), rows.concat()),
    };
    if let Some(first) = panels.first_mut() {
        first.notes.extend(families.iter().filter_map(confounding::warning));
    }
    Figure { title: "Test accuracy against noise covariance".into(), columns, panels }
}

/// Empty axes with the line that the family's SGD runs give.
fn axes(title: String, family: &RunFamily) -> Panel {
    let momentum = if family.runs.iter().any(|run| run.speed > 1.0) { " / (1 − momentum)" } else { "" };
    let panel = Panel::new(title, format!("log₂ of the noise covariance κ{momentum}"), "final test accuracy (%)");
    let Some(line) = family.line() else { return panel };
    let places = || family.runs.iter().filter_map(TrainedRun::point).map(|point| point.0);
    let ends = [places().fold(f64::INFINITY, f64::min), places().fold(f64::NEG_INFINITY, f64::max)];
    panel.with(Series::new(Mark::Dashed, ends.map(|x| (x, line.at([x]).value))).grey().label("fit to SGD"))
}

fn points<'a>(mark: Mark, runs: impl Iterator<Item = &'a TrainedRun>) -> Series {
    Series::new(mark, runs.filter_map(TrainedRun::point))
}

/// Figure 2: SGD, a colour for each batch size.
fn by_batch(family: &RunFamily, name: &str) -> Panel {
    let batches: BTreeSet<u64> =
        family.sgd_runs().filter(|run| run.point().is_some()).filter_map(|run| run.batch).collect();
    let lost = family.sgd_runs().filter(|run| run.diverged || run.is_at_chance()).count();
    let lost = if lost > 0 { format!(" ({lost} diverged or at chance)") } else { String::new() };
    batches.into_iter().enumerate().fold(
        axes(format!("{name}: {}{lost}", family.label), family),
        |panel, (colour, batch)| {
            panel.with(
                points(Mark::Dots, family.sgd_runs().filter(|run| run.batch == Some(batch)))
                    .colour(colour)
                    .label(format!("batch {batch}")),
            )
        },
    )
}

/// Figures 3 and 4: in each step size's colour, a cross for SGD and a diamond for the same run with noise added.
fn by_step_size(family: &RunFamily, name: &str, number: u8, batch: u64) -> Panel {
    let mut panel = axes(format!("{name}: {}, batch {batch}", family.label), family);
    panel.series.push(points(Mark::Specks, family.sgd_runs()).grey().label("all SGD runs"));
    if family.sgd_runs().any(|run| run.batch == Some(batch)) {
        panel.series.push(Series::new(Mark::Crosses, []).grey().label("SGD, this batch"));
    }
    let mut by_step = BTreeMap::<u64, Vec<&TrainedRun>>::new();
    for run in family.runs.iter().filter(|run| run.paper_figure() == Some(number) && run.batch == Some(batch)) {
        // Positive floats sort as their bits do.
        by_step.entry(run.step_size.to_bits()).or_default().push(run);
    }
    for (colour, noisy) in by_step.into_values().enumerate() {
        let step = noisy[0].step_size;
        let plain = family.sgd_runs().filter(|run| run.batch == Some(batch) && run.step_size == step);
        panel.series.push(points(Mark::Crosses, plain).colour(colour));
        panel
            .series
            .push(points(Mark::Diamonds, noisy.into_iter()).colour(colour).label(format!("large noise, step {step}")));
    }
    panel
}

/// Every run, a colour for each method.
fn by_method(family: &RunFamily) -> Panel {
    let others = || family.runs.iter().filter(|run| !run.is_sgd());
    let methods: BTreeSet<&str> = others().map(|run| run.method.as_str()).collect();
    let panel = axes(format!("Methods: {}", family.label), family)
        .with(points(Mark::Specks, family.sgd_runs()).grey().label("sgd"));
    let marks = [Mark::Diamonds, Mark::Rings, Mark::Crosses, Mark::Dots].into_iter().cycle();
    methods.into_iter().zip(marks).enumerate().fold(panel, |panel, (colour, (method, mark))| {
        panel.with(points(mark, others().filter(|run| run.method == method)).colour(colour).label(method))
    })
}
