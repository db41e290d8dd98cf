//! Any result of a sweep against any of its settings.

use super::colours::shade_by_setting;
use super::folder::{MOST_ALIKE_IN_FIGURE, entry_row};
use super::outcomes::{self, NamedResult, plain};
use super::rows::{JsonRow, labels, number, take_common, words};
use super::warnings;
use crate::error::{Result, refuse, require, suggestion};
use crate::plot::{Figure, Mark, Panel, Scale, Series};
use crate::store::Status;
use crate::study::{self, LeftOut, RunState};
use serde_json::Value;
use std::path::Path;

/// What to draw of a sweep.
#[derive(Debug, Clone)]
pub struct SweepAxes {
    /// A setting, or else a result.
    pub x: String,
    /// A result.
    pub y: String,
    pub scales: [Scale; 2],
}

/// A complete run.
struct CompleteRun {
    settings: JsonRow,
    results: Vec<NamedResult>,
}

/// A run's place in the figure, and the settings that choose its series.
struct Dot {
    x: Value,
    y: f64,
    error: f64,
    others: JsonRow,
}

impl CompleteRun {
    fn result(&self, name: &str) -> Option<&NamedResult> {
        self.results.iter().find(|result| result.name == name)
    }

    fn dot(&self, x: &str, y: &str) -> Dot {
        let mut others = self.settings.clone();
        let setting = others.keys().find(|key| plain(key) == x).cloned().and_then(|key| others.shift_remove(&key));
        let x = setting.filter(|value| !value.is_null()).or_else(|| self.result(x).map(|result| result.value.into()));
        let (y, error) = self.result(y).map_or((f64::NAN, f64::NAN), |result| (result.value, result.error));
        Dot { x: x.unwrap_or_default(), y, error, others }
    }
}

pub fn figure(folder: &Path, axes: &SweepAxes) -> Result<Figure> {
    let mut settings = Vec::new();
    let mut results = Vec::new();
    let mut warned = Vec::new();
    let mut total = 0;
    for entry in study::entries(folder)?.filter(|entry| !matches!(entry.left_out, Some(LeftOut::Repeats(_)))) {
        total += 1;
        if let (Some(file), RunState::Stored(Status::Complete)) = (&entry.result, &entry.state) {
            settings.push(entry_row(&entry)?);
            results.push(outcomes::of(file)?);
            warned.push(warnings::of(&entry));
        }
    }
    require!(!settings.is_empty(), "{} has no complete run to draw; see `langevin show`", folder.display());
    let common = take_common(&mut settings);
    let warnings = warnings::lines(&warned, &labels(&settings), MOST_ALIKE_IN_FIGURE);
    settings.iter_mut().for_each(|own| own.extend(common.clone()));
    let runs: Vec<CompleteRun> =
        settings.into_iter().zip(results).map(|(settings, results)| CompleteRun { settings, results }).collect();

    let [x, y] = [&axes.x, &axes.y].map(|name| plain(name));
    check_names(&runs, &x, &y)?;
    let mut panel = panel(runs.iter().map(|run| run.dot(&x, &y)).collect(), axes)?;
    panel.notes.extend(warnings);
    Ok(Figure { title: format!("Complete runs: {} of {total}", runs.len()), columns: 1, panels: vec![panel] })
}

fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    distinct
}

fn check_names(runs: &[CompleteRun], x: &str, y: &str) -> Result<()> {
    let has = |name: &str| runs.iter().any(|run| run.result(name).is_some());
    let settings: Vec<String> = runs[0].settings.keys().map(|key| plain(key)).collect();
    if !settings.iter().any(|key| key == x) && !has(x) {
        let hint = suggestion(x, settings.iter().map(String::as_str));
        refuse!("--x {x} is no setting of these runs, which have {}{hint}", settings.join(", "));
    }
    if !has(y) {
        let names = runs.iter().flat_map(|run| &run.results).map(|result| &result.name);
        let names = distinct(names.filter(|name| !name.contains('[') && !settings.contains(name)).map(String::as_str));
        let hint = suggestion(y, names.iter().copied());
        refuse!(
            "--y {y} is no result of these runs, which have {}, and NAME[i] for a coordinate{hint}",
            names.join(", ")
        );
    }
    Ok(())
}

