//! Study files: TOML whose keys are the flags of a command.

use super::grid::{self, SettingsGrid};
use crate::control::Control;
use crate::error::{Context, Result, refuse, require, suggestion};
use crate::net::data::DataOrigin;
use crate::particles::model::Model;
use crate::store::Reader;
use include_dir::{Dir, include_dir};
use std::path::{Path, PathBuf};
use toml::{Table, Value};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/data/studies");

const MAX_FILES: usize = 100;
/// Settings that may name a file, which is then relative to the study.
const PATH_KEYS: [&str; 4] = ["model", "data", "test_data", "init"];

/// A study's grids, with those of the studies that it includes.
pub struct Study {
    pub name: String,
    pub is_built_in: bool,
    pub grids: Vec<SettingsGrid>,
}

impl Study {
    /// Reads a built-in study, a study file, or the `config` of a result.
    pub fn load(name: &str, control: &Control) -> Result<Self> {
        let mut grids = Vec::new();
        read(name, Path::new(""), &mut 0, &mut grids, control)?;
        require!(!grids.is_empty(), "{name} describes no runs");
        let is_built_in = built_in(name).is_some();
        Ok(Self { is_built_in, name: Path::new(name).file_stem().unwrap_or_default().to_string_lossy().into(), grids })
    }
}

fn read(
    name: &str,
    base: &Path,
    files_read: &mut usize,
    grids: &mut Vec<SettingsGrid>,
    control: &Control,
) -> Result<()> {
    *files_read += 1;
    require!(*files_read <= MAX_FILES, "more than {MAX_FILES} studies are included; does {name} include itself?");
    let (text, folder) = match source(name, base)? {
        StudySource::Text { text, folder } => (text, folder),
        // Its paths are absolute, and it holds its model's text.
        StudySource::Result(result) => {
            grids.push(SettingsGrid::new(result.table("config")?, result.table("identity")?));
            return Ok(());
        }
    };
    let mut shared = with_plain_keys(text.parse().or_input(name)?, name)?;
    shared.remove("description");
    let includes = shared.remove("include").map(listed).unwrap_or_default();
    if !includes.is_empty() && !shared.is_empty() && !shared.contains_key("runs") {
        control.note(format_args!("{name}: its keys make runs of their own; to change the included runs, use --with"));
    }
    for included in includes {
        let Value::String(included) = included else {
            refuse!("{name}: `include` lists the names or paths of studies")
        };
        read(&included, &folder, files_read, grids, control)?;
    }
    let alone = || if shared.is_empty() { Vec::new() } else { vec![Value::Table(Table::new())] };
    for block in shared.get("runs").cloned().map_or_else(alone, listed) {
        let Value::Table(block) = block else {
            refuse!("{name}: `runs` holds tables of settings, each written [[runs]]")
        };
        let mut grid = shared.clone();
        grid.remove("runs");
        grid::overwrite(&mut grid, &with_plain_keys(block, name)?);
        if grid.contains_key("model_source") && folder != Path::new("") {
            // The table that a model's text names is looked for beside the model.
            grid.entry("model").or_insert("model".into());
        }
        for (key, value) in grid.iter_mut().filter(|(key, _)| PATH_KEYS.contains(&key.as_str())) {
            anchor(key, value, &folder).or_input(name)?;
        }
        grids.push(SettingsGrid::new(grid, Table::new()));
    }
    Ok(())
}

enum StudySource {
    /// A study, and the folder that its paths start from.
    Text {
        text: String,
        folder: PathBuf,
    },
    Result(Reader),
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.get_file(format!("{name}.toml"))?.contents_utf8()
}

fn source(name: &str, base: &Path) -> Result<StudySource> {
    if let Some(text) = built_in(name) {
        return Ok(StudySource::Text { text: text.into(), folder: PathBuf::new() });
    }
    let path = base.join(name);
    if !path.exists() {
        let known: Vec<&str> = BUILT_IN.files().filter_map(|file| file.path().file_stem()?.to_str()).collect();
        refuse!(
            "{} is neither a file nor a built-in study ({}){}",
            path.display(),
            known.join(", "),
            suggestion(name, known.clone())
        );
    }
    // A result may have any name, but a pipe can be opened only once.
    if path.extension().is_some_and(|ending| ending == "h5") || (path.is_file() && Reader::open(&path).is_ok()) {
        return Reader::open(&path).map(StudySource::Result);
    }
    let text = std::fs::read_to_string(&path).or_input(format_args!("cannot read {} as UTF-8 TOML", path.display()))?;
    Ok(StudySource::Text { text, folder: path.parent().unwrap_or(base).into() })
}

/// `step-size`, as the flag is spelt, is as good as `step_size`.
fn with_plain_keys(table: Table, name: &str) -> Result<Table> {
    let mut plain = Table::new();
    for (key, value) in table {
        require!(plain.insert(key.replace('-', "_"), value).is_none(), "{name}: `{key}` is set twice");
    }
    Ok(plain)
}

fn listed(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { vec![value] }
}

/// Makes a path start from the study's folder, whether or not anything is there.
fn anchor(key: &str, value: &mut Value, folder: &Path) -> Result<()> {
    let text = match value {
        Value::Array(items) => return items.iter_mut().try_for_each(|item| anchor(key, item, folder)),
        Value::String(text) => text,
        _ => refuse!("`{key} = {value}` must be a name or a path, in quotes"),
    };
    let beside = folder.join(&*text);
    let is_built_in = match key {
        "data" => DataOrigin::of(Some(Path::new(text))) == DataOrigin::Synthetic,
        "model" if !beside.is_file() && !text.contains(['.', '/']) => {
            // The command would take that file in place of the built-in model.
            require!(
                !Path::new(text).is_file(),
                "the file `{text}` is in the current folder, and a study's paths start from its own; move the file \
                 beside the study, or run from another folder if the built-in model is meant"
            );
            Model::built_in(text).is_ok()
        }
        _ => false,
    };
    if !is_built_in {
        *text = beside.to_string_lossy().into();
    }
    Ok(())
}
