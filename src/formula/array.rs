//! Arrays of expressions, with NumPy's rules for their shapes. An error is the text of a message.

use super::Expr;
use super::shaped::Fold;
use std::rc::Rc;

/// The most elements of an array, and the most products in one `@`.
const MAX_ELEMENTS: usize = 200_000;
const MAX_PRODUCTS: usize = 1_000_000;
/// The most elements of an array that is kept whole. A backend refuses one that it has no room for.
const MAX_WHOLE_ELEMENTS: usize = 1 << 30;

/// Combines an array's terms by one of the [`Fold`]s.
pub(super) type Folding<'f, 'g> = &'f dyn Fn(Fold, &[Expr<'g>]) -> Expr<'g>;
/// A function of so many terms. Those are written out, or one node that stands for them all.
pub(super) type Reduction = for<'g> fn(&[Expr<'g>], usize, Folding<'_, 'g>) -> Expr<'g>;

/// It has at least one element. A number has no axis.
#[derive(Clone)]
pub(super) struct ExprArray<'g> {
    pub shape: Vec<usize>,
    /// In row-major order, or one node for them all in a model whose arrays are kept whole.
    pub values: Rc<[Expr<'g>]>,
}

/// A shape as NumPy prints it.
pub(super) fn shape_text(shape: &[usize]) -> String {
    let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", lengths.join(", "), if shape.len() == 1 { "," } else { "" })
}

/// How far apart neighbours along each axis are.
pub(super) fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// Every sum of one offset from each axis, in row-major order.
pub(super) fn places(axes: impl IntoIterator<Item = Vec<usize>>) -> Vec<usize> {
    let extended = |so_far: Vec<usize>, axis: Vec<usize>| {
        so_far.iter().flat_map(|start| axis.iter().map(move |offset| start + offset)).collect()
    };
    axes.into_iter().fold(vec![0], extended)
}

/// The offsets of the elements along each axis.
fn offsets(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().zip(strides(shape)).map(|(&length, stride)| (0..length).map(|at| at * stride).collect()).collect()
}

/// The shape that both broadcast to.
fn common_shape(left: &[usize], right: &[usize]) -> Option<Vec<usize>> {
    let length = |shape: &[usize], back: usize| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
    let common = |back| match (length(left, back), length(right, back)) {
        (1, length) | (length, 1) => Some(length),
        (first, second) => (first == second).then_some(first),
    };
    (1..=left.len().max(right.len())).rev().map(common).collect()
}

/// For each element of the shape `to`, the place of the element of `from` that is broadcast to it.
fn stretched(from: &[usize], to: &[usize]) -> Vec<usize> {
    let padded = [&vec![1; to.len() - from.len()], from].concat();
    places(offsets(&padded).into_iter().zip(to).map(|(axis, &length)| axis.into_iter().cycle().take(length).collect()))
}

fn check_size(shape: &[usize], most: usize) -> Result<(), String> {
    match shape.iter().fold(1usize, |size, &length| size.saturating_mul(length)) <= most {
        true => Ok(()),
        false => Err(format!("this would be more than {most} operations")),
    }
}

/// Of terms that are written out. All but a sum are balanced trees, so that many do not nest deeply.
pub(super) fn folded<'g>(fold: Fold, terms: &[Expr<'g>]) -> Expr<'g> {
    match (fold, terms.split_at(terms.len() / 2)) {
        (Fold::Sum, _) => terms[0].graph.sum(terms.iter().copied()),
        (_, ([], only)) => only[0],
        (Fold::Product, (left, right)) => folded(fold, left) * folded(fold, right),
        (Fold::Min, (left, right)) => folded(fold, left).min(folded(fold, right)),
        (Fold::Max, (left, right)) => folded(fold, left).max(folded(fold, right)),
    }
}

impl<'g> From<Expr<'g>> for ExprArray<'g> {
    fn from(value: Expr<'g>) -> Self {
        Self { shape: Vec::new(), values: [value].into() }
    }
}

