//! The meaning of a formula: from its syntax to a graph, in which arrays are written out or kept whole.
//!
//! The order in which nodes are made decides how a sum is rounded, so it must not change for formulas in use.

mod calls;
mod names;
mod subscripts;
mod whole_subscripts;

use super::array::{ExprArray, shape_text};
use super::parse::{Syntax, Tree};
use super::shaped::{Extents, View};
use super::stable::Stabiliser;
use super::symbols::Symbols;
use super::whole::check_axes;
use super::{Expr, Formula, Test};
use crate::error::{Error, Result};
use std::collections::HashMap;

/// The most nodes that a model's formulas may make.
const MAX_NODES: usize = 200_000;
/// The most terms that one formula may have once it is written out, and that all of a model's may.
const MAX_TERMS: usize = 2_000_000;
const MAX_MODEL_TERMS: usize = 30_000_000;

const LABEL_USE: &str = "a label can only be compared with a column, by `==` or `!=`, as in `(sex == 'M')`";
const AXIS_USE: &str = "`axis=` is the last argument of `roll`, or of a reduction such as `sum(A, axis=0)`";

/// What formulas can see at one point, time and row.
pub(super) struct Scope<'a, 'g> {
    symbols: &'a Symbols<'g>,
    /// The one that is being built.
    formula: Option<&'a Formula>,
    x: ExprArray<'g>,
    time: Expr<'g>,
    pub theta: Option<&'a [Expr<'g>]>,
    pub row: Option<Expr<'g>>,
    /// The values of the definitions built so far, by their places, and how many of them the formula may use.
    parts: HashMap<usize, ExprArray<'g>>,
    visible_parts: usize,
    /// The indices of the enclosing sums, the innermost last. Where arrays are kept whole, each takes all its values at
    /// once, along the axis that it has here.
    indices: Vec<(&'a str, usize)>,
    /// How often an index of a sum has been read.
    index_reads: usize,
    terms: usize,
    stabiliser: Stabiliser<'g>,
}

