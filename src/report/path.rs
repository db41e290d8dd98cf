//! What `show` and `plot` make of a path, which is a result's file or a sweep's folder.

use super::summary::Summary;
use super::sweep::SweepAxes;
use super::{file, sweep};
use crate::error::{Result, require};
use crate::plot::Figure;
use crate::store::{self, Reader};
use std::path::Path;

pub fn summary(path: &Path) -> Result<Summary> {
    if path.is_dir() { sweep::summary(path) } else { file::summary(path) }
}

/// Checks all that a result file stores, of which a summary or a figure reads only a part.
pub fn verify(path: &Path) -> Result<()> {
    if path.is_file() { store::read_steadily(path, || Reader::open(path)?.verify()) } else { Ok(()) }
}

/// Of a folder, `number` chooses one figure of the paper.
pub fn figure(path: &Path, number: Option<u8>) -> Result<Figure> {
    if path.is_dir() {
        return sweep::figure(path, number);
    }
    require!(
        number.is_none(),
        "--figure chooses among the figures of a sweep's folder, and {} is none",
        path.display()
    );
    store::read_steadily(path, || file::figure(path))
}

/// One result of a folder's runs against one of their settings.
pub fn figure_against(path: &Path, axes: &SweepAxes) -> Result<Figure> {
    require!(path.is_dir(), "--x and --y compare the runs in a sweep's folder, and {} is none", path.display());
    sweep::figure_against(path, axes)
}
