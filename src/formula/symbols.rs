//! The symbol table that all of a model's formulas share: its parameters and the columns of its data.

use super::{Expr, Graph, Op, Provided};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;

/// A number, a list or a matrix.
#[derive(Debug, Clone)]
pub struct Parameter {
    pub name: String,
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f64>,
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
    /// In the order of the model's file.
    pub declared: &'g [Parameter],
    /// Each parameter by its name, with its nodes.
    pub parameters: HashMap<&'g str, (&'g Parameter, Vec<Expr<'g>>)>,
    /// The table's header.
    pub columns: &'g [String],
    /// The places of the columns that have each name.
    pub places: HashMap<&'g str, Vec<usize>>,
    /// Each with the number that [`Op::Cell`] knows it by.
    pub used_columns: RefCell<HashMap<Column, usize>>,
    pub provided: RefCell<HashMap<&'static str, Provided<'g>>>,
    pub has_read_step_size: Cell<bool>,
    /// The terms of the formulas built so far.
    pub terms: Cell<usize>,
    pub is_stabilised: Cell<bool>,
}

impl<'g> Symbols<'g> {
    pub fn new(graph: &'g Graph, declared: &'g [Parameter], columns: &'g [String], used_columns: &[Column]) -> Self {
        let nodes = |parameter: &'g Parameter| {
            let values = parameter.values.iter().map(|&value| graph.parameter(value)).collect();
            (parameter.name.as_str(), (parameter, values))
        };
        let mut places: HashMap<_, Vec<_>> = HashMap::new();
        for (place, name) in columns.iter().enumerate() {
            places.entry(name.as_str()).or_default().push(place);
        }
        Self {
            graph,
            declared,
            parameters: declared.iter().map(nodes).collect(),
            columns,
            places,
            used_columns: RefCell::new(used_columns.iter().cloned().zip(0..).collect()),
            provided: RefCell::default(),
            has_read_step_size: Cell::new(false),
            terms: Cell::new(0),
            is_stabilised: Cell::new(false),
        }
    }

    /// The value of a column in a row of the table.
    pub fn cell(&self, row: Expr<'g>, column: Column) -> Expr<'g> {
        let mut used = self.used_columns.borrow_mut();
        let next = used.len();
        row.map(Op::Cell(*used.entry(column).or_insert(next)))
    }
}
