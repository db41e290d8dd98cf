//! Model files: their keys and their syntax.

use super::Formula;
use super::boundary::{BOUNDARY_KEYS, Enclosure};
use super::parse::is_name_letter;
use super::parts::Parts;
use super::symbols::{MAX_THETAS, Parameter, RESERVED, Variable};
use crate::error::{Context, Result, refuse, require, suggestion};
use std::collections::HashSet;
use toml::{Table, Value};

pub const MAX_DIMENSION: usize = 1 << 20;
/// The most coordinates of a model whose arrays are written out, and that results show one by one.
pub const SMALL_DIMENSION: usize = 64;
/// From this many on, a finite sum that is written with arrays is faster if they are kept whole.
const FEWEST_IN_WHOLE_SUM: usize = 16;
const MAX_DEFINITIONS: usize = 1000;
#[rustfmt::skip]
const KEYS: [&str; 18] = [
    "description", "dimension", "variables", "potential", "drift", "loss", "log_density", "log_prior", "log_likelihood",
    "data", "table", "diffusion", "noise", "calculus", "walls", "periodic", "define", "parameters",
];
const ABOVE: &str = "above [parameters], [variables] and [define]";

#[derive(Debug, Clone)]
pub(super) enum Force {
    Potential(Formula),
    Drift(Vec<Formula>),
    Loss(Formula),
    LogDensity(Formula),
    /// Without a prior, that is flat.
    Posterior {
        log_prior: Option<Formula>,
        log_likelihood: Formula,
    },
}

#[derive(Debug, Clone)]
pub(super) enum NoiseFormulas {
    None,
    /// One formula may also be a whole matrix.
    Diagonal(Vec<Formula>),
    Rows(Vec<Vec<Formula>>),
    General(Vec<Formula>),
}

/// A model file whose keys and syntax are right.
#[derive(Debug, Clone)]
pub struct ModelFile {
    pub dimension: usize,
    /// The named parts of the position, if it has them.
    pub variables: Vec<Variable>,
    pub parameters: Vec<Parameter>,
    /// The path of a finite sum's table, unless that is left to the caller.
    pub data: Option<String>,
    /// The keys that say how to read it.
    pub dialect: Table,
    /// Every key that decides a run, other than the parameters.
    pub formulas: Table,
    pub is_stratonovich: bool,
    pub(super) parts: Parts,
    pub(super) force: Force,
    pub(super) noise: NoiseFormulas,
    pub(super) enclosures: Vec<Enclosure>,
}

impl ModelFile {
    pub fn parse(source: &str) -> Result<Self> {
        let mut table: Table = source.parse().or_input("it is not valid TOML")?;
        if let Some(key) = table.keys().find(|key| !KEYS.contains(&key.as_str())) {
            let hint = Some(suggestion(key, KEYS)).filter(|hint| !hint.is_empty());
            let homes = "; a parameter belongs under [parameters], and a named formula under [define]";
            refuse!("unknown key `{key}`{}", hint.unwrap_or(homes.into()));
        }
        let parameters = section(&table, "parameters", "value")?.map(parameter).collect::<Result<_>>()?;
        table.remove("parameters");
        let variables = variables(&table)?;
        let dimension = match (table.get("dimension").map(Value::as_integer), variables.last()) {
            (None, last) => last.map_or(1, |last| last.coordinates.end),
            (Some(_), Some(_)) => refuse!("give `dimension` or [variables], not both"),
            (Some(Some(dimension)), _) if (1..=MAX_DIMENSION as i64).contains(&dimension) => dimension as usize,
            _ => refuse!("`dimension` must be a whole number from 1 to {MAX_DIMENSION}"),
        };
        let mut parts = Parts::default();
        for (name, value) in section(&table, "define", "\"formula\"")? {
            require!(parts.all.len() < MAX_DEFINITIONS, "a model may have at most {MAX_DEFINITIONS} definitions");
            check_name(name, "definition", &table)?;
            require!(!value.is_array(), "`define.{name}` must be one formula, in quotes{}", hint_of_key(name));
            parts.push(name, Formula::of_toml(&format!("define.{name}"), value)?);
        }
        let force = Force::parse(&table, dimension)?;
        let is_sum = force.row_formula().is_some();
        if let Some(key) = ["data", "table"].into_iter().find(|key| !is_sum && table.contains_key(*key)) {
            refuse!("`{key}` is for a model with a `loss` or a `log_likelihood`");
        }
        let data = match table.remove("data") {
            None => None,
            Some(Value::String(path)) => Some(path),
            Some(_) => refuse!("`data` must be the path of a CSV table, in quotes"),
        };
        let dialect = match table.remove("table") {
            None => Table::new(),
            Some(Value::Table(keys)) => keys,
            Some(_) => refuse!("`table` holds keys such as `table.header = false`; the table's path is `data`"),
        };
        let noise = NoiseFormulas::parse(&table, &force, dimension)?;
        let is_stratonovich =
            match table.get("calculus").map(|name| name.as_str().unwrap_or("").to_lowercase()).as_deref() {
                None | Some("ito" | "itô") => false,
                Some("stratonovich") => true,
                _ => refuse!("`calculus` must be \"ito\" or \"stratonovich\""),
            };
        require!(
            !is_stratonovich || table.contains_key("diffusion"),
            "`calculus` says how to read a `diffusion`, and this model has none"
        );
        let enclosures = Enclosure::parse_all(&table, dimension, &variables)?;
        table.remove("description");
        let file = Self {
            dimension,
            variables,
            parameters,
            data,
            dialect,
            formulas: table,
            is_stratonovich,
            parts,
            force,
            noise,
            enclosures,
        };
        file.check_own_names()?;
        Ok(file)
    }

