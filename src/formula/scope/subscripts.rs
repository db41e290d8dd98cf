//! Indices and slices.

use super::Scope;
use crate::error::{Error, Result};
use crate::formula::array::{ExprArray, places, shape_text, strides};
use crate::formula::lookup::{Lookup, pick};
use crate::formula::parse::{Subscript, Syntax, Tree};
use crate::formula::shaped::Extents;
use crate::formula::symbols::Parameter;
use crate::formula::{Code, Expr};
use std::collections::btree_map::Entry;

/// An array whose elements are made only if they are selected, since a column that is read must hold numbers.
pub(super) struct Indexed<'s, 'g> {
    /// What messages call it.
    pub name: &'s str,
    pub shape: &'s [usize],
    pub element: &'s dyn Fn(usize) -> Expr<'g>,
    pub edge: Edge,
}

/// What lies at the end of an array.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edge {
    /// An index that comes from a sum wraps around an axis as long as the position.
    Ring,
    End,
    /// It goes on as far as it is read, so nothing can count from its end.
    Open,
}

/// What an index picks.
pub(super) enum Picked<'g> {
    Place(usize),
    /// One for each value of the enclosing sums' indices, which lie along these axes.
    Places(Vec<usize>, Extents),
    ByRow(Expr<'g>),
}

