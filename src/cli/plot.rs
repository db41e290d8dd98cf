//! `langevin plot`

use super::caller::{Answer, Caller, Reply};
use crate::error::Result;
use crate::plot::Scale;
use crate::report::SweepAxes;
use crate::{report, store};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct PlotArguments {
    /// A result file, or a sweep's folder
    path: PathBuf,
    /// The figure, ending in .svg or .png [default: PATH with .svg]
    #[arg(short, long, value_name = "FIGURE")]
    output: Option<PathBuf>,
    /// Of a sweep, only this figure of the paper
    #[arg(long, value_name = "2|3|4", value_parser = clap::value_parser!(u8).range(2..=4))]
    figure: Option<u8>,
    /// Of a sweep, the setting along the x axis, such as step_size
    #[arg(long, value_name = "SETTING", requires = "y", conflicts_with = "figure")]
    x: Option<String>,
    /// The result to draw against it, such as variance, tail_index or test_accuracy
    #[arg(long, value_name = "RESULT", requires = "x")]
    y: Option<String>,
    /// Which of those axes are logarithmic
    #[arg(long, value_name = "AXES", value_parser = ["x", "y", "xy"], requires = "x")]
    log: Option<String>,
}

pub fn run(arguments: PlotArguments, caller: &Caller) -> Result<Answer> {
    let output = arguments.output.or_else(|| (!caller.is_guest).then(|| arguments.path.with_extension("svg")));
    output.iter().try_for_each(|output| store::require_distinct(output, &arguments.path))?;
    report::verify(&arguments.path)?;
    let is_log = |axis| arguments.log.as_ref().is_some_and(|axes| axes.contains(axis));
    let scales = ['x', 'y'].map(|axis| if is_log(axis) { Scale::Log } else { Scale::Linear });
    let figure = match arguments.x.zip(arguments.y) {
        Some((x, y)) => report::figure_against(&arguments.path, &SweepAxes { x, y, scales })?,
        None => report::figure(&arguments.path, arguments.figure)?,
    };
    output.iter().try_for_each(|output| figure.save(output))?;
    Ok(Reply::Figure(figure, output).done())
}
