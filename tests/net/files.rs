//! Small data sets in the official layouts.

use flate2::Compression;
use flate2::write::GzEncoder;
use langevin::internal::net::data::{IMAGE_BYTES, Images};
use std::io::Write;
use std::path::Path;

const NAMES: [&str; 6] = ["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"];

/// Paths and their contents.
pub type Files = Vec<(String, Vec<u8>)>;

fn batches<'a>(train: &'a Images, test: &'a Images) -> impl Iterator<Item = (&'a str, (&'a [u8], &'a [u8]))> {
    let each = train.count() / 5;
    let fifths = train.labels.chunks(each).zip(train.pixels.chunks(each * IMAGE_BYTES));
    NAMES.into_iter().zip(fifths.chain([(&test.labels[..], &test.pixels[..])]))
}

pub fn binary(train: &Images, test: &Images) -> Files {
    let file = |(name, (labels, pixels)): (&str, (&[u8], &[u8]))| {
        let records =
            labels.chunks(1).zip(pixels.chunks(IMAGE_BYTES)).flat_map(|(label, image)| [label, image].concat());
        (format!("cifar-10-batches-bin/{name}.bin"), records.collect())
    };
    batches(train, test).map(file).collect()
}

pub fn python(train: &Images, test: &Images) -> Files {
    let file = |(name, (labels, pixels))| (format!("cifar-10-batches-py/{name}"), pickle("labels", labels, pixels));
    batches(train, test).map(file).collect()
}

/// A batch as Python 2 pickled the official ones: protocol 2, byte strings, and the array by `_reconstruct`.
pub fn pickle(key: &str, labels: &[u8], pixels: &[u8]) -> Vec<u8> {
    let labels_listed: Vec<u8> = labels.iter().flat_map(|label| [b'K', *label]).collect();
    let parts: [&[u8]; 13] = [
        b"\x80\x02}q\x01(U\x04dataq\x02cnumpy.core.multiarray\n_reconstruct\nq\x03cnumpy\nndarray\nq\x04K\x00\x85U\x01b\x87Rq\x05",
        b"(K\x01M",
        &(labels.len() as u16).to_le_bytes(),
        b"M\x00\x0c\x86cnumpy\ndtype\nq\x06U\x02u1K\x00K\x01\x87Rq\x07",
        b"(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T",
        &(pixels.len() as u32).to_le_bytes(),
        pixels,
        b"tbU",
        &[key.len() as u8],
        key.as_bytes(),
        b"q\x08]q\x09(",
        &labels_listed,
        b"eU\x0bbatch_labelq\x0aU\x07a batchq\x0bu.",
    ];
    parts.concat()
}

pub fn tar(files: &Files) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn unpack(files: &Files, folder: &Path) {
    for (name, bytes) in files {
        std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.join(name), bytes).unwrap();
    }
}