    /// Replaces a parameter's values, keeping its shape.
    pub fn set(&mut self, name: &str, values: &[f64]) -> Result<()> {
        let hint = suggestion(name, self.parameters.iter().map(|parameter| parameter.name.as_str()));
        let Some(parameter) = self.parameters.iter_mut().find(|parameter| parameter.name == name) else {
            refuse!("the model has no parameter `{name}`{hint}");
        };
        let length = parameter.values.len();
        require!(values.len() == length, "the parameter `{name}` has {length} values, and {} were given", values.len());
        parameter.values = values.into();
        Ok(())
    }

    /// Whether it has a `loss` or a `log_likelihood`, and so needs a table.
    pub fn is_finite_sum(&self) -> bool {
        self.force.row_formula().is_some()
    }

    /// The key whose formula reads the table.
    pub fn row_key(&self) -> &'static str {
        if self.force.is_posterior() { "log_likelihood" } else { "loss" }
    }

    /// Whether a column is read as `row[k]`.
    pub fn reads_by_place(&self) -> bool {
        self.row_names().contains(&"row")
    }

    /// The names in the loss that may be columns.
    pub fn column_names(&self) -> Vec<&str> {
        let mut seen: HashSet<&str> = self.own_names().chain(RESERVED).collect();
        self.row_names().into_iter().filter(|name| seen.insert(name)).collect()
    }

    /// How a formula writes each coordinate.
    pub fn coordinate_names(&self) -> Vec<String> {
        match (&self.variables[..], self.dimension) {
            ([], 1) => vec!["x".into()],
            ([], dimension) => (0..dimension).map(|place| format!("x[{place}]")).collect(),
            (variables, _) => variables.iter().flat_map(Variable::element_names).collect(),
        }
    }

    /// For each way to build it that is worth trying, in turn, whether arrays are kept whole. The choice decides how a
    /// run is rounded and which words it draws, so it depends on the model alone.
    pub(super) fn ways_to_build(&self) -> &'static [bool] {
        let formulas = self.equations().into_iter().chain(self.parts.all.iter().map(|part| &part.formula));
        let has_arrays = self.variables.iter().any(|variable| !variable.shape.is_empty())
            || formulas.into_iter().any(|formula| formula.root.has_arrays());
        let has_plain_noise = match &self.noise {
            NoiseFormulas::Diagonal(formulas) => formulas.len() == 1,
            other => matches!(other, NoiseFormulas::None),
        };
        match self.dimension {
            dimension if dimension > SMALL_DIMENSION => &[true],
            FEWEST_IN_WHOLE_SUM.. if has_arrays && has_plain_noise && self.is_finite_sum() => &[true, false],
            // `theta` has another length when it is kept whole.
            _ if has_arrays && !matches!(self.noise, NoiseFormulas::General(_)) => &[false, true],
            _ => &[false],
        }
    }

    /// Those of its parameters, variables and definitions.
    pub(super) fn own_names(&self) -> impl Iterator<Item = &str> {
        super::symbols::own_names(&self.parameters, &self.variables, &self.parts)
    }

    /// The formulas of the drift and the noise.
    pub(super) fn equations(&self) -> Vec<&Formula> {
        let force: Vec<_> = match &self.force {
            Force::Potential(one) | Force::Loss(one) | Force::LogDensity(one) => vec![one],
            Force::Drift(all) => all.iter().collect(),
            Force::Posterior { log_prior, log_likelihood } => log_prior.iter().chain([log_likelihood]).collect(),
        };
        let noise = match &self.noise {
            NoiseFormulas::None => Vec::new(),
            NoiseFormulas::Diagonal(all) | NoiseFormulas::General(all) => all.iter().collect(),
            NoiseFormulas::Rows(rows) => rows.iter().flatten().collect(),
        };
        [force, noise].concat()
    }

    fn row_names(&self) -> Vec<&str> {
        self.force.row_formula().map_or(Vec::new(), |formula| self.parts.names_in(formula))
    }

    /// TOML gives a key to the table above it, where a prior or a wall would silently have no effect.
    fn check_own_names(&self) -> Result<()> {
        let mut seen = HashSet::new();
        for name in self.own_names() {
            require!(seen.insert(name), "`{name}` is named twice among the parameters, variables and definitions");
            let is_key = BOUNDARY_KEYS.contains(&name)
                || self.parts.places.contains_key(name) && KEYS.contains(&name) && name != "loss";
            let is_used = || self.equations().iter().any(|formula| self.parts.names_in(formula).contains(&name));
            require!(
                !is_key || self.formulas.contains_key(name) || is_used(),
                "no formula uses `{name}`{}",
                hint_of_key(name)
            );
        }
        Ok(())
    }
}

