//! An output is never lost to a second run, another configuration or a foreign file.

use crate::common::{Ran, Scratch};
use crate::support::*;
use hdf5::types::VarLenUnicode;
use langevin::internal::device::Device;
use langevin::internal::job::{Earlier, Job, RunSpec};
use langevin::internal::store::{Status, Stored};
use langevin::{Control, Destination, RunOptions};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

const SMALL: &str = "sample --device cpu --particles 100 --steps 10";

#[test]
fn a_second_run_on_one_path_is_refused_and_a_killed_one_leaves_no_lock() {
    let scratch = Scratch::new();
    let first =
        Running::start(&scratch, "sample --device cpu --particles 1 --steps 1e13 --checkpoint-every 0 -o run.h5");
    eventually("there is a checkpoint", || scratch.path("run.h5").exists());
    symlink("run.h5", scratch.path("alias.h5")).unwrap();
    for name in ["run.h5", "alias.h5"] {
        scratch.refuses(&format!("{SMALL} --force -o {name}"), "another langevin is writing it");
    }
    assert_eq!(scratch.open("run.h5").attribute::<u64>("steps").unwrap(), 10_000_000_000_000);
    assert!(json(&scratch, "show run.h5")["running"].is_string());
    drop(first);
    assert!(json(&scratch, "show run.h5")["running"].is_null());
    scratch.succeed(&format!("{SMALL} --force -o run.h5"));
}

#[test]
fn another_run_is_refused_by_name_and_a_finished_one_is_left_alone() {
    let scratch = Scratch::new();
    scratch.succeed(&format!("{SMALL} -o run.h5"));
    let stored = fs::read(scratch.path("run.h5")).unwrap();
    scratch.refuses(&format!("{SMALL} --seed 1 -o run.h5"), "seed is 0 there and 1 here");
    scratch.refuses("sample --device cpu --particles 100 --steps 5 -o run.h5", "a longer run");
    scratch.refuses(&format!("train --device cpu {TINY_NET} --steps 1 -o run.h5"), "holds a result of `sample`");
    scratch.succeed(&format!("{SMALL} -o run.h5")).says("already complete");
    assert!(fs::read(scratch.path("run.h5")).unwrap() == stored);
    scratch.succeed(&format!("{SMALL} --seed 1 --force -o run.h5"));
    assert_eq!(scratch.open("run.h5").attribute::<u64>("seed").unwrap(), 1);
}

#[test]
fn files_that_are_not_ours_or_too_new_are_refused_untouched() {
    let scratch = Scratch::new();
    scratch.succeed(&format!("{SMALL} -o newer.h5"));
    let whole = fs::read(scratch.path("newer.h5")).unwrap();
    scratch.write("cut.h5", &whole[..whole.len() / 2]);
    scratch.write("text.h5", "three years of notes");
    scratch.write("odd.h5", &whole);
    hdf5::File::create(scratch.path("foreign.h5")).unwrap().create_group("theirs").unwrap();
    let attribute = |file: &str, name: &str| hdf5::File::open_rw(scratch.path(file)).unwrap().attr(name).unwrap();
    attribute("newer.h5", "format_version").write_scalar(&99u32).unwrap();
    attribute("odd.h5", "status").write_scalar(&"odd".parse::<VarLenUnicode>().unwrap()).unwrap();
    let causes = [
        ("cut", "cut short"),
        ("text", "not HDF5"),
        ("foreign", "not a langevin result"),
        ("newer", "format version 99"),
        ("odd", "damaged"),
    ];
    for (name, cause) in causes {
        let before = fs::read(scratch.path(&format!("{name}.h5"))).unwrap();
        for command in ["show", "plot", "merge -o merged.h5", &format!("{SMALL} -o")] {
            scratch.refuses(&format!("{command} {name}.h5"), cause);
        }
        assert!(fs::read(scratch.path(&format!("{name}.h5"))).unwrap() == before);
    }
}

#[test]
fn an_output_that_cannot_be_written_is_found_before_the_work() {
    let scratch = Scratch::new();
    scratch.write("file", "");
    for output in ["missing/run.h5", "file/run.h5", ".", "new/", "new/.", "/dev/null"] {
        scratch.refuses(&format!("sample --device cpu --particles 1e13 -o {output}"), "cannot write");
    }
}