impl<'g> ExprArray<'g> {
    /// From its coordinates, or from one node that has them all.
    pub fn vector(values: &[Expr<'g>]) -> Self {
        Self { shape: vec![values.iter().map(|part| part.extents().size()).sum()], values: values.into() }
    }

    /// The element, if there is only one.
    pub fn single(&self) -> Option<Expr<'g>> {
        (self.size() == 1).then(|| self.values[0])
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn map(&self, function: impl FnMut(Expr<'g>) -> Expr<'g>) -> Self {
        Self { shape: self.shape.clone(), values: self.values.iter().copied().map(function).collect() }
    }

    /// A function of the operands, element by element.
    pub fn broadcast(operands: &[&Self], mut function: impl FnMut(&[Expr<'g>]) -> Expr<'g>) -> Result<Self, String> {
        if operands.iter().all(|operand| operand.shape.is_empty()) {
            return Ok(function(&operands.iter().map(|operand| operand.values[0]).collect::<Vec<_>>()).into());
        }
        let mut shape = Vec::new();
        for operand in operands {
            shape = common_shape(&shape, &operand.shape).ok_or_else(|| {
                format!("the shapes {} and {} do not broadcast", shape_text(&shape), shape_text(&operand.shape))
            })?;
        }
        if operands.iter().any(|operand| operand.is_whole()) {
            check_size(&shape, MAX_WHOLE_ELEMENTS)?;
            let nodes: Vec<_> = operands.iter().map(|operand| operand.values[0]).collect();
            return Ok(Self::whole(shape, function(&nodes)));
        }
        check_size(&shape, MAX_ELEMENTS.min(MAX_PRODUCTS / operands.len()))?;
        let places: Vec<_> = operands.iter().map(|operand| stretched(&operand.shape, &shape)).collect();
        let arguments = |element: usize| -> Vec<_> {
            operands.iter().zip(&places).map(|(operand, places)| operand.values[places[element]]).collect()
        };
        Ok(Self { values: (0..places[0].len()).map(|element| function(&arguments(element))).collect(), shape })
    }

    /// `@`: a vector is a row on the left and a column on the right, and all axes but the last two broadcast.
    pub fn matrix_product(&self, other: &Self) -> Result<Self, String> {
        let mismatch =
            || format!("`@` cannot multiply the shapes {} and {}", shape_text(&self.shape), shape_text(&other.shape));
        let (left_stack, rows, inner) = match self.shape[..] {
            [] => return Err(mismatch()),
            [inner] => (&[][..], None, inner),
            [ref stack @ .., rows, inner] => (stack, Some(rows), inner),
        };
        let (right_stack, columns) = match other.shape[..] {
            [length] if length == inner => (&[][..], None),
            [ref stack @ .., length, columns] if length == inner => (stack, Some(columns)),
            _ => return Err(mismatch()),
        };
        let stack = common_shape(left_stack, right_stack).ok_or_else(mismatch)?;
        let shape: Vec<usize> = stack.iter().copied().chain(rows).chain(columns).collect();
        if self.is_whole() || other.is_whole() {
            check_size(&shape, MAX_WHOLE_ELEMENTS)?;
            return self.whole_product(other, shape);
        }
        check_size(&[&shape[..], &[inner]].concat(), MAX_PRODUCTS)?;
        let height = rows.unwrap_or(1);
        let width = columns.unwrap_or(1);
        let mut values = Vec::new();
        for (left, right) in stretched(left_stack, &stack).into_iter().zip(stretched(right_stack, &stack)) {
            let right = &other.values[right * inner * width..];
            for row in self.values[left * height * inner..].chunks(inner).take(height) {
                let products = |column| row.iter().zip(right[column..].iter().step_by(width)).map(|(&a, &b)| a * b);
                values.extend((0..width).map(|column| row[0].graph.sum(products(column))));
            }
        }
        Ok(Self { shape, values: values.into() })
    }

    /// Combines the elements along an axis, or else all of them.
    pub fn reduced(&self, axis: Option<usize>, reduction: Reduction) -> Self {
        if self.is_whole() {
            return self.whole_reduced(axis, reduction);
        }
        let combine = |terms: &[Expr<'g>]| reduction(terms, terms.len(), &folded);
        let Some(axis) = axis else { return combine(&self.values).into() };
        let mut axes = offsets(&self.shape);
        axes[axis..].rotate_left(1);
        let mut shape = self.shape.clone();
        let length = shape.remove(axis);
        Self { shape, values: self.gathered(axes).chunks(length).map(combine).collect() }
    }

    /// With each element moved `shift` places on along an axis, or else in row-major order.
    pub fn rolled(&self, axis: Option<usize>, shift: i64) -> Self {
        if self.is_whole() {
            return self.whole_rolled(axis, shift);
        }
        let mut axes = if axis.is_some() { offsets(&self.shape) } else { offsets(&[self.values.len()]) };
        let along = &mut axes[axis.unwrap_or(0)];
        let shift = shift.rem_euclid(along.len() as i64);
        along.rotate_right(shift as usize);
        Self { shape: self.shape.clone(), values: self.gathered(axes) }
    }

    pub fn transposed(&self) -> Self {
        if self.is_whole() {
            return self.whole_transposed();
        }
        let values = self.gathered(offsets(&self.shape).into_iter().rev());
        Self { shape: self.shape.iter().rev().copied().collect(), values }
    }

    fn gathered(&self, axes: impl IntoIterator<Item = Vec<usize>>) -> Rc<[Expr<'g>]> {
        places(axes).into_iter().map(|place| self.values[place]).collect()
    }
}
