//! One of N parts of a job.

use crate::error::{Result, refuse, require};
use crate::settings::items_as_text;
use crate::store::stored_as_text;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::str::FromStr;

/// Part `index` of `count`, written `I/N` with I from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    /// From 0.
    pub index: u32,
    /// The number of parts.
    pub count: u32,
}

impl Shard {
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };
    pub(crate) const MAX_COUNT: u32 = 100_000;

    /// This shard's even share of `0..items`.
    pub(crate) fn share(self, items: u64) -> Range<u64> {
        let edge = |index: u32| (u128::from(items) * u128::from(index) / u128::from(self.count)) as u64;
        edge(self.index)..edge(self.index + 1)
    }

    /// Refuses a set of pieces unless it holds every shard of one split exactly once.
    pub(crate) fn check_complete(pieces: &[(&Path, Self)]) -> Result<()> {
        let Some(&(first, Self { count, .. })) = pieces.first() else { refuse!("there is nothing to merge") };
        let mut seen = HashMap::new();
        for &(path, shard) in pieces {
            require!(
                shard.count == count,
                "{} is one of {} shards, and {} one of {count}",
                path.display(),
                shard.count,
                first.display()
            );
            if let Some(twin) = seen.insert(shard.index, path) {
                refuse!("shard {shard} is repeated: {} and {}", twin.display(), path.display());
            }
        }
        let missing: Vec<String> =
            (0..count).filter(|index| !seen.contains_key(index)).map(|index| index.to_string()).collect();
        require!(missing.is_empty(), "of {count} shards, these are missing: {}", missing.join(","));
        Ok(())
    }
}

items_as_text!(Shard);
stored_as_text!(Shard);

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split_once('/')
            .and_then(|(index, count)| {
                Some(Self { index: index.trim().parse().ok()?, count: count.trim().parse().ok()? })
            })
            .filter(|shard| shard.index < shard.count && shard.count <= Self::MAX_COUNT)
            .ok_or_else(|| format!("expected I/N with I from 0 to N-1, and N at most {}", Self::MAX_COUNT))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}
