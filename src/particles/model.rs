//! Finding a model by name or path, with its parameters and its table.

use super::table::{Dialect, Sheet, Table};
use crate::error::{Context, Result, refuse, require, suggestion};
use crate::formula::{Code, Column, Definition, Expr, Formula, Graph, Input, ModelFile};
use crate::number;
use crate::store::{Reader, RunSpec};
use clap::Args;
use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/data/models");

const DEFAULT_MODEL: &str = "figure1";
const MAX_MODEL_BYTES: u64 = 4 << 20;
const MAX_TABLE_BYTES: u64 = 4 << 30;
/// A longer parameter is known by its hash in a run's identity.
const MOST_SHOWN_VALUES: usize = 8;

/// Which model, and its parameters.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Model")]
pub struct ModelOptions {
    #[arg(help = format!("A model file, or one of {} [default: {DEFAULT_MODEL}]", built_in_names().join(", ")))]
    pub model: Option<String>,
    /// MODEL as a flag, which is how a study file gives it.
    #[arg(long = "model", hide = true, conflicts_with = "model")]
    pub named_model: Option<String>,
    /// The text of a model file, in place of MODEL's
    #[arg(long, value_name = "TOML", allow_hyphen_values = true)]
    pub model_source: Option<String>,
    /// The table of a finite sum, in place of the one that the model names
    #[arg(long, value_name = "CSV")]
    pub data: Option<PathBuf>,
    /// How to read the table, where it could be read in two ways; may be repeated [keys: separator, decimal, header,
    /// row_names, comments, skip, footer]
    #[arg(long, value_name = "KEY=VALUE", value_parser = table_key)]
    pub table: Vec<(String, toml::Value)>,
    /// A parameter's value, or its values separated by commas; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub set: Vec<(String, Vec<f64>)>,
}

fn assignment(text: &str) -> Result<(String, Vec<f64>), String> {
    let (name, values) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    let values = values.replace(['[', ']'], "").split(',').map(number::finite).collect::<Result<_, _>>()?;
    Ok((name.trim().into(), values))
}

fn table_key(text: &str) -> Result<(String, toml::Value), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().replace('-', "_"), value.parse().unwrap_or_else(|_| value.into())))
}

fn built_in_names() -> Vec<&'static str> {
    let mut names: Vec<_> = BUILT_IN.files().filter_map(|file| file.path().to_str()?.strip_suffix(".toml")).collect();
    names.sort_unstable();
    names
}

/// Numbers as a list flag takes them.
pub(super) fn comma_separated(values: impl IntoIterator<Item = impl ToString>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(",")
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (file, mut bytes) = (std::fs::File::open(path).or_input(path.display())?, Vec::new());
    let size = file.metadata().map_or(0, |facts| facts.len());
    if size <= limit {
        file.take(limit + 1).read_to_end(&mut bytes).or_input(path.display())?;
    }
    require!(
        size.max(bytes.len() as u64) <= limit,
        "{} is larger than the limit of {} MiB",
        path.display(),
        limit >> 20
    );
    Ok(bytes)
}

impl ModelOptions {
    /// These options, with the model and parameters of an earlier result if they name none. Its table must be as it
    /// was, unless these options name one or say how to read it.
    pub(super) fn or_those_of(&self, earlier: &Reader) -> Result<Self> {
        if self.model.is_some() || self.named_model.is_some() || self.model_source.is_some() {
            return Ok(self.clone());
        }
        let config = earlier.table("config")?;
        let text = |key: &str| config.get(key).and_then(toml::Value::as_str).map(String::from);
        let parameter = |(name, value): (&String, &toml::Value)| {
            let values = value.as_str().map_or_else(|| value.to_string(), String::from);
            assignment(&format!("{name}={values}")).map_err(|cause| earlier.damaged(cause))
        };
        let set = config.get("set").and_then(toml::Value::as_table).into_iter().flatten().map(parameter);
        let table = config.get("table").and_then(toml::Value::as_table).filter(|_| self.data.is_none());
        let options = Self {
            model: text("model"),
            named_model: None,
            model_source: text("model_source"),
            data: self.data.clone().or(text("data").map(PathBuf::from)),
            table: table.cloned().into_iter().flatten().chain(self.table.clone()).collect(),
            set: set.collect::<Result<_>>()?,
        };
        if let (None, [], Some(path)) = (&self.data, &self.table[..], &options.data) {
            let digest = options.load()?.table.map(|table| table.digest().into());
            require!(
                digest.as_ref() == earlier.table("identity")?.get("data"),
                "{} no longer gives the numbers that the run of --init read; to go on with it as it is now, name it with --data",
                path.display()
            );
        }
        Ok(Self { set: [&options.set[..], &self.set].concat(), ..options })
    }

