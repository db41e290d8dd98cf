//! Which images a run asks for.

use super::{DataKind, Dataset, IMAGE_BYTES, Images, download, files, synthetic};
use crate::control::Control;
use crate::error::{Result, require};
use crate::gpu;
use crate::job::absolute;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const SYNTHETIC: &str = "synthetic";

/// Where images come from.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum DataOrigin {
    /// The official archive, by way of the user's cache.
    Download,
    /// Made-up images, for trying things out.
    Synthetic,
    /// An archive, NumPy's too, or a folder.
    Path(PathBuf),
}

/// A description of a [`Dataset`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DataSource {
    pub origin: DataOrigin,
    /// How many of the first training images to keep, if not all.
    pub subset: Option<u64>,
    pub test_subset: Option<u64>,
}

impl DataOrigin {
    /// From the value of `--data`.
    pub fn of(flag: Option<&Path>) -> Self {
        match flag {
            None => Self::Download,
            Some(path) if path.as_os_str() == SYNTHETIC => Self::Synthetic,
            Some(path) => Self::Path(path.into()),
        }
    }

    /// The `--data` that finds these images again from any folder.
    pub(crate) fn setting(&self) -> Result<Option<PathBuf>> {
        Ok(match self {
            Self::Download => None,
            Self::Synthetic => Some(SYNTHETIC.into()),
            Self::Path(path) => Some(absolute(path)?),
        })
    }
}

impl fmt::Display for DataOrigin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Download => out.write_str("the official archive"),
            Self::Synthetic => out.write_str("the synthetic set"),
            Self::Path(path) => path.display().fmt(out),
        }
    }
}

impl DataSource {
    /// Reads, makes or downloads the images.
    pub fn load(&self, control: &Control) -> Result<Arc<Dataset>> {
        let _range = gpu::range("load data");
        let ([train, test], kind) = match &self.origin {
            DataOrigin::Download => files::read(&download::cached_archive(control)?, control)?,
            DataOrigin::Synthetic => (synthetic::splits(synthetic::SIZES), DataKind::Synthetic),
            DataOrigin::Path(path) => files::read(path, control)?,
        };
        let train = self.cut(train, "subset", self.subset)?;
        let test = self.cut(test, "test-subset", self.test_subset)?;
        Ok(Arc::new(Dataset::new(train, test, kind)))
    }

    fn cut(&self, images: Images, flag: &str, count: Option<u64>) -> Result<Images> {
        let Some(count) = count.map(|count| count as usize) else { return Ok(images) };
        require!(count <= images.count(), "--{flag} {count} is more than the {} in {}", images.count(), self.origin);
        Ok(Images { pixels: images.pixels[..count * IMAGE_BYTES].into(), labels: images.labels[..count].into() })
    }
}