impl<'a, 'g> Scope<'a, 'g> {
    pub(super) fn part_of(
        &mut self,
        tree: &Tree,
        name: &str,
        array: ExprArray<'g>,
        subscripts: &'a [Subscript],
    ) -> Result<ExprArray<'g>> {
        if subscripts.is_empty() {
            return Ok(array);
        }
        if let [before @ .., Subscript::Index(index)] = subscripts
            && before.iter().all(|earlier| matches!(earlier, Subscript::Index(_)))
            && let Syntax::Name(list, none) = &index.syntax
            && none.is_empty()
            && before.len() < array.shape.len()
            && self.indices.iter().all(|index| index.0 != list)
            && let Some(list) = self.symbols.declared.iter().find(|one| one.name == *list && one.values.len() > 1)
        {
            let array = self.part_of(tree, name, array, before)?;
            return self.listed(index, name, &array, list);
        }
        if self.symbols.keeps_arrays {
            return self.select_whole(tree, name, &array, None, subscripts);
        }
        let element = &|place| array.values[place];
        self.select(tree, &Indexed { name, shape: &array.shape, element, edge: Edge::Ring }, subscripts)
    }

    /// `array[list]`, for a parameter that lists places along the first axis.
    fn listed(&mut self, tree: &Tree, name: &str, array: &ExprArray<'g>, list: &Parameter) -> Result<ExprArray<'g>> {
        let length = array.shape[0] as f64;
        if let Some(index) = list.values.iter().find(|index| index.fract() != 0.0 || !(-length..length).contains(index))
        {
            return Err(
                self.mistake(tree, format_args!("`{name}` has indices 0 to {}, and this has {index}", length - 1.0))
            );
        }
        let inner = array.size() / array.shape[0];
        let firsts = list.values.iter().map(|index| index.rem_euclid(length) as usize * inner);
        let numbers = places([firsts.collect(), (0..inner).collect()]);
        let taken = array.taken(&numbers, [&list.shape, &array.shape[1..]].concat(), self.symbols.keeps_arrays);
        self.shaped(tree, taken)
    }

    pub(super) fn select(
        &mut self,
        tree: &Tree,
        array: &Indexed<'_, 'g>,
        subscripts: &'a [Subscript],
    ) -> Result<ExprArray<'g>> {
        let mut axes = array.shape.iter().copied().zip(strides(array.shape));
        let mut shape = Vec::new();
        let mut offsets = Vec::new();
        let mut by_row = Vec::new();
        for subscript in subscripts {
            if let Subscript::NewAxis = subscript {
                shape.push(1);
                continue;
            }
            let Some((length, stride)) = axes.next() else {
                return Err(self.too_many_indices(tree, array.name, array.shape));
            };
            if let Subscript::Slice(bounds) = subscript {
                let picked = self.slice(tree, bounds, array.name, array.edge, length)?;
                shape.push(picked.len());
                offsets.push(picked.into_iter().map(|place| place * stride).collect());
            } else if let Subscript::Index(index) = subscript {
                match self.index(index, array.name, array.edge, length)? {
                    Picked::Place(place) => offsets.push(vec![place * stride]),
                    Picked::ByRow(index) => by_row.push((index, length, stride)),
                    Picked::Places(..) => unreachable!("a sum that is written out has one index at a time"),
                }
            }
        }
        for (length, stride) in axes {
            shape.push(length);
            offsets.push((0..length).map(|place| place * stride).collect());
        }
        let values = places(offsets).into_iter().map(|place| looked_up(array, &by_row, place)).collect();
        Ok(ExprArray { shape, values })
    }

    pub(super) fn too_many_indices(&self, tree: &Tree, name: &str, shape: &[usize]) -> Error {
        let wanted = match shape.len() {
            0 => "is a number, and takes no index".into(),
            1 => "takes one index".into(),
            count => format!("has the shape {}, and takes at most {count} indices", shape_text(shape)),
        };
        self.mistake(tree, format_args!("`{name}` {wanted}"))
    }

    /// Only an index that comes from a sum wraps around: `x[7]` in two dimensions is a mistake.
    pub(super) fn index(&mut self, tree: &'a Tree, name: &str, edge: Edge, length: usize) -> Result<Picked<'g>> {
        const NOT_WHOLE: &str = "an index must be one whole number that depends on neither `x` nor `t`";
        let reads = self.index_reads;
        let index = self.value(tree)?.single().ok_or_else(|| self.mistake(tree, NOT_WHOLE))?;
        let range = || format!("`{name}` has indices 0 to {}", length - 1);
        let is_of_sum = self.index_reads > reads;
        let wraps = is_of_sum && edge == Edge::Ring && length == self.x.size();
        let lowest = if is_of_sum || edge == Edge::Open { 0.0 } else { -(length as f64) };
        let place = |index: f64| match index {
            _ if index.fract() != 0.0 => Err(self.mistake(tree, NOT_WHOLE)),
            _ if wraps || (lowest..length as f64).contains(&index) => Ok(index.rem_euclid(length as f64) as usize),
            _ => Err(self.mistake(tree, format_args!("{}, and this is {index}", range()))),
        };
        if let Some(index) = index.known() {
            return place(index).map(Picked::Place);
        }
        if index.extents() != Extents::ONE {
            let code = Code::new(&[index]);
            if code.inputs().next().is_some() {
                return Err(self.mistake(tree, NOT_WHOLE));
            }
            let places = code.evaluate(|_| 0.0, &[]).into_iter().map(place).collect::<Result<_>>()?;
            return Ok(Picked::Places(places, index.extents()));
        }
        if let Entry::Vacant(entry) = self.symbols.lookups.borrow_mut().entry((index.id, length)) {
            let lookup = Lookup::new(index, length, self.mistake(tree, range()).to_string());
            entry.insert(lookup.ok_or_else(|| self.mistake(tree, NOT_WHOLE))?);
        }
        Ok(Picked::ByRow(index))
    }

    /// The places of `start:stop:step`.
    pub(super) fn slice(
        &mut self,
        tree: &Tree,
        bounds: &'a [Option<Tree>; 3],
        name: &str,
        edge: Edge,
        length: usize,
    ) -> Result<Vec<usize>> {
        let mut bound = |which: usize| bounds[which].as_ref().map(|bound| self.whole_number(bound)).transpose();
        let start = bound(0)?;
        let stop = bound(1)?;
        let step = bound(2)?.unwrap_or(1);
        if step == 0 {
            return Err(self.mistake(tree, "the step of a slice cannot be 0"));
        }
        if edge == Edge::Open && (step < 0 || start.unwrap_or(0) < 0 || stop.is_none_or(|stop| stop < 0)) {
            return Err(self.mistake(
                tree,
                format_args!("a slice of `{name}` runs up to an end that it names, as in `{name}[0:2]`"),
            ));
        }
        let length = length as i64;
        // Going down, the place before the first is −1.
        let (first, last) = if step > 0 { (0, length) } else { (length - 1, -1) };
        let place =
            |bound: i64| (if bound < 0 { bound + length } else { bound }).clamp(first.min(last), first.max(last));
        let start = start.map_or(first, place);
        let stop = stop.map_or(last, place);
        let all = std::iter::successors(Some(start), |place| place.checked_add(step));
        let picked: Vec<usize> =
            all.take_while(|place| (stop - place).signum() == step.signum()).map(|place| place as usize).collect();
        if picked.is_empty() {
            return Err(
                self.mistake(tree, format_args!("this slice of `{name}` is empty; the axis has length {length}"))
            );
        }
        Ok(picked)
    }

    pub(super) fn whole_number(&mut self, tree: &'a Tree) -> Result<i64> {
        match self
            .value(tree)?
            .single()
            .and_then(Expr::known)
            .filter(|number| number.fract() == 0.0 && number.abs() < 1e15)
        {
            Some(number) => Ok(number as i64),
            None => Err(self.mistake(tree, "this must be one whole number that depends on no `x`, `t` or column")),
        }
    }
}

/// The element at `place`, moved along some axes by indices that come from the row. Each has its length and stride.
fn looked_up<'g>(array: &Indexed<'_, 'g>, by_row: &[(Expr<'g>, usize, usize)], place: usize) -> Expr<'g> {
    let [(index, length, stride), others @ ..] = by_row else { return (array.element)(place) };
    pick(*index, (0..*length).map(|option| looked_up(array, others, place + option * stride)))
}