impl<'a, 'g> Scope<'a, 'g> {
    pub fn new(symbols: &'a Symbols<'g>, x: &[Expr<'g>], time: Expr<'g>) -> Self {
        Self {
            symbols,
            formula: None,
            x: ExprArray::vector(x),
            time,
            theta: None,
            row: None,
            parts: HashMap::new(),
            visible_parts: 0,
            indices: Vec::new(),
            index_reads: 0,
            terms: 0,
            stabiliser: Stabiliser::default(),
        }
    }

    /// A formula that must be one number.
    pub fn number(&mut self, formula: &'a Formula) -> Result<Expr<'g>> {
        let value = self.array(formula, None)?;
        value.single().ok_or_else(|| {
            let cure = "take an element, as in `x[0]`, or `sum(…)`";
            formula.mistake(
                formula.root.at,
                format_args!("this must be one number, and has the shape {}; {cure}", shape_text(&value.shape)),
            )
        })
    }

    /// A formula for each coordinate, or one for them all. That is a vector, or a number that may use the coordinate `i`.
    pub fn vector(&mut self, formulas: &'a [Formula]) -> Result<Vec<Expr<'g>>> {
        let [formula] = formulas else { return self.numbers(formulas) };
        let dimension = self.x.size();
        let keeps_arrays = self.symbols.keeps_arrays;
        let shared = if self.names_coordinate(formula) { None } else { Some(self.array(formula, None)?) };
        let mut value_at = |coordinate: usize| {
            let value = shared.clone().map_or_else(|| self.array(formula, Some(coordinate)), Ok)?;
            let found = shape_text(&value.shape);
            match value.size() == 1 || value.shape == [dimension] {
                true => Ok(value),
                false => Err(formula.mistake(
                    formula.root.at,
                    format_args!("this has the shape {found}, and `x` has the shape ({dimension},)"),
                )),
            }
        };
        if keeps_arrays {
            // Element i for the coordinate i.
            let node = value_at(0)?.values[0];
            let strides = [0, 0, 0, 0, 0, node.extents().strides().iter().sum()];
            return Ok(vec![node.viewed(node.extents(), View::new(Extents::vector(dimension), 0, strides))]);
        }
        let entry = |coordinate| value_at(coordinate).map(|value| value.values[coordinate % value.values.len()]);
        (0..dimension).map(entry).collect()
    }

    /// A vector with a formula for each element.
    pub fn numbers(&mut self, formulas: &'a [Formula]) -> Result<Vec<Expr<'g>>> {
        let numbers = formulas.iter().map(|formula| self.number(formula)).collect::<Result<Vec<_>>>()?;
        Ok(if self.symbols.keeps_arrays { vec![self.symbols.graph.joined(&numbers)] } else { numbers })
    }

    pub fn names_coordinate(&self, formula: &Formula) -> bool {
        formula.uses("i") && self.symbols.own_names().all(|name| name != "i")
    }

    /// A formula of any shape, in which `i` may be a coordinate.
    pub fn array(&mut self, formula: &'a Formula, coordinate: Option<usize>) -> Result<ExprArray<'g>> {
        // In order and ahead of their use, so that a long chain of definitions takes no depth of the stack.
        for place in self.symbols.parts.needed_by(formula) {
            self.define(place)?;
        }
        self.indices.extend(coordinate.map(|coordinate| ("i", coordinate)));
        self.build(formula, usize::MAX)
    }

    /// Builds a definition, after those that it uses.
    pub fn define(&mut self, place: usize) -> Result<()> {
        if !self.parts.contains_key(&place) {
            let value = self.build(&self.symbols.parts.all[place].formula, place)?;
            self.parts.insert(place, value);
        }
        Ok(())
    }

    fn build(&mut self, formula: &'a Formula, visible_parts: usize) -> Result<ExprArray<'g>> {
        self.formula = Some(formula);
        self.visible_parts = visible_parts;
        let value = self.value(&formula.root);
        self.indices.clear();
        let terms = std::mem::take(&mut self.terms);
        self.symbols.terms.update(|so_far| so_far + terms);
        self.symbols.is_stabilised.update(|so_far| so_far || self.stabiliser.has_rewritten);
        value
    }

    fn formula(&self) -> &'a Formula {
        self.formula.expect("a tree is built as part of its formula")
    }

    fn mistake(&self, tree: &Tree, message: impl std::fmt::Display) -> Error {
        self.formula().mistake(tree.at, message)
    }

    fn count(&mut self, terms: usize) -> Result<()> {
        self.terms += terms;
        if self.terms > MAX_TERMS || self.symbols.terms.get() > MAX_MODEL_TERMS || self.symbols.graph.size() > MAX_NODES
        {
            let limit =
                format!("with its sums and arrays written out, a model may have at most {MAX_NODES} operations");
            return Err(self.mistake(&self.formula().root, limit));
        }
        Ok(())
    }

    /// Counts an array's elements as terms, or shows in its place why there is no such array.
    fn shaped(&mut self, tree: &Tree, outcome: Result<ExprArray<'g>, String>) -> Result<ExprArray<'g>> {
        let array = outcome.map_err(|message| self.mistake(tree, message))?;
        if self.symbols.keeps_arrays {
            check_axes(array.shape.len()).map_err(|message| self.mistake(tree, message))?;
        }
        if array.values.len() > 1 {
            self.count(array.values.len())?;
        }
        Ok(array)
    }

    fn value(&mut self, tree: &'a Tree) -> Result<ExprArray<'g>> {
        let graph = self.symbols.graph;
        self.count(1)?;
        let value = match &tree.syntax {
            Syntax::Number(value) => graph.literal(*value).into(),
            Syntax::Label(_) => return Err(self.mistake(tree, LABEL_USE)),
            Syntax::Axis(_) => return Err(self.mistake(tree, AXIS_USE)),
            Syntax::Name(name, subscripts) => self.name(tree, name, subscripts, None)?,
            Syntax::Subscripted(inner, subscripts) => {
                let array = self.value(inner)?;
                self.part_of(tree, "(…)", array, subscripts)?
            }
            Syntax::Transposed(inner) => self.value(inner)?.transposed(),
            Syntax::Call(name, arguments) => self.call(tree, name, arguments)?,
            Syntax::Negative(inner) => self.value(inner)?.map(|value| -value),
            Syntax::Not(inner) => self.value(inner)?.map(|value| value.compare(Test::Equal, graph.literal(0.0))),
            Syntax::Power(both) => {
                self.each_element(&both[1], &both[..], |both, stabiliser| stabiliser.power(both[0], both[1]))?
            }
            Syntax::Chain(first, rest) => self.chain(first, rest)?,
        };
        self.shaped(tree, Ok(value))
    }

    /// A function of numbers, on arguments that are broadcast together.
    fn each_element(
        &mut self,
        tree: &Tree,
        arguments: &'a [Tree],
        function: impl Fn(&[Expr<'g>], &mut Stabiliser<'g>) -> Expr<'g>,
    ) -> Result<ExprArray<'g>> {
        let arrays = arguments.iter().map(|argument| self.value(argument)).collect::<Result<Vec<_>>>()?;
        ExprArray::broadcast(&arrays.iter().collect::<Vec<_>>(), |values| function(values, &mut self.stabiliser))
            .map_err(|message| self.mistake(tree, message))
    }

    fn chain(&mut self, first: &'a Tree, rest: &'a [(&str, Tree)]) -> Result<ExprArray<'g>> {
        if let [(operator @ ("==" | "!="), second)] = rest
            && let (column, Tree { syntax: Syntax::Label(label), .. })
            | (Tree { syntax: Syntax::Label(label), .. }, column) = (first, second)
        {
            let has_label = self.has_label(column, label)?;
            return Ok(if *operator == "==" { has_label } else { has_label.map(|has| -has + 1.0) });
        }
        let mut left = self.value(first)?;
        let zero = self.time.constant(0.0);
        let one = self.time.constant(1.0);
        // `a < b < c` is `a < b and b < c`.
        let mut result = left.clone();
        let mut so_far = ExprArray::from(one);
        for (operator, tree) in rest {
            let right = self.value(tree)?;
            let outcome = match *operator {
                "@" => result.matrix_product(&right),
                "+" | "-" | "*" | "/" | "and" | "or" => {
                    ExprArray::broadcast(&[&result, &right], |both| match *operator {
                        "+" => both[0] + both[1],
                        "-" => both[0] - both[1],
                        "*" => both[0] * both[1],
                        "/" => self.stabiliser.quotient(both[0], both[1]),
                        "and" => both[0].select(both[1].select(one, zero), zero),
                        _ => both[0].select(one, both[1].select(one, zero)),
                    })
                }
                _ => ExprArray::broadcast(&[&left, &right, &so_far], |all| compared(all[0], operator, all[1], all[2])),
            };
            result = self.shaped(tree, outcome)?;
            left = right;
            so_far = result.clone();
        }
        Ok(result)
    }
}

/// `then` where the comparison holds, and 0 elsewhere.
fn compared<'g>(left: Expr<'g>, operator: &str, right: Expr<'g>, then: Expr<'g>) -> Expr<'g> {
    let zero = left.constant(0.0);
    match operator {
        "<" => left.choose(Test::Less, right, then, zero),
        "<=" => left.choose(Test::AtMost, right, then, zero),
        ">" => right.choose(Test::Less, left, then, zero),
        ">=" => right.choose(Test::AtMost, left, then, zero),
        "==" => left.choose(Test::Equal, right, then, zero),
        _ => left.choose(Test::Equal, right, zero, then),
    }
}
