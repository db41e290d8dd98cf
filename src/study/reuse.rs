//! Finding a run in a folder under another name.
//!
//! A name follows from the settings as they are written, so a default that is spelt out changes it, and so does a study
//! that has the run at several lengths. What a result stores as its identity changes with neither.

use super::listing::{SUBSET_KEYS, files_ending, text_without};
use super::run::{Run, Wanted};
use crate::error::Result;
use crate::store::{Reader, Status};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use toml::Table;

struct StoredRun {
    name: String,
    identity: Table,
    steps: u64,
    is_finished: bool,
}

impl StoredRun {
    fn read(folder: &Path, name: &str) -> Result<Self> {
        let result = Reader::open(&folder.join(format!("{name}.h5")))?;
        Ok(Self {
            name: name.into(),
            identity: result.table("identity")?,
            steps: result.attribute("steps")?,
            is_finished: result.status()? != Status::Interrupted,
        })
    }

    fn has_the_images_of(&self, wanted: &Wanted) -> bool {
        match wanted.identity.get("data_hash") {
            Some(hash) => self.identity.get("data_hash") == Some(hash),
            None => SUBSET_KEYS.iter().all(|key| self.identity.get(*key) == wanted.identity.get(*key)),
        }
    }

    /// Higher for the file that leaves less to do.
    fn rank(&self, wanted: &Wanted) -> (bool, bool) {
        (self.steps == wanted.steps, self.is_finished)
    }
}

fn without_images(identity: &Table) -> String {
    text_without(identity, &[SUBSET_KEYS[0], SUBSET_KEYS[1], "data_hash"])
}

/// Points each run at the file that already holds it. `reserved` are the names of the whole study's runs.
pub(super) fn take_over_results(
    runs: &mut [Run],
    reserved: &HashSet<String>,
    folder: &Path,
    wanted: impl Fn(&Run) -> Wanted,
) {
    let mut others = HashMap::<String, Vec<StoredRun>>::new();
    let paths = files_ending(folder, ".h5").unwrap_or_default();
    let names = paths.iter().filter_map(|path| path.file_stem()?.to_str()).filter(|name| !reserved.contains(*name));
    for found in names.filter_map(|name| StoredRun::read(folder, name).ok()) {
        others.entry(without_images(&found.identity)).or_default().push(found);
    }
    if others.is_empty() {
        return;
    }
    for run in runs {
        let wanted = wanted(run);
        let Some(twins) = others.get_mut(&without_images(&wanted.identity)) else { continue };
        // A file that is named for its length stays at that length.
        let serves = |twin: &StoredRun| match twin.steps == wanted.steps {
            true => run.is_named_like(&twin.name),
            false => run.has_short_name() && twin.name.len() == run.name.len() && run.is_named_like(&twin.name),
        };
        let usable = (0..twins.len()).filter(|&place| twins[place].has_the_images_of(&wanted) && serves(&twins[place]));
        let Some(best) = usable.max_by_key(|&place| twins[place].rank(&wanted)) else { continue };
        let own_rank = StoredRun::read(folder, &run.name).ok().map(|own| own.rank(&wanted));
        if Some(twins[best].rank(&wanted)) > own_rank {
            let twin = twins.remove(best);
            run.continue_in(twin.name, &twin.identity);
        }
    }
}