    pub fn load(&self) -> Result<Model> {
        let given = self.model.as_deref().or(self.named_model.as_deref());
        let name = given.unwrap_or(if self.model_source.is_some() { "model" } else { DEFAULT_MODEL });
        self.load_named(name, given.is_some() && Path::new(name).is_file())
    }

    fn load_named(&self, name: &str, is_file: bool) -> Result<Model> {
        let built_in = BUILT_IN.get_file(format!("{name}.toml")).filter(|_| !is_file);
        let source = match (&self.model_source, built_in) {
            (Some(source), _) => source.clone(),
            (_, Some(file)) => String::from_utf8_lossy(file.contents()).into(),
            _ if !Path::new(name).exists() => {
                let names = built_in_names();
                refuse!(
                    "`{name}` is neither a file nor a built-in model ({}){}",
                    names.join(", "),
                    suggestion(name, names.clone())
                )
            }
            _ => {
                let bytes = read(Path::new(name), MAX_MODEL_BYTES)?;
                require!(!bytes.contains(&0), "{name} is not UTF-8 text; a model is a TOML file");
                String::from_utf8_lossy(&bytes).into()
            }
        };
        let mut file = ModelFile::parse(&source).or_input(name)?;
        for (parameter, values) in &self.set {
            file.set(parameter, values).or_input("--set")?;
        }
        let mut options =
            Self { model: Some(name.into()), named_model: None, model_source: Some(source), ..self.clone() };
        if !file.is_finite_sum() {
            require!(self.data.is_none(), "--data is for a model with a `loss`, and {name} has none");
            require!(self.table.is_empty(), "--table is for a model with a `loss`, and {name} has none");
            return Ok(Model { definition: file.resolve(Vec::new()).or_input(name)?, table: None, options });
        }

        let path = match (&self.data, &file.data) {
            (Some(path), _) => path.clone(),
            (None, Some(data)) => Path::new(name).with_file_name(data),
            (None, None) => refuse!("{name}: `loss` needs `data`, the path of a CSV table, or else --data"),
        };
        let bytes = match built_in.filter(|_| self.data.is_none()).and_then(|_| BUILT_IN.get_file(&path)) {
            Some(table) => Cow::Borrowed(table.contents()),
            None => {
                options.data = Some(std::path::absolute(&path).or_input(path.display())?);
                Cow::Owned(read(&path, MAX_TABLE_BYTES)?)
            }
        };
        let mut keys = file.dialect.clone();
        keys.extend(self.table.clone());
        let dialect: Dialect =
            keys.try_into().map_err(|cause| cause.to_string().trim().replace('\n', " ")).or_input("`table`")?;
        let (text, is_by_place) = (String::from_utf8_lossy(&bytes), file.reads_by_place());
        let sheet = Sheet::open(&text, dialect, &file.column_names()).or_input(path.display())?;
        let definition = file.resolve(sheet.header.clone()).or_input(name)?;
        require!(!definition.used_columns.is_empty(), "{name}: `loss` uses no column of {}", path.display());
        let table = sheet.read(&definition.used_columns, is_by_place).or_input(path.display())?;
        Ok(Model { definition, table: Some(table), options })
    }
}

/// A model, ready to run.
#[derive(Debug, Clone)]
pub struct Model {
    pub definition: Definition,
    /// The rows of a finite sum.
    pub table: Option<Table>,
    /// The options that give this model again, from any folder.
    options: ModelOptions,
}

impl Model {
    /// A built-in model, whatever files the current folder holds.
    pub fn built_in(name: &str) -> Result<Self> {
        ModelOptions::default().load_named(name, false)
    }

    /// A built-in model's name, or a file's without its folder.
    pub fn name(&self) -> String {
        let name = Path::new(self.options.model.as_deref().unwrap_or_default());
        name.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub fn dimension(&self) -> usize {
        self.definition.file.dimension
    }

    /// The model's file and its table's, where they are not built in.
    pub fn files(&self) -> Vec<PathBuf> {
        let model = self.options.model.as_ref().map(PathBuf::from).filter(|path| path.is_file());
        model.into_iter().chain(self.options.data.clone()).collect()
    }

    /// How many rows and which columns of the table were read, such as "64 rows of dose, response".
    pub fn table_summary(&self) -> Option<String> {
        let table = self.table.as_ref()?;
        let mut columns: Vec<(usize, &Column)> = self.definition.used_columns.iter().enumerate().collect();
        columns.sort_by_key(|(_, column)| column.place);
        let describe = |&(cell, Column { place, label }): &(usize, &Column)| {
            let name = match self.definition.columns[*place].as_str() {
                "" => format!("row[{place}]"),
                name => name.into(),
            };
            let Some(label) = label else { return name };
            format!("{name} == '{label}' (in {})", (0..table.rows).map(|row| table.row(row)[cell]).sum::<f64>())
        };
        let (rows, columns) =
            (if table.rows == 1 { "row" } else { "rows" }, columns.iter().map(describe).collect::<Vec<_>>());
        Some(format!("{} {rows} of {}", table.rows, columns.join(", ")))
    }

    /// Whether the model or one of these formulas is computed in another form than it was written in, so as not to
    /// overflow. That rounds otherwise than release 0.1.0 did.
    pub fn is_stabilised<'t>(&self, observables: impl IntoIterator<Item = &'t str>) -> bool {
        let graph = Graph::default();
        let model = self.definition.instance(&graph);
        let x: Vec<Expr> = (0..self.dimension()).map(|field| graph.input(Input::State(field))).collect();
        let build = |text| model.value(&Formula::parse("formula", text)?, &x, graph.input(Input::Step));
        self.definition.is_stabilised
            || observables.into_iter().any(|text| build(text).is_ok() && model.is_stabilised())
    }

