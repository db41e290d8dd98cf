//! Reading CIFAR in every form that people have it in.

use crate::common::{self, Scratch};
use crate::files::{self, Files, gzip, tar, unpack};
use langevin::internal::device::Device;
use langevin::internal::method::Method;
use langevin::internal::net::architecture::Architecture;
use langevin::internal::net::backend::{NetPrecision, Problem};
use langevin::internal::net::data::{
    DataKind, DataOrigin, DataSource, Dataset, IMAGE_BYTES, Images, MEAN, STD, synthetic,
};
use langevin::internal::net::draws::{Draw, Sampler};
use langevin::{Error, Result};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::path::PathBuf;
use std::sync::Arc;

const PAGE: &str = "\n<!DOCTYPE html>\n<html><head><title>404 Not Found</title></head></html>";

fn load(path: PathBuf) -> Result<Arc<Dataset>> {
    DataSource { origin: DataOrigin::Path(path), subset: None, test_subset: None }.load(&langevin::Control::default())
}

/// The set, read back from each form.
fn every_form(data: &Dataset) -> Vec<Arc<Dataset>> {
    let mut read = Vec::new();
    let formats = [
        (files::binary(&data.train, &data.test), "bin", "binary"),
        (files::python(&data.train, &data.test), "py", "python"),
    ];
    for (mut files, short, long) in formats {
        // Archives hold their batches in no order, and macOS adds files of its own.
        files.rotate_left(2);
        files.push((format!("cifar-10-batches-{short}/._data_batch_1"), b"\0\x05\x16\x07".into()));
        let scratch = Scratch::new();
        let archive = format!("cifar-10-{long}.tar.gz");
        let unpacked = format!("cifar-10-batches-{short}");
        let packed = vec![(archive.clone(), gzip(&tar(&files)))];
        unpack(&packed, &scratch.path("downloads"));
        unpack(&files, &scratch.path("parent"));
        unpack(&[packed, files.clone()].concat(), &scratch.path("torchvision"));
        unpack(&files, &scratch.path("keras/cifar-10-batches-py-target"));
        scratch.write("plain.tar", tar(&files));
        let forms = [
            &format!("downloads/{archive}"),
            &format!("parent/{unpacked}"),
            "downloads",
            "parent",
            "torchvision",
            "keras",
            "plain.tar",
        ];
        read.extend(forms.map(|form| load(scratch.path(form)).unwrap()));
    }
    read
}

#[test]
fn cifar_100_gives_its_fine_labels_in_every_form_and_yields_to_cifar_10() {
    let mut data = synthetic(5, 2);
    let ten = files::binary(&data.train, &data.test);
    data.train.labels = vec![99, 0, 17, 64, 10];
    let binary = |images: &Images| {
        let records = images.labels.iter().zip(images.pixels.chunks(IMAGE_BYTES));
        records.flat_map(|(&fine, image)| [&[fine / 5, fine], image].concat()).collect()
    };
    let python = |images: &Images| files::pickle("fine_labels", &images.labels, &images.pixels);
    let formats = [("binary", ".bin", binary as fn(&Images) -> Vec<u8>), ("python", "", python)];
    for (format, ending, write) in formats {
        let splits = [("test", &data.test), ("train", &data.train)];
        let files: Files =
            splits.map(|(name, images)| (format!("cifar-100-{format}/{name}{ending}"), write(images))).into();
        let scratch = Scratch::new();
        unpack(&files, &scratch.path("parent"));
        unpack(&vec![(format!("cifar-100-{format}.tar.gz"), gzip(&tar(&files)))], &scratch.path("downloads"));
        for form in ["parent", &format!("parent/cifar-100-{format}"), "downloads"] {
            let read = load(scratch.path(form)).unwrap();
            assert!(read.kind == DataKind::Cifar100 && read.train == data.train && read.test == data.test, "{form}");
        }
        unpack(&ten, &scratch.path("parent"));
        scratch.write("parent/test", "notes");
        scratch.write("both.tar", tar(&[files, ten.clone()].concat()));
        assert!(["parent", "both.tar"].iter().all(|form| load(scratch.path(form)).unwrap().kind == DataKind::Cifar10));
    }
}

