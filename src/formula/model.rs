//! Model files: their keys, and their formulas as parts of a graph.

use super::parse::is_name_letter;
use super::scope::{MAX_THETAS, RESERVED, Scope};
use super::symbols::{Column, Parameter, Symbols};
use super::{Boundary, Code, Expr, Formula, Graph, Input, Provided, STEP_SIZE};
use crate::error::{Context, Result, refuse, require, suggestion};
use std::collections::HashSet;
use toml::{Table, Value};

pub const MAX_DIMENSION: usize = 64;
const KEYS: [&str; 10] =
    ["description", "dimension", "potential", "drift", "loss", "data", "table", "diffusion", "noise", "parameters"];

#[derive(Debug, Clone)]
enum Force {
    Potential(Formula),
    Drift(Vec<Formula>),
    Loss(Formula),
}

#[derive(Debug, Clone)]
enum NoiseFormulas {
    None,
    Diagonal(Vec<Formula>),
    /// In row-major order.
    Matrix(Vec<Formula>),
    General(Vec<Formula>),
}

/// A model file whose keys and syntax are right.
#[derive(Debug, Clone)]
pub struct ModelFile {
    pub dimension: usize,
    pub parameters: Vec<Parameter>,
    /// The path of a finite sum's table, unless that is left to the caller.
    pub data: Option<String>,
    /// The keys that say how to read it.
    pub dialect: Table,
    /// Every key that decides a run, other than the parameters.
    pub formulas: Table,
    force: Force,
    noise: NoiseFormulas,
}

/// A model whose names all have a meaning.
#[derive(Debug, Clone)]
pub struct Definition {
    pub file: ModelFile,
    /// The θ that a step draws.
    pub thetas: usize,
    /// Whether the noise is a matrix, which may depend on x and t, times θ.
    pub noise_is_linear: bool,
    pub depends_on_time: bool,
    /// Whether the drift or the noise reads `step_size`, which is NaN until it is [provided](Instance::provide).
    pub depends_on_step_size: bool,
    /// Whether it is given by a log prior and a log likelihood, or by a log density.
    pub is_posterior: bool,
    /// Whether the drift is the gradient of a potential, a loss or a log density, with no Stratonovich term added.
    pub has_potential: bool,
    /// One for each coordinate, or none if they are all free.
    pub boundaries: Vec<Boundary>,
    /// Whether a formula is computed in another form than it was written in, so as not to overflow.
    pub is_stabilised: bool,
    /// The columns that the loss reads; [`Op::Cell`](super::Op::Cell) counts along this list.
    pub used_columns: Vec<Column>,
    /// The table's header.
    pub columns: Vec<String>,
    /// The table's rows, once it has been read.
    pub rows: u32,
    /// Those of `--test-data`, which follow them.
    pub test_rows: u32,
}