impl Force {
    fn parse(table: &Table, dimension: usize) -> Result<Self> {
        let formula = |key: &str| Formula::of_toml(key, &table[key]);
        let keys = ["potential", "drift", "loss", "log_density", "log_likelihood"];
        let given: Vec<&str> = keys.into_iter().filter(|key| table.contains_key(*key)).collect();
        let log_prior = table.contains_key("log_prior").then(|| formula("log_prior")).transpose()?;
        Ok(match given[..] {
            [key @ "log_likelihood"] => Self::Posterior { log_prior, log_likelihood: formula(key)? },
            [] | [_] if log_prior.is_some() => {
                refuse!("`log_prior` goes with a `log_likelihood`, {ABOVE}; without a table, give `log_density` alone")
            }
            [key @ "potential"] => Self::Potential(formula(key)?),
            [key @ "drift"] => Self::Drift(vector(key, &table[key], dimension)?),
            [key @ "loss"] => Self::Loss(formula(key)?),
            [key] => Self::LogDensity(formula(key)?),
            _ => refuse!(
                "a model needs exactly one of `potential`, `drift`, `loss`, `log_density` and `log_likelihood`, {ABOVE}"
            ),
        })
    }

    pub fn is_posterior(&self) -> bool {
        matches!(self, Self::LogDensity(_) | Self::Posterior { .. })
    }

    fn row_formula(&self) -> Option<&Formula> {
        match self {
            Self::Loss(formula) | Self::Posterior { log_likelihood: formula, .. } => Some(formula),
            _ => None,
        }
    }
}

impl NoiseFormulas {
    fn parse(table: &Table, force: &Force, dimension: usize) -> Result<Self> {
        Ok(match (table.get("diffusion"), table.get("noise")) {
            (None, None) if force.is_posterior() => Self::Diagonal(vec![Formula::parse("diffusion", "sqrt(2)")?]),
            _ if force.is_posterior() => {
                refuse!(
                    "a log density takes no `diffusion` or `noise`: only sqrt(2) samples it, and --noise-scale tempers it"
                )
            }
            (Some(_), Some(_)) => refuse!("give `diffusion` or `noise`, not both"),
            (Some(Value::Array(rows)), _) if rows.iter().any(Value::is_array) => Self::Rows(matrix(rows, dimension)?),
            (Some(diagonal), _) => Self::Diagonal(vector("diffusion", diagonal, dimension)?),
            (_, Some(noise)) => Self::General(vector("noise", noise, dimension)?),
            _ if force.row_formula().is_some() => Self::None,
            _ => refuse!("the model has no noise; add `diffusion = \"1\"` or a `noise`, {ABOVE}"),
        })
    }
}

/// The entries of a table such as `[parameters]`, each of which has a value of this `kind`.
fn section<'t>(
    table: &'t Table,
    key: &str,
    kind: &str,
) -> Result<impl Iterator<Item = (&'t String, &'t Value)> + use<'t>> {
    let entries = table.get(key).map(Value::as_table);
    require!(entries != Some(None), "`{key}` must be a table: write [{key}] and then `name = {kind}` lines");
    Ok(entries.flatten().into_iter().flatten())
}

