//! Summaries and figures of the particles half's results.

mod converge;
mod histogram;
mod posterior;
mod sample;

use super::Summary;
use crate::error::Result;
use crate::plot::Figure;
use crate::store::Reader;

pub(super) fn summarise(file: &Reader, summary: &mut Summary) -> Result<()> {
    let is_sample = is_sample(file)?;
    summary.fact("model", file.text("model")?);
    summary.fact("precision", file.text("precision")?);
    summary.fact("particles", file.attribute::<u64>("particles")?);
    if file.has_attribute("shard") {
        summary.fact("shard", file.text("shard")?);
        summary.note("these are the figures of one shard; `langevin merge` joins them all");
    }
    if file.has_attribute("merged_from") {
        summary.fact("merged_from", file.text("merged_from")?.lines().collect::<Vec<_>>());
    }
    file.text("warnings")?.lines().for_each(|warning| summary.note(warning));
    if is_sample { sample::summarise(file, summary) } else { converge::summarise(file, summary) }?;
    if file.has("posterior") { posterior::summarise(file, summary) } else { Ok(()) }
}

pub(super) fn figure(file: &Reader) -> Result<Figure> {
    let (subject, panels) = if is_sample(file)? { sample::panels(file) } else { converge::panels(file) }?;
    let particles = match file.attribute::<u64>("particles")? {
        1 => "1 particle".into(),
        count => format!("{} particles", short(count)),
    };
    let columns = if panels.len() == 4 { 2 } else { 3 };
    Ok(Figure { title: format!("{}: {particles}, {subject}", file.text("model")?), columns, panels })
}

/// A round count as people type it.
fn short(count: u64) -> String {
    Some(format!("{count:e}")).filter(|text| count >= 10_000 && text.len() <= 5).unwrap_or_else(|| count.to_string())
}

fn is_sample(file: &Reader) -> Result<bool> {
    match file.text("kind")?.as_str() {
        "sample" => Ok(true),
        "converge" => Ok(false),
        _ => Err(file.damaged("its kind is unknown")),
    }
}

/// The lengths of an array's first axes, none of which is empty.
fn lengths<const AXES: usize>(file: &Reader, name: &str) -> Result<[usize; AXES]> {
    let lengths = file.shape(name)?.first_chunk().copied().filter(|lengths| !lengths.contains(&0));
    lengths.ok_or_else(|| file.damaged(format_args!("`{name}` has the wrong shape")))
}