impl ModelFile {
    pub fn parse(source: &str) -> Result<Self> {
        let mut table: Table = source.parse().or_input("it is not valid TOML")?;
        if let Some(key) = table.keys().find(|key| !KEYS.contains(&key.as_str())) {
            let hint = Some(suggestion(key, KEYS)).filter(|hint| !hint.is_empty());
            refuse!("unknown key `{key}`{}", hint.unwrap_or("; a parameter belongs under [parameters]".into()));
        }
        let parameters = match table.remove("parameters") {
            None => Vec::new(),
            Some(Value::Table(all)) => all.iter().map(Parameter::parse).collect::<Result<_>>()?,
            Some(_) => refuse!("`parameters` must be a table: write [parameters] and then `name = value` lines"),
        };
        let dimension = match table.get("dimension").map_or(Some(1), Value::as_integer) {
            Some(dimension) if (1..=MAX_DIMENSION as i64).contains(&dimension) => dimension as usize,
            _ => refuse!("`dimension` must be a whole number from 1 to {MAX_DIMENSION}"),
        };
        let force = match ["potential", "drift", "loss"].map(|key| table.get(key)) {
            [Some(potential), None, None] => Force::Potential(formula("potential", potential)?),
            [None, Some(drift), None] => Force::Drift(vector("drift", drift, dimension)?),
            [None, None, Some(loss)] => Force::Loss(formula("loss", loss)?),
            _ => refuse!("a model needs exactly one of `potential`, `drift` and `loss`, above any [parameters]"),
        };
        let is_sum = matches!(force, Force::Loss(_));
        if let Some(key) = ["data", "table"].into_iter().find(|key| !is_sum && table.contains_key(*key)) {
            refuse!("`{key}` is for a model with a `loss`");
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
        let noise = match (table.get("diffusion"), table.get("noise")) {
            (Some(_), Some(_)) => refuse!("give `diffusion` or `noise`, not both"),
            (Some(Value::Array(rows)), _) if rows.iter().any(Value::is_array) => {
                NoiseFormulas::Matrix(matrix(rows, dimension)?)
            }
            (Some(diagonal), _) => NoiseFormulas::Diagonal(vector("diffusion", diagonal, dimension)?),
            (_, Some(noise)) => NoiseFormulas::General(vector("noise", noise, dimension)?),
            _ if is_sum => NoiseFormulas::None,
            _ => refuse!("the model has no noise; add `diffusion = \"1\"` or a `noise`, above any [parameters]"),
        };
        table.remove("description");
        Ok(Self { dimension, parameters, data, dialect, formulas: table, force, noise })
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

    /// Whether it has a `loss`, and so needs a table.
    pub fn is_finite_sum(&self) -> bool {
        matches!(self.force, Force::Loss(_))
    }

    /// Whether the loss reads a column as `row[k]`.
    pub fn reads_by_place(&self) -> bool {
        matches!(&self.force, Force::Loss(loss) if loss.root.free_names().contains(&"row"))
    }

    /// The names in the loss that can only be columns.
    pub fn column_names(&self) -> Vec<&str> {
        let Force::Loss(loss) = &self.force else { return Vec::new() };
        let mut seen: HashSet<&str> = self
            .parameters
            .iter()
            .map(|parameter| parameter.name.as_str())
            .chain(RESERVED)
            .chain([STEP_SIZE])
            .collect();
        loss.root.free_names().into_iter().filter(|name| seen.insert(name)).collect()
    }

    /// Checks every name, given the header of the table if there is one.
    pub fn resolve(self, columns: Vec<String>) -> Result<Definition> {
        let thetas = match self.noise {
            NoiseFormulas::None => 0,
            NoiseFormulas::General(_) => MAX_THETAS,
            _ => self.dimension,
        };
        let trial = Definition {
            has_potential: !matches!(self.force, Force::Drift(_)),
            file: self,
            is_posterior: false,
            boundaries: Vec::new(),
            depends_on_step_size: false,
            thetas,
            noise_is_linear: true,
            depends_on_time: false,
            is_stabilised: false,
            used_columns: Vec::new(),
            columns,
            rows: 0,
            test_rows: 0,
        };
        let graph = Graph::default();
        let model = trial.instance(&graph);
        let x: Vec<Expr> = (0..trial.file.dimension).map(|field| graph.input(Input::State(field))).collect();
        let theta: Vec<Expr> = (0..thetas).map(|draw| graph.input(Input::Draw(draw))).collect();
        let time = graph.input(Input::Step);
        let drift = model.drift(&x, time, graph.input(Input::Slot))?;
        let noise = model.noise(&x, time, &theta)?;

        let mut thetas = thetas;
        let mut noise_is_linear = true;
        if let NoiseFormulas::General(_) = trial.file.noise {
            let drawn = Code::new(&noise);
            let highest =
                drawn.inputs().filter_map(|input| if let Input::Draw(draw) = input { Some(draw) } else { None });
            let Some(highest) = highest.max() else { refuse!("`noise` uses no `theta`, so it is not random") };
            thetas = highest + 1;
            noise_is_linear = drawn.is_linear_in_draws();
        }
        let depends_on_time = Code::new(&[drift, noise].concat()).inputs().any(|input| input == Input::Step);
        let mut used: Vec<_> = model.symbols.used_columns.take().into_iter().collect();
        used.sort_by_key(|(_, cell)| *cell);
        let used_columns = used.into_iter().map(|(column, _)| column).collect();
        let is_stabilised = model.is_stabilised();
        let depends_on_step_size = model.symbols.has_read_step_size.get();
        Ok(Definition {
            thetas,
            noise_is_linear,
            depends_on_time,
            depends_on_step_size,
            is_stabilised,
            used_columns,
            ..trial
        })
    }
}

impl Parameter {
    fn parse((name, value): (&String, &Value)) -> Result<Self> {
        let is_name = name.chars().all(is_name_letter) && name.starts_with(|letter: char| !letter.is_numeric());
        require!(is_name && !RESERVED.contains(&name.as_str()), "`{name}` cannot be the name of a parameter");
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
        let hint =
            if KEYS.contains(&name.as_str()) { "; if it is the model's, move it above [parameters]" } else { "" };
        require!(
            !values.is_empty() && values.len() == shape.iter().product::<usize>(),
            "the parameter `{name}` must be a finite number, a list of them, or rows of equal length{hint}"
        );
        Ok(Self { name: name.clone(), shape, values })
    }
}

fn formula(label: &str, value: &Value) -> Result<Formula> {
    match value {
        Value::String(text) => Formula::parse(label, text),
        Value::Integer(_) | Value::Float(_) => Formula::parse(label, &value.to_string()),
        _ => refuse!("`{label}` must be one formula, in quotes"),
    }
}

/// A formula for each coordinate, or one for them all.
fn vector(label: &str, value: &Value, dimension: usize) -> Result<Vec<Formula>> {
    let Value::Array(items) = value else { return Ok(vec![formula(label, value)?]) };
    require!(items.len() == dimension, "`{label}` has {} entries, and `dimension` is {dimension}", items.len());
    items.iter().enumerate().map(|(place, item)| formula(&format!("{label}[{place}]"), item)).collect()
}

fn matrix(rows: &[Value], dimension: usize) -> Result<Vec<Formula>> {
    require!(
        rows.len() == dimension && rows.iter().all(Value::is_array),
        "`diffusion` as a matrix must have {dimension} rows of {dimension} entries"
    );
    let rows = rows.iter().enumerate().map(|(place, row)| vector(&format!("diffusion[{place}]"), row, dimension));
    Ok(rows.collect::<Result<Vec<_>>>()?.concat())
}

impl Definition {
    /// Whether a formula reads this [provided](Instance::provide) name, which the model's own names shadow.
    pub fn needs(&self, formula: &Formula, name: &str) -> bool {
        let is_parameter = self.file.parameters.iter().any(|parameter| parameter.name == name);
        formula.uses(name) && !is_parameter && !self.columns.iter().any(|column| column == name)
    }

    pub fn instance<'g>(&'g self, graph: &'g Graph) -> Instance<'g> {
        let symbols = Symbols::new(graph, &self.file.parameters, &self.columns, &self.used_columns);
        Instance { graph, definition: self, symbols }
    }
}

/// A model in one graph.
pub struct Instance<'g> {
    pub graph: &'g Graph,
    pub definition: &'g Definition,
    symbols: Symbols<'g>,
}

impl<'g> Instance<'g> {
    /// Gives a built-in name, such as `step_size` or `velocity`, its value in all formulas built from now on.
    pub fn provide(&self, name: &'static str, values: Provided<'g>) {
        self.symbols.provided.borrow_mut().insert(name, values);
    }