#[test]
fn every_form_gives_the_same_images() {
    let data = synthetic(15, 4);
    for read in every_form(&data) {
        assert!(read.train == data.train && read.test == data.test && read.hash == data.hash);
    }
}

/// A linear net's weight gradient is a multiple of its input, which shows what the backend saw.
fn one_red_pixel_keeps_its_place(device: &Device, precision: NetPrecision) {
    let mut train = Images { pixels: vec![0; 5 * IMAGE_BYTES], labels: vec![0; 5] };
    train.pixels[32 + 2] = 255;
    let net: Architecture = "fc10".parse().unwrap();
    let sampler = Sampler::new(0, Method::Sgd { batch: 1 }.plan(1.0, 5), false);
    for data in every_form(&Dataset::new(train.clone(), train, DataKind::Cifar10)).into_iter().step_by(7) {
        let mut backend = langevin::internal::net::open(
            device,
            Problem { net: net.clone(), data, precision, sampler, optimizer: Default::default() },
            &langevin::Control::default(),
        )
        .unwrap();
        backend.set_weights(&vec![0.0; net.parameters()]).unwrap();
        // Cropping at row 3 and column 1 moves it down by one and right by three; then it is flipped.
        let moved = Draw::plain(0, 10.0).augmented(3 | 1 << 3 | 1 << 6);
        for (draw, red) in [(Draw::plain(0, 10.0), 32 + 2), (moved, 2 * 32 + 31 - 5)] {
            let gradient = backend.gradient(&[draw]).unwrap();
            for (place, seen) in gradient[IMAGE_BYTES..2 * IMAGE_BYTES].iter().enumerate() {
                let expected = (if place == red { 255.0 } else { 0.0 } - MEAN[place / 1024]) / STD[place / 1024];
                common::assert_near((*seen).into(), expected.into(), 0.02, &format!("input {place}"));
            }
        }
    }
}

#[test]
fn one_red_pixel_keeps_its_place_on_the_cpu() {
    one_red_pixel_keeps_its_place(&Device::Cpu, NetPrecision::F32);
}

#[test]
#[ignore = "needs a GPU"]
fn one_red_pixel_keeps_its_place_on_cuda() {
    let gpu = common::gpu();
    for precision in [NetPrecision::F32, NetPrecision::Bf16] {
        one_red_pixel_keeps_its_place(&Device::Cuda(gpu.clone()), precision);
    }
}

