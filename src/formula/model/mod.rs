//! A model whose names have been checked, and its formulas as parts of a graph.

mod noise;

use super::boundary::Enclosure;
use super::diffusion::Diffusion;
use super::file::{Force, ModelFile, NoiseFormulas};
use super::lookup::Lookup;
use super::provided::OBSERVED;
use super::scope::Scope;
use super::symbols::{Column, MAX_THETAS, Parameter, Symbols};
use super::{Boundary, Code, Expr, Extents, Formula, Graph, Input, Provided, STEP_SIZE};
use crate::error::{Result, refuse};
use std::collections::BTreeSet;

/// A model whose names all have a meaning.
#[derive(Debug, Clone)]
pub struct Definition {
    pub file: ModelFile,
    /// Whether an array is one node of a graph. A vector such as the position is then a single [`Expr`], and otherwise
    /// one for each coordinate.
    pub keeps_arrays: bool,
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
    /// Whether it is read as Stratonovich's, and that adds to its drift.
    pub has_stratonovich_term: bool,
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
    lookups: Vec<Lookup>,
}

impl ModelFile {
    /// Checks every name and shape, given the header of the table if there is one.
    pub fn resolve(self, columns: Vec<String>) -> Result<Definition> {
        let [first, others @ ..] = self.ways_to_build() else { unreachable!("there is always a way") };
        let resolved = |&keeps_arrays: &bool| self.clone().resolve_as(columns.clone(), keeps_arrays);
        resolved(first).or_else(|refusal| others.iter().find_map(|way| resolved(way).ok()).ok_or(refusal))
    }

    /// The same with its arrays kept whole or written out, whatever its size.
    pub fn resolve_as(self, columns: Vec<String>, keeps_arrays: bool) -> Result<Definition> {
        let trial = Definition {
            keeps_arrays,
            thetas: if keeps_arrays { self.dimension } else { MAX_THETAS },
            noise_is_linear: true,
            depends_on_time: false,
            depends_on_step_size: false,
            is_posterior: self.force.is_posterior(),
            has_potential: false,
            has_stratonovich_term: false,
            boundaries: Vec::new(),
            is_stabilised: false,
            used_columns: Vec::new(),
            columns,
            test_rows: 0,
            rows: 1,
            lookups: Vec::new(),
            file: self,
        };
        let file = &trial.file;
        let graph = Graph::default();
        let model = trial.instance(&graph);
        let (x, theta) = trial.inputs(&graph);
        let time = graph.input(Input::Step);
        let row = graph.input(if keeps_arrays { Input::Row } else { Input::Slot });
        let drift = model.drift(&x, time, row)?;
        let diffusion = model.diffusion(&x, time)?;
        let noise = match &diffusion {
            Some(diffusion) => diffusion.times(&trial.vector(&graph, Input::Draw, diffusion.thetas())),
            None => model.noise(&x, time, &theta)?,
        };

        let mut thetas = diffusion.as_ref().map_or(0, Diffusion::thetas);
        let mut noise_is_linear = true;
        if let NoiseFormulas::General(_) = file.noise {
            let drawn = Code::new(&noise);
            let highest =
                drawn.inputs().filter_map(|input| if let Input::Draw(draw) = input { Some(draw) } else { None });
            let Some(highest) = highest.max() else { refuse!("`noise` uses no `theta`, so it is not random") };
            thetas = if keeps_arrays { file.dimension } else { highest + 1 };
            noise_is_linear = drawn.is_linear_in_draws();
        }
        let terms =
            diffusion.filter(|_| file.is_stratonovich).map(|matrix| matrix.stratonovich_term(&x)).transpose()?;
        let has_stratonovich_term = terms.is_some_and(|terms| terms.iter().any(|term| !term.is(0.0)));
        let mut used: Vec<_> = model.symbols.used_columns.take().into_iter().collect();
        used.sort_by_key(|(_, cell)| *cell);
        trial.check_spare_parts()?;
        Ok(Definition {
            thetas,
            noise_is_linear,
            depends_on_time: Code::new(&[drift, noise].concat()).inputs().any(|input| input == Input::Step),
            depends_on_step_size: model.symbols.has_read_step_size.get(),
            has_potential: !matches!(file.force, Force::Drift(_)) && !has_stratonovich_term,
            has_stratonovich_term,
            boundaries: Enclosure::resolve_all(&file.enclosures, file.dimension, |end| trial.constant(end))?,
            is_stabilised: model.is_stabilised(),
            used_columns: used.into_iter().map(|(column, _)| column).collect(),
            lookups: model.symbols.lookups.take().into_values().collect(),
            ..trial
        })
    }
}

