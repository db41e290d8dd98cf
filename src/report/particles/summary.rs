//! What both kinds of summary begin and end with.

use super::{converge, posterior, sample};
use crate::particles::results::EnsembleResult;
use crate::report::Summary;

pub fn summarise(result: &EnsembleResult, summary: &mut Summary) {
    let ensemble = match result {
        EnsembleResult::Sample(result) => &result.ensemble,
        EnsembleResult::Converge(result) => &result.ensemble,
    };
    summary.fact("model", ensemble.model.as_str());
    if let Some(table) = &ensemble.table {
        summary.fact("table", table.as_str());
    }
    summary.fact("precision", ensemble.precision.to_string());
    summary.fact("particles", ensemble.particles);
    if let Some(shard) = ensemble.shard {
        summary.fact("shard", shard.to_string());
        summary.note("these are the figures of one shard; `langevin merge` joins them all");
    }
    if let Some(workers) = &ensemble.merged_from {
        summary.fact("merged_from", workers.clone());
    }
    ensemble.warnings.iter().for_each(|warning| summary.note(warning));
    match result {
        EnsembleResult::Sample(result) => sample::summarise(result, summary),
        EnsembleResult::Converge(result) => converge::summarise(result, summary),
    }
    posterior::summarise(&ensemble.laws, summary);
}