#[test]
fn a_link_is_written_through_and_a_model_is_not_written_over() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("scratch")).unwrap();
    symlink("scratch/target.h5", scratch.path("link.h5")).unwrap();
    scratch.succeed(&format!("{SMALL} --seed 1e3 -o link.h5"));
    assert!(scratch.path("link.h5").is_symlink());
    assert_eq!(attribute::<u64>(&scratch.path("scratch/target.h5"), "seed"), 1000);

    scratch.write("model.toml", "potential = 'x^2'\ndiffusion = 1");
    scratch.refuses(&format!("{SMALL} model.toml --force -o model.toml"), "a result is HDF5");
}

#[test]
fn no_output_replaces_an_input_even_by_force() {
    let scratch = Scratch::new();
    let inputs =
        [("model.txt", "data = 'table.txt'\nloss = '(x - y)^2'"), ("table.txt", "y\n1\n2\n"), ("study.toml", "")];
    inputs.iter().for_each(|(name, text)| drop(scratch.write(name, text)));
    scratch.succeed(&format!("{SMALL} model.txt -o start.h5"));
    let start = fs::read(scratch.path("start.h5")).unwrap();
    for input in ["model.txt", "table.txt", "start.h5"] {
        let link = format!("link-to-{input}.h5");
        symlink(input, scratch.path(&link)).unwrap();
        for output in [input, &link] {
            scratch.refuses(&format!("{SMALL} model.txt --init start.h5 --force -o {output}"), "is the input");
        }
    }
    scratch.refuses("bounds model.txt --force -o table.txt", "is the input");
    symlink("study.toml", scratch.path("study.h5")).unwrap();
    scratch.refuses(&format!("{SMALL} --force -o study.h5"), "a result is HDF5");
    symlink("start.h5", scratch.path("start.svg")).unwrap();
    scratch.refuses("plot start.h5", "is the input");
    assert!(inputs.iter().all(|(name, text)| fs::read_to_string(scratch.path(name)).unwrap() == *text));
    assert!(fs::read(scratch.path("start.h5")).unwrap() == start);

    (0..2).for_each(|index| drop(scratch.succeed(&format!("{SMALL} --shard {index}/2 -o {index}.h5"))));
    scratch.refuses("merge 0.h5 1.h5 --force -o 1.h5", "is the input");
    scratch.succeed("sweep start.h5 --device cpu -o runs");
    let study = results_in(&scratch.path("runs")).remove(0);
    scratch.refuses(&format!("sweep {} --device cpu --force -o runs", study.display()), "is the input");

    fs::create_dir(scratch.path("images")).unwrap();
    for batch in ["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"] {
        scratch.write(&format!("images/{batch}.bin"), [0; 3073]);
    }
    let train = "train --device cpu --data images --net fc10 --batch 1 --steps 1 --force -o";
    scratch.refuses(&format!("{train} images/test_batch.bin"), "is part of the input");
    (0..2).for_each(|_| drop(scratch.succeed(&format!("{train} images/run.h5"))));
}

#[test]
fn a_read_only_file_stays_and_a_replaced_one_keeps_its_permissions() {
    let scratch = Scratch::new();
    let set_mode = |name: &str, mode| fs::set_permissions(scratch.path(name), Permissions::from_mode(mode)).unwrap();
    let mode = |name: &str| scratch.path(name).metadata().unwrap().permissions().mode() & 0o777;
    let longer = "sample --device cpu --particles 100 --steps 20 -o run.h5";
    scratch.succeed(&format!("{SMALL} -o run.h5"));
    scratch.succeed("plot run.h5");
    for name in ["run.h5", "run.svg"] {
        set_mode(name, 0o444);
    }
    for command in [longer, &format!("{SMALL} --force -o run.h5"), "plot run.h5"] {
        scratch.refuses(command, "it is read-only");
    }
    scratch.succeed(&format!("{SMALL} -o run.h5")).says("already complete");

    set_mode("run.h5", 0o660);
    set_mode("run.svg", 0o600);
    scratch.succeed(longer).says("continuing");
    scratch.succeed("plot run.h5");
    assert_eq!([mode("run.h5"), mode("run.svg")], [0o660, 0o600]);

    // A continued run comes upon its last snapshot again.
    let train = format!("train --device cpu {TINY_NET} --subset 8 --batch 8 --snapshot-every 1 -o net.h5");
    scratch.succeed(&format!("{train} --epochs 1"));
    let snapshot = format!("{}/epoch-1.h5", scratch.open("net.h5").text("snapshots").unwrap());
    set_mode(&snapshot, 0o444);
    scratch.succeed(&format!("{train} --epochs 2"));
    assert_eq!(mode(&snapshot), 0o444);
}