impl Definition {
    /// A model that only gives names to some numbers, for formulas that are no part of any model.
    pub fn of_numbers(names: &[(String, f64)]) -> Result<Self> {
        let scalar =
            |(name, value): &(String, f64)| Parameter { name: name.clone(), shape: Vec::new(), values: vec![*value] };
        let mut file = ModelFile::parse("drift = 0\ndiffusion = 0")?;
        file.parameters = names.iter().map(scalar).collect();
        file.resolve(Vec::new())
    }

    /// Whether a formula, or a definition that it uses, reads this [provided](Instance::provide) name. The model's own
    /// names shadow those.
    pub fn needs(&self, formula: &Formula, name: &str) -> bool {
        let mut own = self.file.own_names().chain(self.columns.iter().map(String::as_str));
        self.file.parts.names_in(formula).contains(&name) && !own.any(|own| own == name)
    }

    pub fn instance<'g>(&'g self, graph: &'g Graph) -> Instance<'g> {
        let ModelFile { parameters, variables, parts, .. } = &self.file;
        let symbols =
            Symbols::new(graph, (parameters, variables, parts), &self.columns, &self.used_columns, self.keeps_arrays);
        Instance { graph, definition: self, symbols, noise_scale: 1.0 }
    }

    /// Checks every index that a column gives, in a table of the [used columns](Self::used_columns) in row-major order.
    pub fn check_indices(&self, table: &[f64]) -> Result<()> {
        let rows = || table.chunks(self.used_columns.len()).enumerate();
        self.lookups.iter().try_for_each(|lookup| rows().try_for_each(|(row, cells)| lookup.check(row, cells)))
    }

    /// The value of a formula in the parameters.
    pub(super) fn constant(&self, formula: &Formula) -> Result<f64> {
        let graph = Graph::default();
        let value = self.instance(&graph).value(formula, &self.inputs(&graph).0, graph.input(Input::Step))?;
        let value = value.known().filter(|_| !self.needs(formula, STEP_SIZE));
        value.ok_or_else(|| {
            formula.mistake(0, "this formula must be a number, so it cannot use `x`, `t` or `step_size`")
        })
    }

    /// Any position, and any θ.
    pub fn inputs<'g>(&self, graph: &'g Graph) -> (Vec<Expr<'g>>, Vec<Expr<'g>>) {
        (self.vector(graph, Input::State, self.file.dimension), self.vector(graph, Input::Draw, self.thetas))
    }

    fn vector<'g>(&self, graph: &'g Graph, input: fn(usize) -> Input, length: usize) -> Vec<Expr<'g>> {
        self.parts(length).into_iter().enumerate().map(|(first, part)| graph.inputs(input(first), part)).collect()
    }

    /// The extents of the nodes that make up a vector.
    pub fn parts(&self, length: usize) -> Vec<Extents> {
        if self.keeps_arrays && length > 0 { vec![Extents::vector(length)] } else { vec![Extents::ONE; length] }
    }

    /// Builds the definitions that are only there for observables, in graphs of their own, so that they use no column.
    fn check_spare_parts(&self) -> Result<()> {
        let parts = &self.file.parts;
        let mut checked: BTreeSet<usize> =
            self.file.equations().into_iter().flat_map(|formula| parts.needed_by(formula)).collect();
        for (place, part) in parts.all.iter().enumerate().rev() {
            if checked.contains(&place) {
                continue;
            }
            let needed: Vec<usize> =
                parts.needed_by(&part.formula).into_iter().filter(|other| *other < place).chain([place]).collect();
            let build = |has_row: bool| {
                let graph = Graph::default();
                let model = self.instance(&graph);
                let (x, theta) = self.inputs(&graph);
                for (name, is_vector, _) in OBSERVED {
                    model.provide(
                        name,
                        if is_vector { Provided::Vector(x.clone()) } else { Provided::Scalar(x[0].total()) },
                    );
                }
                let mut scope = Scope::new(&model.symbols, &x, graph.input(Input::Step));
                scope.theta = matches!(self.file.noise, NoiseFormulas::General(_)).then_some(&theta);
                scope.row = has_row.then(|| graph.input(Input::Slot));
                needed.iter().try_for_each(|&place| scope.define(place))
            };
            build(false).or_else(|_| build(self.file.is_finite_sum()))?;
            checked.extend(needed);
        }
        Ok(())
    }
}

/// A model in one graph.
pub struct Instance<'g> {
    pub graph: &'g Graph,
    pub definition: &'g Definition,
    symbols: Symbols<'g>,
    noise_scale: f64,
}

impl<'g> Instance<'g> {
    /// The model of a run that multiplies [`noise`](Self::noise) by this. Only a Stratonovich drift depends on it.
    pub fn with_noise_scale(self, noise_scale: f64) -> Self {
        Self { noise_scale, ..self }
    }

    /// Gives a built-in name, such as `step_size` or `velocity`, its value in all formulas built from now on.
    pub fn provide(&self, name: &'static str, values: Provided<'g>) {
        self.symbols.provided.borrow_mut().insert(name, values);
    }

