//! Finds the six batches in an archive, in a folder, or one level below it.

use super::Images;
use super::batch::{BatchFormat, CIFAR_100, WEB_PAGE, is_web_page};
use crate::control::Control;
use crate::error::{Context, Error, Result, refuse, require};
use flate2::bufread::MultiGzDecoder;
use rayon::prelude::*;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// Ten times the official set.
const MAX_BYTES: u64 = 2_000_000_000;
const OFFICIAL_BATCH: usize = 10_000;
const BATCHES: [&str; 6] =
    ["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"];
const FORMATS: [(BatchFormat, &str); 2] = [(BatchFormat::Binary, ".bin"), (BatchFormat::Python, "")];
/// What downloading and unpacking leave in a folder, quickest to read first.
const CHILDREN: [&str; 7] = [
    "cifar-10-batches-bin",
    "cifar-10-batches-py",
    "cifar-10-binary/cifar-10-batches-bin",
    "cifar-10-python/cifar-10-batches-py",
    // Keras 3 unpacks the archive here.
    "cifar-10-batches-py-target",
    "cifar-10-binary.tar.gz",
    "cifar-10-python.tar.gz",
];

/// The training and the test images.
pub fn read(path: &Path, control: &Control) -> Result<[Images; 2]> {
    let shown = path.display();
    if !fs::metadata(path).or_input(&shown)?.is_dir() {
        return archive(path, control)?.assemble(path);
    }
    let files: Vec<PathBuf> = fs::read_dir(path).or_input(&shown)?.flatten().map(|entry| entry.path()).collect();
    let mut found = FoundBatches::default();
    files.iter().for_each(|file| found.notice(file));
    let Some(format) = files.iter().filter_map(|file| Some(place_of(file)?.0)).min() else {
        let child = CHILDREN.iter().map(|child| path.join(child)).find(|child| child.exists());
        return child.map_or_else(|| found.assemble(path), |child| read(&child, control));
    };
    let batches: Vec<_> =
        files.iter().filter_map(|file| Some((file, place_of(file).filter(|place| place.0 == format)?))).collect();
    let sizes = batches.iter().map(|(file, _)| fs::metadata(file).map(|about| about.len()).or_input(file.display()));
    within_limit(path, sizes.sum::<Result<u64>>()?)?;
    let parse = |&(file, place): &(&PathBuf, BatchFile)| {
        let bytes = fs::read(file).or_input(file.display())?;
        FORMATS[place.0].0.parse(&bytes).or_input(file.display())
    };
    for ((_, (format, batch)), images) in batches.iter().zip(batches.par_iter().map(parse).collect::<Vec<_>>()) {
        found.batches[*format][*batch] = Some(images?);
    }
    found.assemble(path)
}

/// Places in [`FORMATS`] and in [`BATCHES`].
type BatchFile = (usize, usize);

fn place_of(file: &Path) -> Option<BatchFile> {
    let name = file.file_name()?.to_str()?;
    FORMATS.iter().enumerate().find_map(|(format, (_, ending))| {
        Some((format, BATCHES.iter().position(|batch| name.strip_suffix(ending) == Some(batch))?))
    })
}

fn within_limit(path: &Path, bytes: u64) -> Result<()> {
    require!(bytes <= MAX_BYTES, "{} unpacks to more than {MAX_BYTES} bytes, which is the limit", path.display());
    Ok(())
}

fn archive(path: &Path, control: &Control) -> Result<FoundBatches> {
    let shown = path.display();
    require!(place_of(path).is_none(), "{shown} is one batch; give the folder that holds all six");
    let mut file = BufReader::with_capacity(1 << 18, File::open(path).or_input(&shown)?);
    let stream: Box<dyn Read> = match file.fill_buf().or_input(&shown)? {
        [] => refuse!("{shown} is empty"),
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        // Some browsers decompress what they save.
        start if start.get(257..262) == Some(b"ustar") => Box::new(file),
        start if is_web_page(start) => refuse!("{shown}: {WEB_PAGE}"),
        _ => refuse!("{shown} is not a .tar.gz or .tar archive; if it is another kind, unpack it and give the folder"),
    };
    let damaged = |cause: &dyn Display| {
        Error::Input(format!("{shown} is cut short or damaged ({:.100})", cause.to_string().escape_debug().to_string()))
    };
    let mut archive = tar::Archive::new(stream.take(2 * MAX_BYTES));
    let mut found = FoundBatches::default();
    let mut unpacked = 0u64;
    let mut bytes = Vec::new();
    for entry in archive.entries().map_err(|cause| damaged(&cause))? {
        control.check()?;
        let mut entry = entry.map_err(|cause| damaged(&cause))?;
        unpacked = unpacked.saturating_add(entry.size()).saturating_add(512);
        within_limit(path, unpacked)?;
        let name = entry.path().map_err(|cause| damaged(&cause))?.into_owned();
        found.notice(&name);
        let Some((format, batch)) = place_of(&name) else { continue };
        bytes.resize(entry.size() as usize, 0);
        entry.read_exact(&mut bytes).map_err(|cause| damaged(&format_args!("{}: {cause}", name.display())))?;
        let images = FORMATS[format].0.parse(&bytes).or_input(format_args!("{shown}: {}", name.display()))?;
        require!(found.batches[format][batch].replace(images).is_none(), "{shown} holds {} twice", BATCHES[batch]);
    }
    // The checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(|cause| damaged(&cause))?;
    Ok(found)
}

#[derive(Default)]
struct FoundBatches {
    batches: [[Option<Images>; BATCHES.len()]; FORMATS.len()],
    signs_of_cifar_100: bool,
}

impl FoundBatches {
    fn notice(&mut self, file: &Path) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        self.signs_of_cifar_100 |=
            name.starts_with("cifar-100") || ["train.bin", "fine_label_names.txt", "meta"].contains(&&*name);
    }

    fn assemble(self, path: &Path) -> Result<[Images; 2]> {
        let shown = path.display();
        let Some(batches) = self.batches.into_iter().find(|batches| batches.iter().any(Option::is_some)) else {
            require!(!self.signs_of_cifar_100, "{shown}: {CIFAR_100}");
            refuse!(
                "{shown} holds no CIFAR-10: expected data_batch_1 to data_batch_5 and test_batch, with or without .bin"
            );
        };
        let batches = batches.into_iter().zip(BATCHES).map(|(images, name)| {
            images.ok_or_else(|| Error::Input(format!("{shown} is incomplete: {name} is missing")))
        });
        let mut batches: Vec<Images> = batches.collect::<Result<_>>()?;
        let test = batches.pop().unwrap_or_default();
        // A cut that falls between two records shows only beside the other batches.
        if batches.iter().any(|batch| batch.count() == OFFICIAL_BATCH)
            && let Some((short, name)) = batches.iter().zip(BATCHES).find(|(batch, _)| batch.count() < OFFICIAL_BATCH)
        {
            refuse!(
                "{shown}: {name} is cut short: it has {} images, beside batches of {OFFICIAL_BATCH}",
                short.count()
            );
        }
        let joined = |part: fn(&Images) -> &[u8]| batches.iter().map(part).collect::<Vec<_>>().concat();
        Ok([Images { pixels: joined(|batch| &batch.pixels), labels: joined(|batch| &batch.labels) }, test])
    }
}
