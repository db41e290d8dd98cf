//! Calls: functions of each element, reductions of an array, rearrangements, and sums over the coordinates.

use super::Scope;
use crate::error::{Result, suggestion};
use crate::formula::array::{ExprArray, Reduction, folded, shape_text};
use crate::formula::functions::{FUNCTIONS, logsumexp};
use crate::formula::parse::{Syntax, Tree};
use crate::formula::shaped::{Fold, INDEX_AXES};
use crate::formula::symbols::RESERVED;

const REDUCTIONS: [(&str, Reduction); 6] = [
    ("sum", |terms, _, fold| fold(Fold::Sum, terms)),
    ("mean", |terms, count, fold| fold(Fold::Sum, terms) / terms[0].constant(count as f64)),
    ("prod", |terms, _, fold| fold(Fold::Product, terms)),
    ("min", |terms, _, fold| fold(Fold::Min, terms)),
    ("max", |terms, _, fold| fold(Fold::Max, terms)),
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
    names.chain(REDUCTIONS.iter().map(|reduction| reduction.0)).chain(["roll", "reshape", "concatenate"])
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
                self.each_element(tree, arguments, |values, _| reduction(values, values.len(), &folded))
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
            ("reshape", [array, lengths @ ..], None, _) if !lengths.is_empty() => self.reshape(tree, array, lengths),
            ("reshape", ..) => Err(self.mistake(tree, "`reshape` is written `reshape(x, 8, 8)` or `reshape(A, -1)`")),
            ("concatenate", [_, _, ..], None, _) => {
                let arrays = plain.iter().map(|array| self.value(array)).collect::<Result<Vec<_>>>()?;
                self.shaped(tree, ExprArray::concatenated(&arrays, self.symbols.keeps_arrays))
            }
            ("concatenate", ..) => {
                Err(self.mistake(tree, "`concatenate(a, b, …)` joins arrays along their first axis"))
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

    /// One length may be −1, for whatever the others leave.
    fn reshape(&mut self, tree: &Tree, array: &'a Tree, lengths: &'a [Tree]) -> Result<ExprArray<'g>> {
        let array = self.value(array)?;
        let lengths = lengths.iter().map(|length| self.whole_number(length)).collect::<Result<Vec<_>>>()?;
        let given = lengths.iter().fold(1usize, |size, &length| size.saturating_mul(length.unsigned_abs() as usize));
        let resolved = |&length: &i64| if length == -1 { array.size() / given.max(1) } else { length.max(0) as usize };
        let shape: Vec<usize> = lengths.iter().map(resolved).collect();
        let is_open_twice = lengths.iter().filter(|&&length| length == -1).count() > 1;
        if is_open_twice || shape.iter().fold(1usize, |size, &length| size.saturating_mul(length)) != array.size() {
            let message = format!("the shape {} does not fill the lengths {lengths:?}", shape_text(&array.shape));
            return Err(self.mistake(tree, message));
        }
        self.shaped(tree, Ok(ExprArray { shape: shape.clone(), values: [self.time].into() }))?;
        Ok(array.reshaped(shape))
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
        if self.symbols.keeps_arrays {
            let axis = self.indices.len();
            if axis == INDEX_AXES {
                return Err(self.mistake(index, "in a model of this size, at most two indices run at once"));
            }
            self.indices.push((name, axis));
            let terms = self.value(term)?;
            self.indices.pop();
            let extents = terms.extents().with(axis, self.x.size());
            return Ok(terms.map(|node| node.reduced(Fold::Sum, 1 << axis, extents)));
        }
        let mut total = ExprArray::from(self.time.constant(0.0));
        for coordinate in 0..self.x.size() {
            self.indices.push((name, coordinate));
            let value = self.value(term)?;
            total = self.shaped(term, ExprArray::broadcast(&[&total, &value], |both| both[0] + both[1]))?;
            self.indices.pop();
        }
        Ok(total)
    }
}