#[test]
fn a_run_that_starts_again_with_another_automatic_setting_is_still_found() {
    let scratch = Scratch::new();
    let options = RunOptions { output: Destination::File(scratch.path("run.h5")), ..Default::default() };
    let begin = |automatic| {
        let mut spec = RunSpec::new("sample", 0, 10);
        spec.choose("precision", "f32".into());
        Job::begin(RunSpec { automatic, ..spec }, &options, &[Device::Cpu], &Control::default(), "steps")
    };
    let publish = |mut job: Job, status| {
        let run = job.describe(status);
        job.publish(status, std::time::Instant::now(), |file| run.write(file)).unwrap();
    };
    let (mut job, _) = begin(Some("precision")).unwrap();
    job.start_again("precision", "f64", "starting again in f64");
    publish(job, Status::Interrupted);
    assert!(begin(None).err().unwrap().to_string().contains(r#"precision is "f64" there"#));

    let (job, earlier) = begin(Some("precision")).unwrap();
    assert!(matches!(earlier, Earlier::Partial(_)) && job.spec().config["precision"].as_str() == Some("f64"));
    publish(job, Status::Complete);
    let history = format!("{}; langevin {}\nstarting again in f64", Device::Cpu, langevin::BUILD);
    assert_eq!(scratch.open("run.h5").text("history").unwrap(), history);
}

#[test]
fn nonsense_is_refused_and_writes_nothing() {
    let scratch = Scratch::new();
    for command in ["sample".to_string(), format!("train {TINY_NET}")] {
        for step in ["0", "-0.1", "nan", "inf"] {
            scratch.refuses(&format!("{command} --step-size {step} -o run.h5"), "above 0");
        }
        scratch.refuses(&format!("{command} --stepsize 0.1 -o run.h5"), "--step-size");
        scratch.refuses(&format!("{command} --steps -3 -o run.h5"), "whole number");
        scratch.refuses(&format!("{command} --device gpu -o run.h5"), "auto, cpu, cuda");
    }
    scratch.refuses("sample --shard 4/4 -o run.h5", "I from 0");
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn a_path_that_hdf5_cannot_write_is_refused_before_any_work() {
    let scratch = Scratch::new();
    let folder = scratch.path("").join(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&folder).unwrap();
    let mut command = scratch.command("sample --device cpu --particles 10 --steps 1");
    let ran = Ran::of(command.current_dir(folder)).exits(2).says("must be UTF-8");
    assert!(!ran.stderr.contains("running"));
}

#[test]
fn a_result_is_repeated_whatever_its_ending() {
    let scratch = Scratch::new();
    scratch.succeed("sample --device cpu --particles 10 --steps 1 -o run.nc");
    scratch.succeed("sweep run.nc --device cpu");
    assert_same_bits(&results_in(&scratch.path("run"))[0], &scratch.path("run.nc"));
}

#[test]
fn a_results_config_repeats_it() {
    let scratch = Scratch::new();
    scratch.write(
        "well.toml",
        "dimension = 2\npotential = \"k * sum(i, x[i]^2)\"\ndiffusion = \"1\"\n[parameters]\nk = 1.0\n",
    );
    let commands = [
        "sample well.toml --set k=3 --x0 -2,0.5 --noise student-t:5 --particles 500 --time 0.5 --seed 18446744073709551615".to_string(),
        "converge --step-sizes 0.2,0.1 --time 2 --noise gaussian,uniform --particles 1000".into(),
        format!("train {TINY_NET} --method svag --batch 4 --step-size 0.01 --covariance 0.01 --steps 5 --record-batches --seed 3"),
    ];
    for (place, command) in commands.iter().enumerate() {
        scratch.succeed(&format!("{command} --device cpu -o {place}.h5"));
        fs::remove_file(scratch.path("well.toml")).ok();
        scratch.write("config.toml", scratch.open(&format!("{place}.h5")).text("config").unwrap());
        for (study, folder) in
            [("config.toml".to_string(), format!("text{place}")), (format!("{place}.h5"), format!("file{place}"))]
        {
            scratch.succeed(&format!("sweep {study} --device cpu -o {folder}"));
            assert_same_bits(&results_in(&scratch.path(&folder))[0], &scratch.path(&format!("{place}.h5")));
        }
    }
}