    /// Makes the model part of a run's settings. Comments, layout and paths are no part of its identity.
    pub fn describe(&self, spec: &mut RunSpec) {
        let ModelOptions { model, model_source, data, table, set, .. } = &self.options;
        spec.repeat_with("model", model.clone().unwrap_or_default());
        spec.repeat_with("model_source", model_source.clone().unwrap_or_default());
        if let Some(data) = data {
            spec.repeat_with("data", data.to_string_lossy().as_ref());
        }
        if !table.is_empty() {
            spec.repeat_with("table", table.iter().cloned().collect::<toml::Table>());
        }
        let value = |values: &[f64]| {
            if let [only] = values { toml::Value::from(*only) } else { comma_separated(values).into() }
        };
        if !set.is_empty() {
            spec.repeat_with(
                "set",
                set.iter().map(|(name, values)| (name.clone(), value(values))).collect::<toml::Table>(),
            );
        }

        let digest = |bytes: &[u8]| hex::encode(&Sha256::digest(bytes)[..8]);
        let mut formulas: Vec<_> =
            self.definition.file.formulas.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        formulas.sort();
        spec.identify("model", digest(formulas.concat().as_bytes()));
        for parameter in &self.definition.file.parameters {
            let values = &parameter.values[..];
            let shown = if values.len() > MOST_SHOWN_VALUES {
                digest(bytemuck::cast_slice(values)).into()
            } else {
                value(values)
            };
            spec.identify(&format!("parameter {}", parameter.name), shown);
        }
        if let Some(table) = &self.table {
            spec.identify("data", table.digest());
        }
    }

    pub fn evaluator(&self) -> Result<Evaluator<'_>> {
        let graph = Graph::default();
        let model = self.definition.instance(&graph);
        let x: Vec<Expr> = (0..self.dimension()).map(|field| graph.input(Input::State(field))).collect();
        let theta: Vec<Expr> = (0..self.definition.thetas).map(|draw| graph.input(Input::Draw(draw))).collect();
        let time = graph.input(Input::Step);
        let (drift, noise) = (model.drift(&x, time, graph.input(Input::Slot))?, model.noise(&x, time, &theta)?);
        Ok(Evaluator { table: self.table.as_ref(), drift: Code::new(&drift), noise: Code::new(&noise) })
    }
}

/// A model at single points, in f64 and at time 0.
pub struct Evaluator<'m> {
    table: Option<&'m Table>,
    drift: Code,
    noise: Code,
}

impl Evaluator<'_> {
    /// −∇U; for a finite sum, the mean over every row.
    pub fn drift(&self, x: &[f64]) -> Vec<f64> {
        let rows = self.table.map_or(1, |table| table.rows);
        (0..rows).fold(vec![0.0; x.len()], |sum, row| {
            sum.iter().zip(self.row_gradient(x, row)).map(|(sum, slope)| sum - slope / f64::from(rows)).collect()
        })
    }

    /// ∇Uᵢ of one row of a finite sum; ∇U for any other model.
    pub fn row_gradient(&self, x: &[f64], row: u32) -> Vec<f64> {
        let cells = self.table.map_or(&[][..], |table| table.row(row));
        self.drift.evaluate(|input| Self::read(input, x, &[]), cells).into_iter().map(|drift| -drift).collect()
    }

    /// ξ(x, θ), for [`Definition::thetas`] values of θ.
    pub fn noise(&self, x: &[f64], theta: &[f64]) -> Vec<f64> {
        self.noise.evaluate(|input| Self::read(input, x, theta), &[])
    }

    fn read(input: Input, x: &[f64], theta: &[f64]) -> f64 {
        match input {
            Input::State(coordinate) => x[coordinate],
            Input::Draw(draw) => theta[draw],
            _ => 0.0,
        }
    }
}
