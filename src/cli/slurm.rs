//! `--slurm`, which any command that can be sharded takes.

use super::{Exit, print};
use crate::device::DeviceChoice;
use crate::error::{Context, Result, refuse};
use crate::job::{JobOptions, Shard, note};
use crate::particles::{ConvergeOptions, SampleOptions};
use crate::store::RunSpec;
use crate::study::SweepOptions;
use crate::study::slurm::{Allocation, SlurmOptions, Submission};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use std::path::PathBuf;

const SHARDED: [&str; 3] = ["sample", "converge", "sweep"];
/// The arguments that a task does not get as the user typed them.
const NOT_PASSED_ON: [&str; 5] = ["slurm", "sbatch", "print_script", "output", "force"];

pub fn add_options(command: Command) -> Command {
    let about = command.get_about().cloned().unwrap_or_default();
    if SHARDED.contains(&command.get_name()) { SlurmOptions::augment_args(command).about(about) } else { command }
}

/// Submits the command if it asks for that. It is checked first, so that a mistake does not wait in the queue.
pub fn submit_if_asked(command: &Command, given: &ArgMatches) -> Result<Option<Exit>> {
    let name = command.get_name();
    let slurm = SHARDED.contains(&name).then(|| read::<SlurmOptions>(given)).transpose()?;
    let Some(SlurmOptions { slurm: Some(shards), mut sbatch, print_script }) = slurm else { return Ok(None) };
    let (output, plans) = match name {
        "sweep" if given.get_flag("dry_run") => {
            refuse!("--dry-run and --slurm exclude each other; --print-script shows the job")
        }
        "sweep" => {
            let sweep = read::<SweepOptions>(given)?.prepare()?;
            if !print_script {
                // This also does any download, which compute nodes often cannot.
                sweep.load_data()?;
            }
            (
                sweep.folder.clone(),
                Some((0..shards).map(|index| sweep.plan_path(Shard { index, count: shards })).collect()),
            )
        }
        "sample" => (vetted_output(given, read::<SampleOptions>(given)?.prepare()?.spec())?, None),
        _ => (vetted_output(given, read::<ConvergeOptions>(given)?.prepare()?.spec())?, None),
    };
    let allocation = Allocation::new(&sbatch);
    if !allocation.has_gpu() {
        match given.get_one("device") {
            Some(DeviceChoice::Cpu) => {}
            Some(DeviceChoice::Auto) => note("no GPU is requested; --sbatch=--gpus=1 asks for one for each shard"),
            _ => sbatch.push(allocation.option_for_one_gpu()),
        }
    }
    if !allocation.has_cpu_count() {
        note("each shard gets the cluster's default of CPUs, often one; --sbatch=-c8 asks for eight");
    }
    let submission = Submission {
        arguments: typed_arguments(command, given),
        output,
        force: given.get_flag("force"),
        plans,
        shards,
        sbatch,
    };
    print(match print_script {
        true => submission.script()?,
        false => submission.submit().map(|jobs| {
            let cluster = jobs.cluster.map_or_else(String::new, |name| format!("cluster {name}\n"));
            format!("array   {}\nmerge   {}\nscript  {}\n{cluster}", jobs.array, jobs.merge, jobs.script.display())
        })?,
    })?;
    Ok(Some(Exit::Done))
}

fn read<Options: FromArgMatches>(given: &ArgMatches) -> Result<Options> {
    Options::from_arg_matches(given).or_input("cannot read the options")
}

fn vetted_output(given: &ArgMatches, spec: &RunSpec) -> Result<PathBuf> {
    let job = read::<JobOptions>(given)?;
    job.earlier_work(spec).map(|_| job.output_for(spec))
}

/// The command line again, with every option in its `--name=value` form.
fn typed_arguments(command: &Command, given: &ArgMatches) -> Vec<String> {
    let mut words = vec![command.get_name().to_string()];
    for argument in command.get_arguments() {
        let id = argument.get_id().as_str();
        if NOT_PASSED_ON.contains(&id) || given.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        for values in given.get_raw_occurrences(id).into_iter().flatten() {
            let value = values.map(|value| value.to_string_lossy()).collect::<Vec<_>>().join(",");
            words.push(match argument.get_long() {
                Some(long) if argument.get_action().takes_values() => format!("--{long}={value}"),
                Some(long) => format!("--{long}"),
                None if value.starts_with('-') => format!("./{value}"),
                None => value,
            });
        }
    }
    words
}
