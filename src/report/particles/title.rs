//! The title of a figure of particles.

use crate::particles::results::EnsembleInfo;
use crate::plot::{Figure, Panel};

pub fn titled(ensemble: &EnsembleInfo, subject: &str, panels: Vec<Panel>) -> Figure {
    let particles = match ensemble.particles {
        1 => "1 particle".into(),
        count => format!("{} particles", short(count)),
    };
    let columns = if panels.len() == 4 { 2 } else { 3 };
    Figure { title: format!("{}: {particles}, {subject}", ensemble.model), columns, panels }
}

/// A round count as people type it.
pub fn short(count: u64) -> String {
    Some(format!("{count:e}")).filter(|text| count >= 10_000 && text.len() <= 5).unwrap_or_else(|| count.to_string())
}
