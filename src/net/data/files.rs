//! Finds the batches of CIFAR-10 or CIFAR-100 in an archive, in a folder, or one level below it.

use super::batch::{BatchFormat, CIFAR, WEB_PAGE, is_web_page};
use super::{DataKind, Images, MAX_BYTES, numpy};
use crate::control::Control;
use crate::error::{Context, Error, Result, refuse, require};
use crate::store::npy;
use flate2::bufread::MultiGzDecoder;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

const OFFICIAL_BATCH: usize = 10_000;
const FORMATS: [(BatchFormat, &str); 2] = [(BatchFormat::Binary, ".bin"), (BatchFormat::Python, "")];

/// Places in [`CIFAR`], in [`FORMATS`], and among the set's batches. Of several sets and formats, the least is read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BatchFile {
    set: usize,
    format: usize,
    batch: usize,
}

/// A fault counts only in a file that is needed, since any archive may hold something else that is named `test`.
type FoundBatches = BTreeMap<BatchFile, Result<Images>>;

impl BatchFile {
    fn named(file: &Path) -> Option<Self> {
        let name = file.file_name()?.to_str()?;
        let (name, format) = name.strip_suffix(FORMATS[0].1).map_or((name, 1), |stem| (stem, 0));
        let in_set = |set: usize| CIFAR[set].batches.iter().position(|batch| *batch == name).map(|batch| (set, batch));
        (0..CIFAR.len()).find_map(in_set).map(|(set, batch)| Self { set, format, batch })
    }

    fn name(self) -> &'static str {
        CIFAR[self.set].batches[self.batch]
    }

    fn parse(self, bytes: &[u8]) -> Result<Images, String> {
        FORMATS[self.format].0.parse(bytes, &CIFAR[self.set])
    }
}

/// The training and the test images.
pub fn read(path: &Path, control: &Control) -> Result<([Images; 2], DataKind)> {
    let shown = path.display();
    if !fs::metadata(path).or_input(&shown)?.is_dir() {
        return archive(path, control);
    }
    let entries = fs::read_dir(path).or_input(&shown)?.flatten().map(|entry| entry.path());
    let mut files: Vec<(BatchFile, PathBuf)> =
        entries.filter(|file| !file.is_dir()).filter_map(|file| Some((BatchFile::named(&file)?, file))).collect();
    let first = files.iter().map(|(batch, _)| *batch).min();
    let mut children = CIFAR[..first.map_or(CIFAR.len(), |first| first.set)]
        .iter()
        .filter_map(|layout| layout.children.iter().map(|child| path.join(child)).find(|child| child.exists()));
    if let Some(child) = children.next() {
        if let Some(other) = children.next() {
            control.note(format_args!("reading {}; for CIFAR-100, give {}", child.display(), other.display()));
        }
        return read(&child, control);
    }
    files.retain(|(batch, _)| Some(BatchFile { batch: 0, ..*batch }) <= first);
    let sizes = files.iter().map(|(_, file)| fs::metadata(file).map(|about| about.len()).or_input(file.display()));
    within_limit(path, sizes.sum::<Result<u64>>()?)?;
    let parse =
        |batch: BatchFile, file: &Path| batch.parse(&fs::read(file).or_input(file.display())?).or_input(file.display());
    assemble(files.par_iter().map(|(batch, file)| (*batch, parse(*batch, file))).collect(), path)
}

fn within_limit(path: &Path, bytes: u64) -> Result<()> {
    require!(bytes <= MAX_BYTES, "{} unpacks to more than {MAX_BYTES} bytes, which is the limit", path.display());
    Ok(())
}

fn archive(path: &Path, control: &Control) -> Result<([Images; 2], DataKind)> {
    let shown = path.display();
    let mut file = BufReader::with_capacity(1 << 18, File::open(path).or_input(&shown)?);
    let stream: Box<dyn Read> = match file.fill_buf().or_input(&shown)? {
        [] => refuse!("{shown} is empty"),
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        // Some browsers decompress what they save.
        start if start.get(257..262) == Some(b"ustar") => Box::new(file),
        start if start.starts_with(numpy::MAGIC) => return numpy::read(path, control),
        start if is_web_page(start) => refuse!("{shown}: {WEB_PAGE}"),
        _ if BatchFile::named(path).is_some() => refuse!("{shown} is one batch; give the folder that holds them all"),
        start if start.starts_with(npy::MAGIC) => {
            refuse!("{shown} is a single array; save the images and labels of both splits with numpy.savez")
        }
        _ => refuse!(
            "{shown} is not a .tar.gz, .tar or .npz archive; if it is another kind, unpack it and give the folder"
        ),
    };
    let damaged = |cause: &dyn Display| {
        Error::Input(format!("{shown} is cut short or damaged ({:.100})", cause.to_string().escape_debug().to_string()))
    };
    let mut archive = tar::Archive::new(stream.take(2 * MAX_BYTES));
    let mut found = FoundBatches::new();
    let mut unpacked = 0u64;
    let mut bytes = Vec::new();
    for entry in archive.entries().map_err(|cause| damaged(&cause))? {
        control.check()?;
        let mut entry = entry.map_err(|cause| damaged(&cause))?;
        unpacked = unpacked.saturating_add(entry.size()).saturating_add(512);
        within_limit(path, unpacked)?;
        let name = entry.path().map_err(|cause| damaged(&cause))?.into_owned();
        let Some(batch) = BatchFile::named(&name).filter(|_| !entry.header().entry_type().is_dir()) else { continue };
        bytes.resize(entry.size() as usize, 0);
        entry.read_exact(&mut bytes).map_err(|cause| damaged(&format_args!("{}: {cause}", name.display())))?;
        let images = batch.parse(&bytes).or_input(format_args!("{shown}: {}", name.display()));
        let twice = || Err(Error::Input(format!("{shown} holds {} twice", batch.name())));
        found.insert(batch, if found.contains_key(&batch) { twice() } else { images });
    }
    // The checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(|cause| damaged(&cause))?;
    assemble(found, path)
}

fn assemble(mut found: FoundBatches, path: &Path) -> Result<([Images; 2], DataKind)> {
    let shown = path.display();
    let Some(&first) = found.keys().next() else {
        refuse!(
            "{shown} holds no CIFAR-10 or CIFAR-100: expected data_batch_1 to data_batch_5 and test_batch, or train and \
             test, with or without .bin; give other images as a NumPy archive"
        );
    };
    let layout = &CIFAR[first.set];
    let take = |batch| {
        let file = BatchFile { batch, ..first };
        let missing = || Err(Error::Input(format!("{shown} is incomplete: {} is missing", file.name())));
        found.remove(&file).unwrap_or_else(missing)
    };
    let mut batches: Vec<Images> = (0..layout.batches.len()).map(take).collect::<Result<_>>()?;
    let test = batches.pop().unwrap_or_default();
    // A cut that falls between two records shows only beside the other batches.
    if batches.iter().any(|batch| batch.count() == OFFICIAL_BATCH)
        && let Some((short, name)) =
            batches.iter().zip(layout.batches).find(|(batch, _)| batch.count() < OFFICIAL_BATCH)
    {
        refuse!("{shown}: {name} is cut short: it has {} images, beside batches of {OFFICIAL_BATCH}", short.count());
    }
    let joined = |part: fn(&Images) -> &[u8]| batches.iter().map(part).collect::<Vec<_>>().concat();
    Ok(([Images { pixels: joined(|batch| &batch.pixels), labels: joined(|batch| &batch.labels) }, test], layout.kind))
}