fn is_free_name(name: &str) -> bool {
    name.chars().all(is_name_letter)
        && name.starts_with(|letter: char| !letter.is_numeric())
        && !RESERVED.contains(&name)
}

/// `theta` is the usual name of a statistical model's unknowns, and means nothing else unless there is a `noise`.
fn check_name(name: &str, kind: &str, table: &Table) -> Result<()> {
    let is_free = is_free_name(name) && name != "None" || name == "theta" && !table.contains_key("noise");
    require!(is_free, "`{name}` cannot be the name of a {kind}{}", hint_of_key(name));
    Ok(())
}

fn hint_of_key(name: &str) -> String {
    if KEYS.contains(&name) { format!("; if it is the model's, move it {ABOVE}") } else { String::new() }
}

fn parameter((name, value): (&String, &Value)) -> Result<Parameter> {
    require!(is_free_name(name), "`{name}` cannot be the name of a parameter{}", hint_of_key(name));
    let (shape, items): (Vec<usize>, Vec<&Value>) = match value.as_array() {
        None => (Vec::new(), vec![value]),
        Some(rows) => match rows.first().and_then(Value::as_array).map(Vec::len) {
            None => (vec![rows.len()], rows.iter().collect()),
            Some(width) => {
                let even = rows.iter().filter_map(Value::as_array).filter(|row| row.len() == width);
                (vec![rows.len(), width], even.flatten().collect())
            }
        },
    };
    let values: Vec<f64> =
        items.into_iter().filter_map(crate::number::of_toml).filter(|value| value.is_finite()).collect();
    require!(
        !values.is_empty() && values.len() == shape.iter().product::<usize>(),
        "the parameter `{name}` must be a finite number, a list of them, or rows of equal length{}",
        hint_of_key(name)
    );
    Ok(Parameter { name: name.clone(), shape, values })
}

fn variables(table: &Table) -> Result<Vec<Variable>> {
    let mut variables = Vec::new();
    let mut end = 0usize;
    for (name, value) in section(table, "variables", "[its shape]")? {
        check_name(name, "variable", table)?;
        let length = |length: &Value| usize::try_from(length.as_integer()?).ok().filter(|length| *length > 0);
        let Some(shape) = value.as_array().and_then(|lengths| lengths.iter().map(length).collect::<Option<Vec<_>>>())
        else {
            refuse!(
                "the variable `{name}` needs a shape, such as [3] or [2, 4], or [] for a number{}",
                hint_of_key(name)
            );
        };
        let start = end;
        end = start.saturating_add(shape.iter().fold(1usize, |size, &length| size.saturating_mul(length)));
        require!(
            end <= MAX_DIMENSION,
            "with `{name}` the variables hold {end} numbers, and a model may have at most {MAX_DIMENSION}"
        );
        variables.push(Variable { name: name.clone(), shape, coordinates: start..end });
    }
    Ok(variables)
}

fn list(label: &str, items: &[Value]) -> Result<Vec<Formula>> {
    items.iter().enumerate().map(|(place, item)| Formula::of_toml(&format!("{label}[{place}]"), item)).collect()
}

/// A formula for each coordinate, or one for them all.
fn vector(label: &str, value: &Value, dimension: usize) -> Result<Vec<Formula>> {
    let Value::Array(items) = value else { return Ok(vec![Formula::of_toml(label, value)?]) };
    require!(items.len() == dimension, "`{label}` has {} entries, and `dimension` is {dimension}", items.len());
    list(label, items)
}

fn matrix(rows: &[Value], dimension: usize) -> Result<Vec<Vec<Formula>>> {
    let width = rows.iter().find_map(Value::as_array).map_or(0, Vec::len);
    require!((1..=MAX_THETAS).contains(&width), "a row of `diffusion` has an entry for each θ: from 1 to {MAX_THETAS}");
    let lists: Vec<_> = rows.iter().filter_map(Value::as_array).collect();
    require!(
        rows.len() == dimension && lists.len() == dimension,
        "`diffusion` as a matrix must have {dimension} rows of {width} entries: a row for each coordinate"
    );
    let row = |(place, items): (usize, &Vec<Value>)| {
        require!(
            items.len() == width,
            "`diffusion[{place}]` has {} entries, and `diffusion[0]` has {width}",
            items.len()
        );
        list(&format!("diffusion[{place}]"), items)
    };
    lists.into_iter().enumerate().map(row).collect()
}