    /// A vector of numbers that may change without changing the code.
    pub fn numbers(&self, values: &[f64]) -> Vec<Expr<'g>> {
        let extents = Extents::vector(values.len());
        match self.definition.keeps_arrays {
            true if values.iter().all(|&value| value == values[0]) => {
                vec![self.graph.parameter(values[0]).expanded(extents)]
            }
            true => vec![self.graph.numbers(values, extents)],
            false => values.iter().map(|&value| self.graph.parameter(value)).collect(),
        }
    }

    /// A vector with as many elements as the position, even where they are all alike.
    pub fn like_position(&self, vector: Vec<Expr<'g>>) -> Vec<Expr<'g>> {
        let parts = self.definition.parts(self.definition.file.dimension);
        vector.into_iter().zip(parts).map(|(value, part)| value.expanded(part)).collect()
    }

    /// [`Definition::is_stabilised`], for the formulas built so far.
    pub fn is_stabilised(&self) -> bool {
        self.symbols.is_stabilised.get()
    }

    /// A formula of the position, the time and the parameters.
    pub fn value(&self, formula: &Formula, x: &[Expr<'g>], time: Expr<'g>) -> Result<Expr<'g>> {
        Scope::new(&self.symbols, x, time).number(formula)
    }

    /// U, unless the model has only a drift or is a finite sum.
    pub fn potential(&self, x: &[Expr<'g>], time: Expr<'g>) -> Option<Result<Expr<'g>>> {
        match &self.definition.file.force {
            Force::Potential(potential) => Some(self.value(potential, x, time)),
            Force::LogDensity(log_density) => Some(self.value(log_density, x, time).map(|value| -value)),
            _ => None,
        }
    }

    /// The Uᵢ of a finite sum, whose mean over the rows is U; for other models the [potential](Self::potential).
    pub(super) fn term(&self, x: &[Expr<'g>], time: Expr<'g>, row: Expr<'g>) -> Option<Result<Expr<'g>>> {
        let on_row = |formula| self.on_row(formula, x, time, row);
        match &self.definition.file.force {
            Force::Loss(loss) => Some(on_row(loss)),
            Force::Posterior { log_prior, log_likelihood } => {
                let prior = log_prior.as_ref().map_or(Ok(row.constant(0.0)), |prior| self.value(prior, x, time));
                Some(prior.and_then(|prior| Ok(on_row(log_likelihood)? * -f64::from(self.definition.rows) - prior)))
            }
            _ => self.potential(x, time),
        }
    }

    /// How badly a finite sum fits one row: its loss, or minus its log likelihood.
    pub(super) fn misfit(&self, x: &[Expr<'g>], time: Expr<'g>, row: Expr<'g>) -> Option<Result<Expr<'g>>> {
        match &self.definition.file.force {
            Force::Loss(loss) => Some(self.on_row(loss, x, time, row)),
            Force::Posterior { log_likelihood, .. } => Some(self.on_row(log_likelihood, x, time, row).map(|fit| -fit)),
            _ => None,
        }
    }

    fn on_row(&self, formula: &Formula, x: &[Expr<'g>], time: Expr<'g>, row: Expr<'g>) -> Result<Expr<'g>> {
        let mut scope = Scope::new(&self.symbols, x, time);
        scope.row = Some(row);
        scope.number(formula)
    }

    /// Itô's drift: −∇U or the `drift` as it is written, and what a Stratonovich diffusion adds to that. A finite sum has
    /// that of its loss on `row`, which other models ignore.
    pub fn drift(&self, x: &[Expr<'g>], time: Expr<'g>, row: Expr<'g>) -> Result<Vec<Expr<'g>>> {
        self.drift_of(x, time, row, |term| term)
    }

    /// The drift of what `combine` makes of the term on `row`, such as a weighted sum over rows.
    pub fn drift_of(
        &self,
        x: &[Expr<'g>],
        time: Expr<'g>,
        row: Expr<'g>,
        combine: impl Fn(Expr<'g>) -> Expr<'g>,
    ) -> Result<Vec<Expr<'g>>> {
        let force = match &self.definition.file.force {
            Force::Drift(drift) => Scope::new(&self.symbols, x, time).vector(drift)?,
            _ => {
                let x = &self.graph.point(x);
                let loss = self.term(x, time, row).expect("a model without a drift has a loss")?;
                combine(loss).gradient(x).into_iter().map(|slope| -slope).collect()
            }
        };
        if !self.definition.has_stratonovich_term {
            return Ok(self.like_position(force));
        }
        let x = &self.graph.point(x);
        let terms = self.diffusion(x, time)?.expect("`calculus` needs a diffusion").stratonovich_term(x)?;
        let factor = combine(self.graph.parameter(self.noise_scale * self.noise_scale / 2.0));
        Ok(self.like_position(force.into_iter().zip(terms).map(|(force, term)| force + factor * term).collect()))
    }
}
