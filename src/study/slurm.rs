//! Submitting a command's shards to Slurm as a job array, with the merge as a dependent job.

pub use super::allocation::Allocation;

use crate::error::{Context, Error, Result, require};
use crate::store::replace_contents;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

const TEMPLATE: &str = include_str!("../../data/slurm-job.sh");

/// A command, ready to be split.
pub struct Submission {
    /// The `langevin` that the jobs run.
    pub program: PathBuf,
    /// The command's name and arguments, without its output, its shard and `--force`.
    pub arguments: Vec<String>,
    pub output: PathBuf,
    pub force: bool,
    /// For a sweep, the plan of each shard; they all write to the one folder. Otherwise each shard has its own file.
    pub plans: Option<Vec<PathBuf>>,
    pub shards: u32,
    pub sbatch: Vec<String>,
}

/// The ids that Slurm gave.
pub struct Submitted {
    pub script: PathBuf,
    pub array: String,
    pub merge: String,
    /// Where the ids hold, if sbatch named it.
    pub cluster: Option<String>,
}

impl Submission {
    /// Where the script and any shards' files go.
    fn folder(&self) -> PathBuf {
        match self.plans {
            Some(_) => self.output.clone(),
            None => {
                self.output.with_file_name(format!("{}.shards", self.output.file_name().unwrap_or_default().display()))
            }
        }
    }

    pub fn script(&self) -> Result<String> {
        let here = std::env::current_dir().or_failed("cannot find the current folder")?;
        let folder = quoted(self.folder())?;
        let count = self.shards;
        let (shard_output, pieces) = match &self.plans {
            Some(plans) => (folder.clone(), plans.iter().map(quoted).collect::<Result<Vec<_>>>()?.join(" ")),
            None => (
                format!("{folder}/\"$SLURM_ARRAY_TASK_ID\"-of-{count}.h5"),
                format!("{folder}/{{0..{}}}-of-{count}.h5", count - 1),
            ),
        };
        let mut directives =
            vec![format!("--job-name=langevin-{}", self.arguments[0]), format!("--array=0-{}", count - 1)];
        for option in &self.sbatch {
            require!(
                option.starts_with('-') && !option.contains(['\n', '\r']),
                "--sbatch {option}: expected an option such as --time=60"
            );
            directives.push(directive(option));
        }
        let fields = [
            ("directives", directives.iter().map(|option| format!("#SBATCH {option}")).collect::<Vec<_>>().join("\n")),
            ("here", quoted(here)?),
            ("binary", quoted(&self.program)?),
            ("folder", folder),
            ("arguments", self.arguments.iter().map(quoted).collect::<Result<Vec<_>>>()?.join(" ")),
            ("shards", count.to_string()),
            ("shard_output", shard_output),
            ("pieces", pieces),
            ("output", quoted(&self.output)?),
            ("stamp", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis().to_string()),
            ("force", if self.force { "--force" } else { "" }.into()),
        ];
        // One pass, so that nothing a user wrote is taken for a field.
        let filled = TEMPLATE.split("@@").enumerate().map(|(place, part)| match place % 2 {
            0 => part,
            _ => fields
                .iter()
                .find(|field| field.0 == part)
                .map(|field| field.1.as_str())
                .expect("the template's fields are known"),
        });
        Ok(filled.collect())
    }

    pub fn submit(&self) -> Result<Submitted> {
        let text = self.script()?;
        let script = self.folder().join("slurm-job.sh");
        std::fs::create_dir_all(self.folder()).or_input(format_args!("cannot create {}", self.folder().display()))?;
        replace_contents(&script, text)?;
        let Accepted { id: array, cluster } = sbatch(&[], &script, &[])?;
        // `afterany`, because a shard that diverged still merges, and a failed one should give a message, not a stuck job.
        let mut options =
            vec!["--array=0".into(), "--job-name=langevin-merge".into(), format!("--dependency=afterany:{array}")];
        // Given several clusters, sbatch might choose another one, where that id is some other job.
        options.extend(cluster.iter().map(|name| format!("--clusters={name}")));
        let merge = sbatch(&options, &script, &["merge"])
            .or_failed(format_args!("array {array} is submitted, but not its merge"))?;
        Ok(Submitted { script, array, merge: merge.id, cluster })
    }
}

fn quoted(word: impl AsRef<Path>) -> Result<String> {
    let text =
        word.as_ref().to_str().ok_or_else(|| Error::Input(format!("{} is not UTF-8", word.as_ref().display())))?;
    shlex::try_quote(text).map(Into::into).or_input(text)
}

/// sbatch splits a directive at spaces, which is right for `-p gpu` but not inside the value of `--comment=a b`.
pub(super) fn directive(option: &str) -> String {
    match option.split_once('=') {
        Some((name, value))
            if !name.contains(' ') && !value.contains(" -") && value.contains([' ', '"', '\'', '#', '\\']) =>
        {
            format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
        }
        _ => option.into(),
    }
}

/// A job's id, and the cluster that took it.
struct Accepted {
    id: String,
    cluster: Option<String>,
}

impl Accepted {
    /// Reads `ID` or `ID;CLUSTER`.
    fn from_line(line: &str) -> Option<Self> {
        let mut parts = line.trim().splitn(2, ';');
        let id = parts.next().filter(|id| id.parse::<u64>().is_ok())?;
        let cluster = parts.next().filter(|name| !name.is_empty());
        let is_prose = cluster.is_some_and(|name| name.contains(' '));
        (!is_prose).then(|| Self { id: id.into(), cluster: cluster.map(Into::into) })
    }
}

fn sbatch(options: &[String], script: &Path, arguments: &[&str]) -> Result<Accepted> {
    let run = Command::new("sbatch")
        .arg("--parsable")
        .args(options)
        .arg(Path::new(".").join(script))
        .args(arguments)
        .output();
    let output = run.or_failed("cannot run sbatch (is this a Slurm cluster? --print-script needs none)")?;
    if !output.status.success() {
        return Err(Error::Failed(format!(
            "sbatch refused the job: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    // A site's wrapper may print lines of its own.
    let printed = String::from_utf8_lossy(&output.stdout);
    printed.lines().rev().find_map(Accepted::from_line).ok_or_else(|| {
        Error::Failed(format!("sbatch printed no job id, so see `squeue` before trying again: {}", printed.trim()))
    })
}