/// Removes the settings that only follow x, as the steps of a fixed time follow the step size, and returns their names.
fn take_followers(dots: &mut [Dot]) -> Vec<String> {
    let mut keys: Vec<String> = dots[0].others.keys().cloned().collect();
    // Of several that determine each other, κ is the one that is derived.
    keys.sort_by_key(|key| key != "covariance");
    keys.retain(|key| {
        let rest = |dot: &Dot| {
            dot.others.iter().filter(|(other, _)| *other != key).map(|(_, value)| value.to_string()).collect::<Vec<_>>()
        };
        let mut groups = std::collections::HashMap::<_, Vec<&Dot>>::new();
        dots.iter().for_each(|dot| groups.entry(rest(dot)).or_default().push(dot));
        let count = |group: &[&Dot], part: &dyn Fn(&Dot) -> String| distinct(group.iter().map(|dot| part(dot))).len();
        let has_each_x_once = |group: &Vec<&Dot>| count(group, &|dot| dot.x.to_string()) == group.len();
        let values = |group: &Vec<&Dot>| count(group, &|dot| dot.others[key].to_string());
        // One method may reach x through a setting that the others lack, or keep fixed.
        let follows = groups.values().any(|group| values(group) > 1)
            && groups.values().all(|group| has_each_x_once(group) && [1, group.len()].contains(&values(group)));
        if follows {
            dots.iter_mut().for_each(|dot| drop(dot.others.shift_remove(key)));
        }
        follows
    });
    keys
}

fn panel(mut dots: Vec<Dot>, SweepAxes { x, y, scales: [x_scale, y_scale] }: &SweepAxes) -> Result<Panel> {
    let mut panel = Panel::new(format!("{y} against {x}"), x, y).scales(*x_scale, *y_scale);
    let followers = take_followers(&mut dots);
    if !followers.is_empty() {
        panel.notes.push(format!("Changing with {x}: {}", followers.join(", ")));
    }
    let all = dots.len();
    dots.retain(|dot| !dot.x.is_null() && dot.y.is_finite());
    require!(!dots.is_empty(), "no complete run has a value of {y}, with one of {x}; see the notes of `langevin show`");
    if dots.len() < all {
        panel.notes.push(format!("Runs with no value of {y} or of {x}, which are not drawn: {}", all - dots.len()));
    }
    if dots.iter().any(|dot| number(&dot.x).is_none()) {
        require!(*x_scale == Scale::Linear, "--log x needs numbers, and {x} has names");
        panel.x_names = distinct(dots.iter().map(|dot| words(&dot.x)));
        panel.x_range = Some(0.5..panel.x_names.len() as f64 + 0.5);
    }
    let place = |dot: &Dot| match panel.x_names.iter().position(|name| *name == words(&dot.x)) {
        Some(place) => place as f64 + 1.0,
        None => number(&dot.x).unwrap_or(f64::NAN),
    };
    let rows = distinct(dots.iter().map(|dot| dot.others.clone()));
    dots.sort_by(|a, b| place(a).total_cmp(&place(b)));
    let hidden = dots.iter().filter(|dot| !x_scale.shows(place(dot)) || !y_scale.shows(dot.y)).count();
    if hidden > 0 {
        panel.notes.push(format!("Runs at or below 0, which a logarithmic axis cannot show: {hidden}"));
    }
    if dots.iter().any(|dot| dot.error > 0.0) {
        panel.title += ", ± one standard error";
    }

    for (colour, (row, label)) in rows.iter().zip(labels(&rows)).enumerate() {
        let own = || dots.iter().filter(|dot| dot.others == *row);
        let series = |mark| Series::new(mark, own().map(|dot| (place(dot), dot.y))).colour(colour);
        if panel.x_names.is_empty() {
            panel.series.push(series(Mark::Line));
        }
        panel.series.push(series(Mark::Dots).errors(own().map(|dot| dot.error)).label(label));
    }
    shade_by_setting(&mut panel, &rows.iter().collect::<Vec<_>>());
    Ok(panel)
}
