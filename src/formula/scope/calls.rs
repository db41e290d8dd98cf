//! Calls: functions of each element, reductions of an array, `roll`, and sums over the coordinates.

use super::Scope;
use crate::error::{Result, suggestion};
use crate::formula::Expr;
use crate::formula::array::{ExprArray, shape_text};
use crate::formula::functions::{FUNCTIONS, logsumexp, pairwise};
use crate::formula::parse::{Syntax, Tree};
use crate::formula::symbols::RESERVED;

type Reduction = for<'g> fn(&[Expr<'g>]) -> Expr<'g>;

const REDUCTIONS: [(&str, Reduction); 6] = [
    ("sum", |all| all[0].graph.sum(all.iter().copied())),
    ("mean", |all| all[0].graph.sum(all.iter().copied()) / all[0].constant(all.len() as f64)),
    ("prod", |all| pairwise(all, |left, right| left * right)),
    ("min", |all| pairwise(all, Expr::min)),
    ("max", |all| pairwise(all, Expr::max)),
    ("logsumexp", logsumexp),
];

/// What other languages call some functions.
const OTHER_NAMES: [(&str, &str); 10] = [
    ("ln", "log"),
    ("where", "if"),
    ("clip", "clamp"),
    ("minimum", "min"),
    ("maximum", "max"),
    ("arcsin", "asin"),
    ("arccos", "acos"),
    ("arctan", "atan"),
    ("arctan2", "atan2"),
    ("gammaln", "lgamma"),
];

pub(super) fn function_names<'n>() -> impl Iterator<Item = &'n str> {
    let names = FUNCTIONS.iter().map(|function| function.0);
    names.chain(REDUCTIONS.iter().map(|reduction| reduction.0)).chain(["roll"])
}

impl<'a, 'g> Scope<'a, 'g> {
    pub(super) fn call(&mut self, tree: &Tree, name: &str, arguments: &'a [Tree]) -> Result<ExprArray<'g>> {
        let (plain, axis) = match arguments {
            [plain @ .., Tree { syntax: Syntax::Axis(axis), .. }] => (plain, Some(&**axis)),
            _ => (arguments, None),
        };
        let reduction = REDUCTIONS.iter().find(|reduction| reduction.0 == name).map(|reduction| reduction.1);
        match (name, plain, axis, reduction) {
            ("sum", [index, term], None, _) => self.sum(index, term),
            (_, [array], _, Some(reduction)) => self.reduce(array, axis, reduction),
            ("min" | "max", [_, _, ..], _, Some(reduction)) => {
                self.each_element(tree, arguments, |values, _| reduction(values))
            }
            (.., Some(_)) => {
                let usage = format_args!("`{name}` takes an array, as in `{name}(x)` or `{name}(A, axis=0)`");
                Err(self.mistake(tree, usage))
            }
            ("roll", [array, shift], ..) => {
                let array = self.value(array)?;
                let axis = self.axis(axis, &array)?;
                Ok(array.rolled(axis, self.whole_number(shift)?))
            }
            ("roll", ..) => Err(self.mistake(tree, "`roll` is written `roll(x, 1)` or `roll(A, 1, axis=0)`")),
            _ => self.function(tree, name, arguments),
        }
    }

    fn function(&mut self, tree: &Tree, name: &str, arguments: &'a [Tree]) -> Result<ExprArray<'g>> {
        let Some(&(_, count, function)) = FUNCTIONS.iter().find(|function| function.0 == name) else {
            let ours = OTHER_NAMES.iter().find(|names| names.0 == name).map_or(name, |names| names.1);
            return Err(
                self.mistake(tree, format_args!("unknown function `{name}`{}", suggestion(ours, function_names())))
            );
        };
        if arguments.len() != count {
            let wanted = if count == 1 { "argument" } else { "arguments" };
            return Err(self.mistake(tree, format_args!("`{name}` takes {count} {wanted}, not {}", arguments.len())));
        }
        self.each_element(tree, arguments, function)
    }

    fn reduce(&mut self, argument: &'a Tree, axis: Option<&'a Tree>, reduction: Reduction) -> Result<ExprArray<'g>> {
        let array = self.value(argument)?;
        let x_is_column = self.row.is_some() && self.symbols.places.contains_key("x");
        if x_is_column && array.shape.is_empty() && argument.free_names().contains(&"x") {
            return Err(
                self.mistake(argument, "this is one number, since `x` is a column here; the position is `x[:]`")
            );
        }
        Ok(array.reduced(self.axis(axis, &array)?, reduction))
    }

    fn axis(&mut self, tree: Option<&'a Tree>, array: &ExprArray) -> Result<Option<usize>> {
        let Some(tree) = tree else { return Ok(None) };
        let axes = array.shape.len() as i64;
        match self.whole_number(tree)? {
            axis if (-axes..axes).contains(&axis) => Ok(Some(axis.rem_euclid(axes) as usize)),
            axis => Err(self.mistake(tree, format_args!("the shape {} has no axis {axis}", shape_text(&array.shape)))),
        }
    }

    /// `sum(i, term)`.
    fn sum(&mut self, index: &'a Tree, term: &'a Tree) -> Result<ExprArray<'g>> {
        // NumPy's `sum(A, 0)` must not pass for a sum of zeros over an index called A.
        let is_axis = |name| self.symbols.is_own_array(name) && term.free_names().is_empty();
        let name = match &index.syntax {
            Syntax::Name(name, subscripts)
                if subscripts.is_empty() && !RESERVED.contains(&name.as_str()) && !is_axis(name) =>
            {
                name
            }
            _ => {
                let usage = "the index of a sum needs a name of its own, as in `sum(i, x[i])`; an array is summed as `sum(A)` or `sum(A, axis=0)`";
                return Err(self.mistake(index, usage));
            }
        };
        let mut total = ExprArray::from(self.time.constant(0.0));
        for coordinate in 0..self.x.values.len() {
            self.indices.push((name, coordinate));
            let value = self.value(term)?;
            total = self.shaped(term, ExprArray::broadcast(&[&total, &value], |both| both[0] + both[1]))?;
            self.indices.pop();
        }
        Ok(total)
    }
}
