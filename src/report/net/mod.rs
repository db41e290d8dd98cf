//! Summaries and figures of the net half's results.

mod noise;
mod train;

use super::Summary;
use crate::error::Result;
use crate::net::data::DataOrigin;
use crate::plot::Figure;
use crate::store::Reader;

pub(super) fn summarise(file: &Reader, summary: &mut Summary) -> Result<()> {
    summary.fact("net", file.text("net")?);
    summary.fact("precision", file.text("precision")?);
    if file.has_attribute("kernel_family") {
        summary.fact("kernels", file.text("kernel_family")?);
    }
    summary.fact("data", file.text("data_kind")?);
    summary.fact("train_images", file.attribute::<u64>("data_size")?);
    for change in file.text("history")?.lines().filter(|line| line.contains("kernels")) {
        summary.note(change);
    }
    if is_synthetic(file)? {
        summary.note("the images are synthetic: these figures say nothing about CIFAR-10");
    }
    match file.text("kind")?.as_str() {
        "train" => train::summarise(file, summary),
        _ => noise::summarise(file, summary),
    }
}

pub(super) fn figure(file: &Reader) -> Result<Figure> {
    let kind = if is_synthetic(file)? { "synthetic " } else { "" };
    let subject = format!("{} on {} {kind}images", file.text("net")?, file.attribute::<u64>("data_size")?);
    match file.text("kind")?.as_str() {
        "train" => train::figure(file, &subject),
        _ => noise::figure(file, &subject),
    }
}

fn is_synthetic(file: &Reader) -> Result<bool> {
    Ok(file.text("data_kind")? == DataOrigin::Synthetic.kind())
}

/// The array `name` and its standard errors, both of this length.
fn with_errors(file: &Reader, name: &str, length: usize) -> Result<(Vec<f64>, Vec<f64>)> {
    Ok((file.array_of(name, length)?, file.array_of(&format!("{name}_error"), length)?))
}