#[test]
fn bad_data_is_refused_with_the_file_and_the_cause() {
    let data = synthetic(10, 2);
    let binary = files::binary(&data.train, &data.test);
    let python = files::python(&data.train, &data.test);
    let with = |files: &Files, change: &dyn Fn(&mut Vec<u8>)| {
        let mut files = files.clone();
        change(&mut files[2].1);
        files
    };
    let hundred = |ending: &str, bytes: Vec<u8>| -> Files {
        ["train", "test"]
            .map(|name| (format!("cifar-100-python/{name}{ending}"), bytes.clone()))
            .into_iter()
            .chain([("cifar-100-python/meta".into(), vec![])])
            .collect()
    };
    let fine = files::pickle("fine_labels", &data.test.labels, &data.test.pixels);
    let cases = [
        (with(&binary, &|bytes| bytes.truncate(5000)), "data_batch_3.bin: it is cut short"),
        (with(&binary, &|bytes| bytes.clear()), "data_batch_3.bin: it is empty"),
        (with(&binary, &|bytes| bytes[3073] = 10), "data_batch_3.bin: image 2 has label 10"),
        (with(&binary, &|bytes| *bytes = PAGE.into()), "data_batch_3.bin: this is a web page"),
        (with(&binary, &|bytes| *bytes = vec![0; 2 * 3074]), "data_batch_3.bin: this is CIFAR-100"),
        (with(&binary, &|bytes| *bytes = vec![0; 10_000 * 3073]), "data_batch_1 is cut short"),
        (with(&python, &|bytes| bytes.truncate(5000)), "data_batch_3: it is cut short"),
        (with(&python, &|bytes| *bytes = files::pickle("labels", &[1, 12], &data.test.pixels)), "image 2 has label 12"),
        (with(&python, &|bytes| *bytes = files::pickle("labels", &[1], &data.test.pixels)), "data_batch_3: its `data`"),
        (with(&python, &|bytes| *bytes = fine.clone()), "data_batch_3: this is CIFAR-100"),
        (binary[1..].to_vec(), "data_batch_1 is missing"),
        (hundred(".bin", vec![0; 3073]), "train.bin: it is cut short"),
        (hundred(".bin", vec![100; 3074]), "train.bin: image 1 has label 100"),
        (hundred("", python[0].1.clone()), "train: it has no list of whole numbers under `fine_labels`"),
        (hundred("", fine.clone())[..1].to_vec(), "test is missing"),
        (vec![("notes.txt".into(), vec![1])], "holds no CIFAR-10"),
    ];
    for (files, cause) in cases {
        let scratch = Scratch::new();
        unpack(&files, &scratch.path("given"));
        scratch.write("given.tar.gz", gzip(&tar(&files)));
        for form in ["given", "given.tar.gz"] {
            scratch.run(&format!("train --device cpu --data {form} -o a.h5")).exits(2).says(form).says(cause);
            assert!(!scratch.path("a.h5").exists());
        }
    }

    let scratch = Scratch::new();
    let whole = gzip(&tar(&binary));
    let mut huge = tar::Header::new_gnu();
    huge.set_size(3_000_000_000);
    huge.set_cksum();
    let archives = [
        (whole[..whole.len() / 2].to_vec(), "is cut short"),
        (whole[..whole.len() - 3].to_vec(), "is cut short"),
        (PAGE.into(), "this is a web page"),
        (Vec::new(), "is empty"),
        (b"BZh9".into(), "is not a .tar.gz"),
        (b"PK\x03\x04".into(), "is cut short"),
        (gzip(huge.as_bytes()), "which is the limit"),
        (gzip(&tar(&[binary.clone(), binary.clone()].concat())), "holds data_batch_1 twice"),
    ];
    for (bytes, cause) in archives {
        scratch.write("cifar-10-binary.tar.gz", bytes);
        scratch
            .run("train --device cpu --data cifar-10-binary.tar.gz")
            .exits(2)
            .says("cifar-10-binary.tar.gz")
            .says(cause);
    }
    scratch.write("data_batch_1.bin", &binary[0].1);
    scratch.refuses("train --device cpu --data data_batch_1.bin", "give the folder");
    scratch.refuses("train --device cpu --data nowhere", "nowhere: No such file");
}

