//! What a sweep finds in its folder and beside its study, and what it shows of each run.

use crate::common::{self, Scratch};
use crate::support::*;
use serde_json::Value;
use std::fs;

const NETS: &str = "data = 'synthetic'\nnet = 'P 4 P P'\nsteps = 40\nbatch = 16\nstep_size = [0.1, 0.15, 0.2]\n";
const FIT: &str = "sgd_accuracy_on_log2_covariance";
const MEAN_MODEL: &str = "data = 'rows.csv'\nloss = '(x - y)^2 / 2'\n";

fn column(shown: &Value, name: &str) -> Vec<Value> {
    shown["runs"].as_array().unwrap().iter().map(|run| run[name].clone()).collect()
}

fn sweep(scratch: &Scratch, arguments: &str) -> Value {
    json(scratch, &format!("sweep {arguments} --device cpu"))
}

/// The words of a figure, in which sentences are broken into lines.
fn drawn_text(scratch: &Scratch, subject: &str) -> String {
    scratch.succeed(&format!("plot {subject} -o figure.svg"));
    let svg = fs::read_to_string(scratch.path("figure.svg")).unwrap();
    let lines = svg.lines().filter(|line| !line.starts_with('<')).collect::<Vec<_>>().join(" ");
    lines.replace("&apos;", "'").replace("&gt;", ">").replace("&lt;", "<").replace("&quot;", "\"")
}

#[test]
fn a_default_that_is_spelt_out_names_the_same_runs() {
    let scratch = Scratch::new();
    scratch.write("nets.toml", NETS);
    let first = sweep(&scratch, "nets.toml -o runs");
    let images = scratch.open(&format!("runs/{}", column(&first, "file")[0].as_str().unwrap()));
    let all_images = format!("--with subset={}", images.attribute::<u64>("data_size").unwrap());
    for spelling in ["--precision f32", &all_images, "--with weight_decay=0 --seed 0"] {
        let listed = sweep(&scratch, &format!("nets.toml -o runs {spelling} --dry-run"));
        assert_eq!(listed[0]["file"], first["runs"][0]["file"]);
        assert_eq!(sweep(&scratch, &format!("nets.toml -o runs {spelling}")), first, "{spelling}");
    }
    let longer = scratch.succeed("sweep nets.toml -o runs --device cpu --precision f32 --steps 41");
    assert_eq!((longer.stderr.matches("continuing").count(), results_in(&scratch.path("runs")).len()), (3, 3));
    sweep(&scratch, "nets.toml -o runs --precision bf16 --steps 41");
    assert_eq!(results_in(&scratch.path("runs")).len(), 6, "another precision makes other runs");

    sweep(&scratch, "nets.toml -o reversed --precision f32");
    assert_eq!(sweep(&scratch, "nets.toml -o reversed")["runs_in_all"], 3);
}

#[test]
#[ignore = "needs a GPU"]
fn cuda_sweeps_know_their_own_default_precision() {
    common::require_gpu();
    let scratch = Scratch::new();
    scratch.write("one.toml", "data = 'synthetic'\nnet = 'P P 4 P'\nsteps = 1\nbatch = 4\nsubset = 8\ntest_subset = 8");
    let files =
        |options: &str| json(&scratch, &format!("sweep one.toml --device cuda:0 {options}"))["runs_in_all"].clone();
    assert_eq!(["", "--precision bf16", "--precision f32"].map(files), [1, 1, 2]);
}

