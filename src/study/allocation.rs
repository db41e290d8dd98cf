//! What a user's options for sbatch ask for.

/// sbatch's variables that stand for options which matter here.
const VARIABLES: [(&str, &str); 7] = [
    ("SBATCH_GPUS", "--gpus"),
    ("SBATCH_GPUS_PER_NODE", "--gpus-per-node"),
    ("SBATCH_GPUS_PER_TASK", "--gpus-per-task"),
    ("SBATCH_GRES", "--gres"),
    ("SBATCH_TRES_PER_TASK", "--tres-per-task"),
    ("SBATCH_CPUS_PER_GPU", "--cpus-per-gpu"),
    ("SBATCH_EXCLUSIVE", "--exclusive"),
];
/// A GPU, and Slurm's two ways to share one.
const GPU_RESOURCES: [&str; 3] = ["gpu", "shard", "mps"];
const CPU_OPTIONS: [&str; 5] = ["-c", "--cpus-per-task", "--cpus-per-gpu", "--mincpus", "--exclusive"];

/// Options for sbatch, each with its value.
pub struct Allocation(Vec<(String, String)>);

impl Allocation {
    /// Reads the values of `--sbatch`, each of which may hold several options, and sbatch's variables.
    pub fn new(sbatch: &[String]) -> Self {
        let mut options: Vec<(String, String)> = Vec::new();
        for word in sbatch.iter().flat_map(|option| shlex::split(&super::slurm::directive(option))).flatten() {
            let (name, value) = match options.last_mut() {
                _ if word.starts_with("--") => word.split_once('=').unwrap_or((&word, "")),
                Some((_, value)) if !word.starts_with('-') => {
                    value.push_str(&word);
                    continue;
                }
                _ => word.split_at_checked(2).unwrap_or((&word, "")),
            };
            options.push((name.into(), value.into()));
        }
        let set =
            VARIABLES.iter().filter_map(|(variable, name)| Some((name.to_string(), std::env::var(variable).ok()?)));
        Self(options.into_iter().chain(set).collect())
    }

    pub fn has_gpu(&self) -> bool {
        self.0.iter().any(|(name, _)| name == "-G" || name.starts_with("--gpus"))
            || self.resources().any(|resource| GPU_RESOURCES.contains(&resource))
    }

    pub fn has_cpu_count(&self) -> bool {
        self.0.iter().any(|(name, _)| CPU_OPTIONS.contains(&name.as_str()))
            || self.resources().any(|resource| resource == "cpu")
    }

    /// The option that adds one GPU. A later `--gres` replaces an earlier one, so it repeats the user's.
    pub fn option_for_one_gpu(&self) -> String {
        match self.last("--gres").filter(|list| *list != "none") {
            Some(list) => format!("--gres={list},gpu:1"),
            None => "--gres=gpu:1".into(),
        }
    }

    fn last(&self, option: &str) -> Option<&str> {
        self.0.iter().rfind(|(name, _)| name == option).map(|(_, value)| value.as_str())
    }

    /// The names in lists such as `gpu:a100:2,scratch:10G` and `cpu=4,gres/gpu=1`.
    fn resources(&self) -> impl Iterator<Item = &str> {
        let lists = ["--gres", "--tres-per-task"].into_iter().filter_map(|option| self.last(option));
        let entries = lists.flat_map(|list| list.split(','));
        entries.filter_map(|entry| entry.split([':', '=', '/']).find(|part| *part != "gres"))
    }
}