    /// [`Definition::is_stabilised`], for the formulas built so far.
    pub fn is_stabilised(&self) -> bool {
        self.symbols.is_stabilised.get()
    }

    /// A formula of the position, the time and the parameters.
    pub fn value(&self, formula: &Formula, x: &[Expr<'g>], time: Expr<'g>) -> Result<Expr<'g>> {
        Scope::new(&self.symbols, formula, x, time).build()
    }

    pub fn potential(&self, x: &[Expr<'g>], time: Expr<'g>) -> Option<Result<Expr<'g>>> {
        let Force::Potential(potential) = &self.definition.file.force else { return None };
        Some(self.value(potential, x, time))
    }

    /// −∇U; for a finite sum, that of the loss on `row`, which other models ignore.
    pub fn drift(&self, x: &[Expr<'g>], time: Expr<'g>, row: Expr<'g>) -> Result<Vec<Expr<'g>>> {
        if let Force::Drift(drift) = &self.definition.file.force {
            return self.vector(drift, x, time, None);
        }
        let x = &self.graph.point(x);
        let term = self.term(x, time, row).expect("any other model has a potential or a loss")?;
        Ok(term.gradient(x).into_iter().map(|slope| -slope).collect())
    }

    /// The potential, or the loss on `row`.
    pub(super) fn term(&self, x: &[Expr<'g>], time: Expr<'g>, row: Expr<'g>) -> Option<Result<Expr<'g>>> {
        let (formula, row) = match &self.definition.file.force {
            Force::Drift(_) => return None,
            Force::Potential(potential) => (potential, None),
            Force::Loss(loss) => (loss, Some(row)),
        };
        let mut scope = Scope::new(&self.symbols, formula, x, time);
        scope.row = row;
        Some(scope.build())
    }

    /// The ξ of these θ.
    pub fn noise(&self, x: &[Expr<'g>], time: Expr<'g>, theta: &[Expr<'g>]) -> Result<Vec<Expr<'g>>> {
        Ok(match &self.definition.file.noise {
            NoiseFormulas::None => vec![self.graph.literal(0.0); x.len()],
            NoiseFormulas::General(noise) => self.vector(noise, x, time, Some(theta))?,
            NoiseFormulas::Diagonal(diagonal) => self
                .vector(diagonal, x, time, None)?
                .into_iter()
                .zip(theta)
                .map(|(size, &theta)| size * theta)
                .collect(),
            NoiseFormulas::Matrix(entries) => {
                let entries = entries.iter().map(|entry| self.value(entry, x, time)).collect::<Result<Vec<_>>>()?;
                entries.chunks(x.len()).map(|row| self.graph.dot(row, theta)).collect()
            }
        })
    }

    /// The rows of MMᵀ, the covariance of a noise that is linear in θ.
    pub fn covariance(&self, x: &[Expr<'g>], time: Expr<'g>) -> Result<Vec<Vec<Expr<'g>>>> {
        let theta: Vec<Expr> = (0..self.definition.thetas).map(|draw| self.graph.input(Input::Draw(draw))).collect();
        let rows: Vec<_> = self.noise(x, time, &theta)?.iter().map(|noise| noise.gradient(&theta)).collect();
        Ok(rows.iter().map(|left| rows.iter().map(|right| self.graph.dot(left, right)).collect()).collect())
    }

    /// One formula that serves every coordinate may call that coordinate `i`.
    fn vector(
        &self,
        formulas: &[Formula],
        x: &[Expr<'g>],
        time: Expr<'g>,
        theta: Option<&[Expr<'g>]>,
    ) -> Result<Vec<Expr<'g>>> {
        let names_coordinate = formulas.len() == 1 && !self.symbols.parameters.contains_key("i");
        let entry = |(coordinate, formula)| {
            let mut scope = Scope::new(&self.symbols, formula, x, time);
            scope.theta = theta;
            scope.indices.extend(names_coordinate.then_some(("i", coordinate)));
            scope.build()
        };
        formulas.iter().cycle().take(x.len()).enumerate().map(entry).collect()
    }
}
