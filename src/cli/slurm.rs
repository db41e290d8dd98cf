//! `--slurm`, which any command that can be sharded takes.

use super::caller::{Answer, Caller, Reply};
use super::flags::{Flags, refusal};
use super::runs::RunArguments;
use crate::device::DeviceChoice;
use crate::error::{Result, refuse};
use crate::job::{Earlier, Shard};
use crate::settings::Settings;
use crate::study::slurm::{Allocation, Submission};
use crate::study::{RunSettings, SweepSettings};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use std::path::PathBuf;

const SHARDED: [&str; 3] = ["sample", "converge", "sweep"];
/// The arguments that a task does not get as the user typed them.
const NOT_PASSED_ON: [&str; 5] = ["slurm", "sbatch", "print_script", "output", "force"];

/// The options that send a command to Slurm.
#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Slurm", about = None)]
struct SlurmOptions {
    /// Submit N shards as a job array, and their merge after it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(Shard::MAX_COUNT)), conflicts_with = "shard")]
    slurm: Option<u32>,
    /// An option for sbatch, such as --sbatch=--gpus=1; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true, requires = "slurm")]
    sbatch: Vec<String>,
    /// Print the job script and submit nothing
    #[arg(long, requires = "slurm")]
    print_script: bool,
}

pub fn add_options(command: Command) -> Command {
    let about = command.get_about().cloned().unwrap_or_default();
    if SHARDED.contains(&command.get_name()) { SlurmOptions::augment_args(command).about(about) } else { command }
}

/// Submits the command if it asks for that. It is checked first, so that a mistake does not wait in the queue.
pub fn submit_if_asked(
    name: &str,
    grammar: fn() -> Command,
    given: &ArgMatches,
    caller: &Caller,
) -> Result<Option<Answer>> {
    let control = &caller.control;
    let slurm = SHARDED.contains(&name).then(|| read::<SlurmOptions>(given)).transpose()?;
    let Some(SlurmOptions { slurm: Some(shards), mut sbatch, print_script }) = slurm else { return Ok(None) };
    let (output, device, plans) = match name {
        "sweep" if given.get_flag("dry_run") => {
            refuse!("--dry-run and --slurm exclude each other; --print-script shows the job")
        }
        "sweep" => {
            let Flags::<SweepSettings>(settings) = read(given)?;
            let sweep = settings.prepare(control)?;
            if !print_script {
                // This also does any download, which compute nodes often cannot.
                sweep.load_data()?;
            }
            (
                sweep.folder.clone(),
                settings.device,
                Some((0..shards).map(|index| sweep.plan_path(Shard { index, count: shards })).collect()),
            )
        }
        "sample" => vetted(given, RunSettings::Sample).map(|(output, device)| (output, device, None))?,
        _ => vetted(given, RunSettings::Converge).map(|(output, device)| (output, device, None))?,
    };
    let allocation = Allocation::new(&sbatch);
    if !allocation.has_gpu() {
        match device {
            DeviceChoice::Cpu => {}
            DeviceChoice::Auto => control.note("no GPU is requested; --sbatch=--gpus=1 asks for one for each shard"),
            _ => sbatch.push(allocation.option_for_one_gpu()),
        }
    }
    if !allocation.has_cpu_count() {
        control.note("each shard gets the cluster's default of CPUs, often one; --sbatch=-c8 asks for eight");
    }
    let submission = Submission {
        program: caller.program()?,
        arguments: typed_arguments(grammar().find_subcommand(name).expect("it was parsed"), given),
        output,
        force: given.get_flag("force"),
        plans,
        shards,
        sbatch,
    };
    let text = match print_script {
        true => submission.script()?,
        false => submission.submit().map(|jobs| {
            let cluster = jobs.cluster.map_or_else(String::new, |name| format!("cluster {name}\n"));
            format!("array   {}\nmerge   {}\nscript  {}\n{cluster}", jobs.array, jobs.merge, jobs.script.display())
        })?,
    };
    Ok(Some(Reply::Text(text).done()))
}

fn read<Options: FromArgMatches>(given: &ArgMatches) -> Result<Options> {
    Options::from_arg_matches(given).map_err(refusal)
}

/// The output and the device of a `sample` or a `converge` that would not be refused.
fn vetted<S: Settings>(given: &ArgMatches, command: fn(Box<S>) -> RunSettings) -> Result<(PathBuf, DeviceChoice)> {
    let (run, options) = read::<RunArguments<S>>(given)?.parts(|settings| command(settings.into()));
    run.with_experiment(|experiment| {
        let output = options.output.path_for(&experiment.spec).expect("a command has an output");
        Earlier::in_output(&output, &experiment.spec, options.force).map(|_| (output, options.device))
    })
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