#[test]
fn a_pickle_that_is_deeply_nested_or_repeats_itself_is_refused() {
    let scratch = Scratch::new();
    let data = synthetic(5, 1);
    let mut files = files::python(&data.train, &data.test);
    let tuples = |depth| [&b"N"[..], &b"\x85".repeat(depth)].concat();
    let levels = |level: fn(u8) -> Vec<u8>| (0..60).flat_map(level).collect::<Vec<u8>>();
    let deepest = 100_000;
    for (nested, cause) in [
        (tuples(deepest), "not of a dict"),
        ([&b"N"[..], &b"\x85\x94".repeat(deepest)].concat(), "not of a dict"),
        ([b"]".repeat(deepest / 2), b"a".repeat(deepest / 2 - 1)].concat(), "not of a dict"),
        ([&b"}"[..], &tuples(deepest), b"Ns"].concat(), "under `labels`"),
        ([&tuples(deepest)[..], b"Na"].concat(), "no pickle"),
        (tuples(3_000_000), "operations"),
        // Each doubles 60 times: by DUP, by pairs of the value before, and by filling lists after they are paired.
        ([&b"N"[..], &b"2\x86".repeat(60)].concat(), "repeats"),
        ([b"N".into(), levels(|level| vec![b'q', level, b'h', level, 0x86])].concat(), "repeats"),
        (
            [b"]q\0".into(), levels(|at| vec![b'h', at, b'(', b']', b'q', at + 1, b'h', at + 1, b'e'])].concat(),
            "repeats",
        ),
        ([&b"B\0\0\x10\0"[..], &[0; 1 << 20], &b"\x94".repeat(100_000)].concat(), "repeats"),
    ] {
        files[0].1 = [&b"\x80\x04"[..], &nested, b"."].concat();
        unpack(&files, &scratch.path("given"));
        scratch.run("train --device cpu --data given").exits(2).says("data_batch_1").says(cause);
    }
}

#[test]
fn a_subset_is_the_first_images() {
    let source = |subset| DataSource { origin: DataOrigin::Synthetic, subset: Some(subset), test_subset: Some(3) };
    assert_eq!(source(7).load(&langevin::Control::default()).unwrap().hash, synthetic(7, 3).hash);
    assert!(
        source(513)
            .load(&langevin::Control::default())
            .unwrap_err()
            .to_string()
            .contains("--subset 513 is more than the 512")
    );
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_images_come_back_as_they_were_written(
        each in 1usize..4,
        bytes in prop::collection::vec(any::<u8>(), 1..200),
        pickled: bool,
    ) {
        let images = |count: usize| Images {
            pixels: bytes.iter().copied().cycle().skip(count).take(count * IMAGE_BYTES).collect(),
            labels: bytes.iter().cycle().take(count).map(|byte| byte % 10).collect(),
        };
        let train = images(5 * each);
        let test = images(each);
        let files = if pickled { files::python(&train, &test) } else { files::binary(&train, &test) };
        let scratch = Scratch::new();
        let read = load(scratch.write("a.tar.gz", gzip(&tar(&files)))).unwrap();
        prop_assert!(read.train == train && read.test == test);
    }

    #[test]
    fn a_damaged_archive_is_refused_or_still_right(place: prop::sample::Index, byte: u8, cut: bool) {
        let data = synthetic(5, 1);
        let mut bytes = gzip(&tar(&files::binary(&data.train, &data.test)));
        let place = place.index(bytes.len());
        if cut { bytes.truncate(place) } else { bytes[place] = byte }
        let scratch = Scratch::new();
        match load(scratch.write("a.tar.gz", bytes)) {
            Ok(read) => prop_assert_eq!(&read.hash, &data.hash),
            Err(cause) => prop_assert!(matches!(cause, Error::Input(text) if text.contains("a.tar.gz"))),
        }
    }

    #[test]
    fn a_damaged_pickle_is_refused_or_still_whole(changes in prop::collection::vec((-40isize..140, any::<u8>()), 1..4)) {
        let data = synthetic(5, 1);
        let mut files = files::python(&data.train, &data.test);
        // Only the two ends of a pickle have structure.
        for (place, byte) in changes {
            let place = place.rem_euclid(files[0].1.len() as isize) as usize;
            files[0].1[place] = byte;
        }
        let scratch = Scratch::new();
        match load(scratch.write("a.tar", tar(&files))) {
            Ok(read) => prop_assert!(read.train.pixels.len() == 5 * IMAGE_BYTES && read.train.labels.iter().all(|label| *label < 10)),
            Err(cause) => prop_assert!(matches!(cause, Error::Input(text) if text.contains("data_batch_1"))),
        }
    }
}
