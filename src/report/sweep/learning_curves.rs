//! The learning curves of a sweep's networks, laid over each other.

use super::rows::{JsonRow, labels, take_common};
use super::trained::TrainedRun;
use crate::net::train::{Scores, TrainResult};
use crate::plot::{COLOURS, ColourBar, Mark, Panel, Scale, Series};
use ndarray::Array1;

/// The panels of one net.
pub(super) const PANELS: usize = 3;

/// What one run has measured so far.
pub(super) struct LearningCurves {
    net: String,
    settings: JsonRow,
    scores: Scores,
    /// Those of the limit SDE, like the next.
    times: Array1<f64>,
    covariance: f64,
    has_momentum: bool,
}

impl LearningCurves {
    /// `None` until the run has been scored after a step.
    pub fn of(result: &TrainResult, run: &TrainedRun, settings: &JsonRow) -> Option<Self> {
        let Scores { epoch, test_loss, .. } = &result.scores;
        epoch.iter().zip(test_loss).any(|(&epoch, loss)| epoch > 0.0 && loss.is_finite()).then(|| Self {
            net: result.network.net.clone(),
            settings: settings.clone(),
            scores: result.scores.clone(),
            times: result.epoch_times() * run.speed,
            covariance: run.covariance * run.speed,
            has_momentum: run.speed > 1.0,
        })
    }
}

/// A row for each net.
pub(super) fn panels(mut runs: Vec<LearningCurves>) -> Vec<Panel> {
    runs.sort_by(|first, second| first.net.cmp(&second.net));
    runs.chunk_by(|first, second| first.net == second.net).flat_map(of_net).collect()
}

fn of_net(runs: &[LearningCurves]) -> [Panel; PANELS] {
    let mut settings: Vec<JsonRow> = runs.iter().map(|run| run.settings.clone()).collect();
    take_common(&mut settings);
    // Short enough for a legend.
    let shortened = |label: &String| label.replace("method = ", "").replace("step_size", "step").replace(" = ", " ");
    let labels: Vec<String> = labels(&settings).iter().map(shortened).collect();
    let values: Vec<f64> = runs.iter().map(|run| run.covariance).collect();
    let is_shaded = runs.len() > COLOURS
        && values.iter().all(|&value| value > 0.0)
        && values.iter().any(|&value| value != values[0]);
    let colour_bar = is_shaded.then(|| ColourBar { label: "κ".into(), scale: Scale::Log, values });

    let time = if runs.iter().any(|run| run.has_momentum) { "time / (1 − momentum)" } else { "time" };
    let panel = |title: &str, [x, y]: [&str; 2], curve: fn(&LearningCurves) -> [Array1<f64>; 2]| {
        let series = |(colour, run): (usize, &LearningCurves)| {
            let [x, y] = curve(run);
            let mark = if y.iter().filter(|value| value.is_finite()).count() > 1 { Mark::Line } else { Mark::Dots };
            Series::new(mark, x.into_iter().zip(y)).colour(colour).label(if is_shaded { "" } else { &labels[colour] })
        };
        let series = runs.iter().enumerate().map(series).collect();
        Panel { series, colour_bar: colour_bar.clone(), ..Panel::new(format!("{title}: {}", runs[0].net), x, y) }
    };
    let accuracy = "test accuracy (%)";
    [
        panel("Learning curves", ["epoch", accuracy], |run| {
            [run.scores.epoch.clone(), &run.scores.test_accuracy * 100.0]
        }),
        panel("Against time", [time, accuracy], |run| [run.times.clone(), &run.scores.test_accuracy * 100.0])
            .scales(Scale::Log, Scale::Linear),
        panel("Training loss", [time, "cross-entropy"], |run| [run.times.clone(), run.scores.train_loss.clone()])
            .scales(Scale::Log, Scale::Log),
    ]
}