#[test]
fn a_run_is_done_once_however_studies_write_it() {
    let scratch = Scratch::new();
    let shared = "model = 'ornstein-uhlenbeck'\nparticles = 50\nstep_size = 0.5\n";
    scratch.write("lengths.toml", format!("{shared}steps = [10, 20]"));
    scratch.write("twice.toml", format!("{shared}[[runs]]\nsteps = 20\n[[runs]]\ntime = 10\nx0 = 0"));
    sweep(&scratch, "lengths.toml -o runs");
    assert_eq!(column(&sweep(&scratch, "twice.toml -o runs"), "steps"), [20, 10]);
    assert_eq!(column(&sweep(&scratch, "twice.toml -o runs --steps 30"), "steps"), [30, 10, 20]);

    scratch.write("epochs.toml", "[[runs]]\nnet = 'cnn'\n[[runs]]\nepochs = 10\n[[runs]]\nepochs = '1e1'");
    assert_eq!(sweep(&scratch, "epochs.toml --dry-run").as_array().unwrap().len(), 1);
}

#[test]
fn no_run_counts_twice_in_a_fit_nor_one_outside_the_study() {
    let scratch = Scratch::new();
    scratch.write("nets.toml", NETS);
    scratch.write("again.toml", format!("{NETS}precision = 'f32'"));
    let alone = sweep(&scratch, "nets.toml -o runs");
    assert_eq!(alone[FIT][0]["runs"], 3);

    // Release 0.1.0 left such folders.
    sweep(&scratch, "again.toml -o again");
    for entry in fs::read_dir(scratch.path("again")).unwrap().flatten() {
        fs::copy(entry.path(), scratch.path("runs").join(entry.file_name())).unwrap();
    }
    let doubled = json(&scratch, "show runs");
    assert_eq!(doubled[FIT], alone[FIT]);
    assert_eq!(column(&doubled, "left_out").iter().filter(|why| why.to_string().contains("repeats")).count(), 3);
    assert!(drawn_text(&scratch, "runs").contains("3 that repeat"));

    scratch.succeed(
        "train --device cpu --data synthetic --net 'P 4 P P' --steps 40 --batch 16 --step-size 0.12 -o runs/stray.h5",
    );
    let with_stray = json(&scratch, "show runs");
    assert_eq!((&with_stray[FIT], &with_stray["runs"][6]["left_out"]), (&alone[FIT], &"outside the study".into()));

    scratch.write("other.toml", format!("{NETS}seed = 1"));
    assert_eq!(sweep(&scratch, "other.toml -o runs")[FIT], sweep(&scratch, "other.toml -o other")[FIT]);
    assert_eq!(json(&scratch, "show runs")[FIT][0]["runs"], 6, "a folder shows all of its studies");

    ["nets", "again", "other"]
        .iter()
        .for_each(|name| fs::remove_file(scratch.path(&format!("runs/{name}.plan.json"))).unwrap());
    assert_eq!(json(&scratch, "show runs")[FIT][0]["runs"], 7, "with no plan, each distinct run counts");
}

#[test]
fn every_warning_of_a_run_reaches_the_table_and_the_figure() {
    let scratch = Scratch::new();
    scratch.write(
        "paths.toml",
        "command = 'sample'\nparticles = 200\nstep_size = 0.1\n[[runs]]\nx0 = '-2'\nescape = 'x >= 4'\ntime = [10, 2000]\n\
         [[runs]]\nmodel = 'ornstein-uhlenbeck'\nx0 = 1e7\nprecision = 'f32'\nsteps = 10\nstep_size = 1e-9",
    );
    scratch.write("nets.toml", NETS.replace("0.15", "1e-5"));
    for (study, expected) in [("paths", ["had not escaped", "too coarse"]), ("nets", ["synthetic", "rounding"])] {
        let shown = sweep(&scratch, &format!("{study}.toml"));
        let forms = ["", "--csv"].map(|form| scratch.succeed(&format!("show {study} {form}")).stdout);
        let figure = drawn_text(&scratch, study);
        assert!(expected.iter().all(|words| figure.contains(words)), "{figure}");
        for (file, warnings) in column(&shown, "file").iter().zip(column(&shown, "warnings")) {
            assert_eq!(warnings, json(&scratch, &format!("show {study}/{}", file.as_str().unwrap()))["notes"]);
            for sentence in warnings.as_array().unwrap().iter().map(|sentence| sentence.as_str().unwrap()) {
                assert!(forms.iter().chain([&figure]).all(|text| text.contains(sentence)), "{sentence}");
            }
        }
    }
}

