//! The symbol table that all of a model's formulas share: its own names and the columns of its data.

use super::array::ExprArray;
use super::lookup::Lookup;
use super::parts::Parts;
use super::shaped::{ArrayOp, Extents};
use super::{Expr, Graph, Op, Provided};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

pub(super) const RESERVED: [&str; 9] = ["x", "t", "pi", "theta", "row", "dimension", "and", "or", "not"];
pub(super) const MAX_THETAS: usize = 256;

/// A number, a list or a matrix.
#[derive(Debug, Clone)]
pub struct Parameter {
    pub name: String,
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f64>,
}

/// A named part of the position.
#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub shape: Vec<usize>,
    /// Those of its elements, in row-major order.
    pub coordinates: Range<usize>,
}

impl Variable {
    /// How a formula writes each element.
    pub(super) fn element_names(&self) -> impl Iterator<Item = String> {
        (0..self.coordinates.len()).map(|place| {
            let index = |axis: usize| place / self.shape[axis + 1..].iter().product::<usize>() % self.shape[axis];
            let indices: Vec<String> = (0..self.shape.len()).map(|axis| index(axis).to_string()).collect();
            if indices.is_empty() { self.name.clone() } else { format!("{}[{}]", self.name, indices.join(", ")) }
        })
    }
}

pub(super) fn own_names<'n>(
    parameters: &'n [Parameter],
    variables: &'n [Variable],
    parts: &'n Parts,
) -> impl Iterator<Item = &'n str> {
    let parameters = parameters.iter().map(|parameter| parameter.name.as_str());
    let variables = variables.iter().map(|variable| variable.name.as_str());
    parameters.chain(variables).chain(parts.all.iter().map(|part| part.name.as_str()))
}

/// A column of the table, as the loss reads it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Column {
    pub place: usize,
    /// With this, its value is 1 where it holds this text and 0 elsewhere.
    pub label: Option<String>,
}

/// A model's names in one graph, and what building its formulas has shown so far.
pub(super) struct Symbols<'g> {
    pub graph: &'g Graph,
    /// See [`Definition::keeps_arrays`](super::Definition::keeps_arrays).
    pub keeps_arrays: bool,
    /// In the order of the model's file.
    pub declared: &'g [Parameter],
    pub parameters: HashMap<&'g str, ExprArray<'g>>,
    pub variables: &'g [Variable],
    pub parts: &'g Parts,
    /// The table's header.
    pub columns: &'g [String],
    /// The places of the columns that have each name.
    pub places: HashMap<&'g str, Vec<usize>>,
    /// Each with the number that [`Op::Cell`] knows it by.
    pub used_columns: RefCell<HashMap<Column, usize>>,
    /// By the index's node and the length of its axis.
    pub lookups: RefCell<BTreeMap<(usize, usize), Lookup>>,
    pub provided: RefCell<HashMap<&'static str, Provided<'g>>>,
    pub has_read_step_size: Cell<bool>,
    /// The terms of the formulas built so far.
    pub terms: Cell<usize>,
    pub is_stabilised: Cell<bool>,
}

impl<'g> Symbols<'g> {
    pub fn new(
        graph: &'g Graph,
        (declared, variables, parts): (&'g [Parameter], &'g [Variable], &'g Parts),
        columns: &'g [String],
        used_columns: &[Column],
        keeps_arrays: bool,
    ) -> Self {
        let nodes = |parameter: &'g Parameter| {
            let values = match keeps_arrays {
                true => [graph.numbers(&parameter.values, Extents::of(&parameter.shape))].into(),
                false => parameter.values.iter().map(|&value| graph.parameter(value)).collect(),
            };
            (parameter.name.as_str(), ExprArray { shape: parameter.shape.clone(), values })
        };
        let mut places: HashMap<_, Vec<_>> = HashMap::new();
        for (place, name) in columns.iter().enumerate() {
            places.entry(name.as_str()).or_default().push(place);
        }
        Self {
            graph,
            keeps_arrays,
            declared,
            parameters: declared.iter().map(nodes).collect(),
            variables,
            parts,
            lookups: RefCell::default(),
            columns,
            places,
            used_columns: RefCell::new(used_columns.iter().cloned().zip(0..).collect()),
            provided: RefCell::default(),
            has_read_step_size: Cell::new(false),
            terms: Cell::new(0),
            is_stabilised: Cell::new(false),
        }
    }

    pub fn own_names(&self) -> impl Iterator<Item = &'g str> + use<'g> {
        own_names(self.declared, self.variables, self.parts)
    }

    /// Whether this is one of the model's own names, other than a parameter that is a number.
    pub fn is_own_array(&self, name: &str) -> bool {
        self.parameters
            .get(name)
            .map_or_else(|| self.own_names().any(|own| own == name), |array| !array.shape.is_empty())
    }

    /// The value of a column in a row of the table.
    pub fn cell(&self, row: Expr<'g>, column: Column) -> Expr<'g> {
        row.map(Op::Cell(self.number_of(column)))
    }

    /// Those of several columns, as one node.
    pub fn cells(&self, row: Expr<'g>, columns: impl Iterator<Item = Column>) -> Expr<'g> {
        let numbers: Vec<usize> = columns.map(|column| self.number_of(column)).collect();
        let run = |run: &[usize]| match run.len() as u32 {
            1 => row.map(Op::Cell(run[0])),
            count => self.graph.array(ArrayOp::Cells { first: run[0] as u32, count }, &[row]),
        };
        self.graph.joined(&numbers.chunk_by(|one, next| one + 1 == *next).map(run).collect::<Vec<_>>())
    }

    fn number_of(&self, column: Column) -> usize {
        let mut used = self.used_columns.borrow_mut();
        let next = used.len();
        *used.entry(column).or_insert(next)
    }
}
