//! Indices and slices of an array that is kept whole.

use super::Scope;
use super::subscripts::{Edge, Picked};
use crate::error::Result;
use crate::formula::array::ExprArray;
use crate::formula::parse::{Subscript, Tree};
use crate::formula::shaped::{AXES, Extents, Fold, INDEX_AXES, View};
use crate::formula::whole::{check_axes, check_gathered};
use crate::formula::{Expr, Test};

/// An axis of a view.
#[derive(Clone, Copy)]
struct Course {
    length: usize,
    stride: i32,
    shift: u32,
}

/// What subscripts select: a view, moved along some axes by indices that no view can follow.
struct Selection<'g> {
    offset: usize,
    of_sums: [Course; INDEX_AXES],
    own: Vec<Course>,
    moves: Vec<(Expr<'g>, Course)>,
}

impl<'a, 'g> Scope<'a, 'g> {
    /// `cells` makes the elements of a row as they are selected, since a column that is read must hold numbers.
    pub(super) fn select_whole(
        &mut self,
        tree: &Tree,
        name: &str,
        array: &ExprArray<'g>,
        cells: Option<&dyn Fn(View) -> Expr<'g>>,
        subscripts: &'a [Subscript],
    ) -> Result<ExprArray<'g>> {
        let edge = if cells.is_some() { Edge::End } else { Edge::Ring };
        let Selection { offset, of_sums, own, moves } = self.selection(tree, name, array, edge, subscripts)?;
        let graph = self.symbols.graph;
        let node = array.values[0];
        let shape: Vec<usize> = own.iter().map(|course| course.length).collect();
        // What differs from row to row is short, so all its options are tried. Other arrays may be long.
        let is_tried = cells.is_some() || node.traits().reads_row;
        let courses: Vec<Course> = moves.iter().filter(|_| is_tried).map(|one| one.1).chain(own).collect();
        check_axes(courses.len()).map_err(|message| self.mistake(tree, message))?;
        let mut all = [Course { length: 1, stride: 0, shift: 0 }; AXES];
        all[..INDEX_AXES].copy_from_slice(&of_sums);
        all[AXES - courses.len()..].copy_from_slice(&courses);
        let extents = Extents(all.map(|course| course.length as u32));
        let view = View {
            shifts: all.map(|course| course.shift),
            ..View::new(extents, offset, all.map(|course| course.stride))
        };

        if !is_tried && !moves.is_empty() {
            check_gathered(array.extents()).map_err(|message| self.mistake(tree, message))?;
            let firsts: Vec<f64> = view.places().into_iter().map(|place| place as f64).collect();
            let first = if let [only] = firsts[..] { graph.literal(only) } else { graph.numbers(&firsts, extents) };
            let numbers = moves.iter().fold(first, |sum, &(index, course)| sum + index * f64::from(course.stride));
            let gathered = match node.extents() == Extents::ONE {
                true => node,
                false => node.expanded(array.extents()).gathered(numbers),
            };
            return Ok(ExprArray::whole(shape, gathered));
        }
        let mut node = cells.map_or_else(|| node.viewed(array.extents(), view), |cells| cells(view).reshaped(extents));
        for (axis, (index, Course { length, .. })) in (AXES - courses.len()..).zip(moves) {
            let options = graph.counting(Extents::ONE.with(axis, length));
            let terms = options.choose(Test::Equal, index, node, graph.literal(0.0));
            node = terms.reduced(Fold::Sum, 1 << axis, terms.extents().with(axis, length));
        }
        Ok(ExprArray::whole(shape, node))
    }

    fn selection(
        &mut self,
        tree: &Tree,
        name: &str,
        array: &ExprArray<'g>,
        edge: Edge,
        subscripts: &'a [Subscript],
    ) -> Result<Selection<'g>> {
        let extents = array.extents();
        let course =
            |axis: usize| Course { length: extents.0[axis] as usize, stride: extents.strides()[axis], shift: 0 };
        let mut axes = (AXES - array.shape.len()..AXES).map(course);
        let mut found =
            Selection { offset: 0, of_sums: std::array::from_fn(course), own: Vec::new(), moves: Vec::new() };
        for subscript in subscripts {
            if let Subscript::NewAxis = subscript {
                found.own.push(Course { length: 1, stride: 0, shift: 0 });
                continue;
            }
            let along = axes.next().ok_or_else(|| self.too_many_indices(tree, name, &array.shape))?;
            if let Subscript::Slice(bounds) = subscript {
                let places = self.slice(tree, bounds, name, edge, along.length)?;
                let course = found.follow(&places, along).expect("a slice has even steps");
                found.own.push(course);
            } else if let Subscript::Index(index) = subscript {
                match self.index(index, name, edge, along.length)? {
                    Picked::Place(place) => found.offset += place * along.stride as usize,
                    Picked::ByRow(index) => found.moves.push((index.whole_index(), along)),
                    Picked::Places(places, extents) => {
                        let is_only =
                            |&axis: &usize| extents.long_axes() == 1 << axis && found.of_sums[axis].length == 1;
                        match (0..INDEX_AXES).find(is_only).and_then(|axis| Some((axis, found.follow(&places, along)?)))
                        {
                            Some((axis, course)) => found.of_sums[axis] = course,
                            None => {
                                let places: Vec<f64> = places.into_iter().map(|place| place as f64).collect();
                                found.moves.push((self.symbols.graph.numbers(&places, extents), along));
                            }
                        }
                    }
                }
            }
        }
        found.own.extend(axes);
        Ok(found)
    }
}

impl Selection<'_> {
    /// The axis that visits these places along another, if they have even steps or go once around it.
    fn follow(&mut self, places: &[usize], along: Course) -> Option<Course> {
        let length = places.len();
        let steps = || places.windows(2).map(|pair| pair[1] as i32 - pair[0] as i32);
        let step = steps().next().unwrap_or(0);
        if steps().all(|other| other == step) {
            self.offset += places[0] * along.stride as usize;
            return Some(Course { length, stride: step * along.stride, shift: 0 });
        }
        let goes_around = length == along.length && steps().all(|step| step == 1 || step == 1 - length as i32);
        goes_around.then_some(Course { shift: places[0] as u32, ..along })
    }
}