#[test]
fn a_result_is_not_repeated_on_inputs_that_have_changed() {
    let scratch = Scratch::new();
    scratch.write("mean.toml", MEAN_MODEL);
    scratch.write("rows.csv", "y\n1\n3\n");
    let train = format!("train --device cpu {TINY_NET} --steps 1 --subset 8 --test-subset 8");
    for (start, later) in [("sample --device cpu --particles 20 --steps 2", "particles"), (&train, "net")] {
        scratch.succeed(&format!("{start} -o {later}-start.h5"));
        scratch.succeed(&format!("{start} --init {later}-start.h5 -o {later}.h5"));
        sweep(&scratch, &format!("{later}.h5"));
        scratch.succeed(&format!("{start} --seed 1 --force -o {later}-start.h5"));
        scratch.refuses(&format!("sweep {later}.h5 --device cpu -o refused"), "`init`");
    }
    scratch.succeed("sample mean.toml --device cpu --particles 20 --steps 2 -o table.h5");
    scratch.write("rows.csv", "y\n1\n4\n");
    scratch.write("includes.toml", "include = ['table.h5']");
    for arguments in ["table.h5", "table.h5 --seed 1 --dry-run", "includes.toml"] {
        scratch.refuses(&format!("sweep {arguments} --device cpu -o refused"), "rows.csv) has changed");
    }
    assert!(!scratch.path("refused").exists());
    sweep(&scratch, "table.h5 --with data=rows.csv");
}

/// CIFAR-10's binary batches, each with two images of one shade.
fn write_images(scratch: &Scratch, shade: u8) {
    fs::create_dir_all(scratch.path("images")).unwrap();
    for name in ["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5", "test_batch"] {
        scratch.write(&format!("images/{name}.bin"), vec![shade; 2 * 3073]);
    }
}

#[test]
fn images_are_counted_and_checked_as_they_are() {
    let scratch = Scratch::new();
    write_images(&scratch, 1);
    scratch.write("nets.toml", "net = 'P P 4 P'\nbatch = 5\nepochs = 3");
    let flops =
        |options: &str| sweep(&scratch, &format!("nets.toml --dry-run {options}"))[0]["flops"].as_f64().unwrap();
    let of_one_step = flops("--steps 1");
    let steps = ["--data images", "--with subset=4000", ""].map(|options| flops(options) / of_one_step);
    assert_eq!(steps, [6.0, 2400.0, 30_000.0]);

    scratch.succeed("train --device cpu --data images --net 'P P 4 P' --steps 1 -o run.h5");
    sweep(&scratch, "run.h5");
    write_images(&scratch, 2);
    scratch.refuses("sweep run.h5 --device cpu -o refused", "images) has changed");
}

#[test]
fn a_studys_paths_start_from_its_own_folder() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("st")).unwrap();
    scratch.write("st/ring.toml", "model = 'ring'\nparticles = 20\nsteps = 2");
    sweep(&scratch, "st/ring.toml -o st/ring");
    scratch.succeed("sweep st/ring.toml -o st/ring --device cpu").says("already complete");

    scratch.write("mean.toml", MEAN_MODEL);
    scratch.write("ring", MEAN_MODEL);
    scratch.write("rows.csv", "y\n1\n3\n");
    scratch.succeed("sample --device cpu --particles 20 --steps 2 -o start.h5");
    write_images(&scratch, 1);
    let inline = format!("command = 'sample'\nmodel_source = {MEAN_MODEL:?}");
    for (study, cause) in [
        ("model = 'mean.toml'", "st/mean.toml"),
        ("model = '../mean.toml'\ndata = 'rows.csv'", "st/rows.csv"),
        (&inline, "st/rows.csv"),
        ("command = 'sample'\ninit = 'start.h5'", "st/start.h5"),
        ("data = 'images'", "st/images"),
        ("model = 'ring'", "in the current folder"),
    ] {
        scratch.write("st/study.toml", study);
        scratch.refuses("sweep st/study.toml --dry-run", cause);
    }
}

#[test]
fn a_failure_is_forgotten_once_its_run_goes_on() {
    let scratch = Scratch::new();
    scratch.write("long.toml", "model = 'figure1'\nparticles = 1\nsteps = 1e13");
    let file = format!("long/{}", sweep(&scratch, "long.toml --dry-run")[0]["file"].as_str().unwrap());
    let state = || json(&scratch, "show long")["runs"][0]["status"].clone();
    let alone = format!("sample --particles 1 --steps 1e13 -o {file}");
    for command in ["sweep long.toml", &alone] {
        fs::remove_file(scratch.path(&file)).ok();
        fs::create_dir_all(scratch.path(&file)).unwrap();
        scratch.run("sweep long.toml --device cpu").exits(2);
        fs::remove_dir(scratch.path(&file)).unwrap();
        assert_eq!(state(), "failed");

        let mut resumed = Running::start(&scratch, &format!("{command} --device cpu --checkpoint-every 0"));
        eventually("it has a checkpoint", || scratch.path(&file).exists());
        assert_eq!(state(), "running");
        resumed.signal("TERM");
        resumed.0.wait().unwrap();
        assert_eq!(state(), "interrupted", "{command}");
    }
}

#[test]
fn a_control_character_in_a_name_is_drawn_as_text() {
    let scratch = Scratch::new();
    let name = "a\u{1}b\u{1b}\u{ffff}<&.toml";
    scratch.write(name, "potential = 'x^2'\ndiffusion = 1");
    scratch.succeed(&format!("sample '{name}' --device cpu --particles 20 --steps 2 -o run.h5"));
    assert!(drawn_text(&scratch, "run.h5").contains(r"a\u{1}b\u{1b}\u{ffff}<&amp;.toml"));
    // This parses the SVG, strictly.
    scratch.succeed("plot run.h5 -o run.png");
}

#[test]
fn an_extension_that_diverges_or_stops_is_shown_as_such_and_loses_nothing() {
    let scratch = Scratch::new();
    scratch.write("study.toml", "model = 'ornstein-uhlenbeck'\nparticles = 10\nsteps = 5\nstep_size = [0.1, 3]");
    let run_shards = |options: &str| {
        let run =
            |index| scratch.run(&format!("sweep study.toml --device cpu --shard {index}/2 -o part{index} {options}"));
        [0, 1].map(|index| run(index).code.unwrap())
    };
    assert_eq!([run_shards(""), run_shards("--steps 500")], [[0, 0], [0, 3]]);
    for options in ["", "", "--force"] {
        scratch.succeed(&format!("merge part0 part1 -o merged {options}"));
        let shown = json(&scratch, "show merged");
        assert_eq!(column(&shown, "status"), ["complete", "diverged"]);
        assert_eq!(shown["common"]["steps"], 500);
        assert!(shown["runs"][1]["warnings"].to_string().contains("still holds the finished result"));
    }
    let short = sweep(&scratch, "study.toml -o merged --with step_size=3");
    assert_eq!((&short["runs"][0]["status"], &short["runs"][0]["steps"]), (&"complete".into(), &5.into()));

    let longer = "sweep study.toml -o part0 --with step_size=0.1 --steps 1e12 --device cpu --checkpoint-every 0";
    let mut running = Running::start(&scratch, longer);
    let attempt = langevin::internal::store::attempt_path(&results_in(&scratch.path("part0"))[0]);
    eventually("the extension has a checkpoint", || attempt.exists());
    running.signal("TERM");
    running.0.wait().unwrap();
    assert_eq!(column(&json(&scratch, "show part0"), "status"), ["interrupted"]);
}
