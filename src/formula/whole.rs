//! The operations of an [`ExprArray`] that is kept whole, as one node.

use super::array::{ExprArray, Reduction, shape_text};
use super::shaped::{AXES, Extents, Fold, INDEX_AXES, View};
use super::{Expr, Test};

/// The most axes of an array that is kept whole, counting the one that `@` sums over.
pub(super) const MOST_AXES: usize = AXES - INDEX_AXES;
const MOST_GATHERED: usize = 1 << 23;

impl<'g> ExprArray<'g> {
    pub fn whole(shape: Vec<usize>, node: Expr<'g>) -> Self {
        Self { shape, values: [node].into() }
    }

    /// Whether one node stands for several elements.
    pub fn is_whole(&self) -> bool {
        self.values.len() == 1 && self.shape.iter().any(|&length| length > 1)
    }

    /// Those of a shape, within the sums over indices on which this array depends.
    pub fn extents_for(&self, shape: &[usize]) -> Extents {
        let mut extents = Extents::of(shape);
        extents.0[..INDEX_AXES].copy_from_slice(&self.values[0].extents().0[..INDEX_AXES]);
        extents
    }

    /// Those of the array that its node stands for.
    pub fn extents(&self) -> Extents {
        self.extents_for(&self.shape)
    }

    /// The node's axis for one of the array's.
    fn node_axis(&self, axis: usize) -> usize {
        AXES - self.shape.len() + axis
    }

    /// The same elements in another shape.
    pub fn reshaped(&self, shape: Vec<usize>) -> Self {
        if !self.is_whole() {
            return Self { shape, values: self.values.clone() };
        }
        let node = self.values[0].viewed(self.extents(), View::consecutive(0, self.extents_for(&shape)));
        Self::whole(shape, node)
    }

    /// The elements that have these numbers, in a shape.
    pub fn taken(&self, numbers: &[usize], shape: Vec<usize>, keeps_arrays: bool) -> Result<Self, String> {
        if !keeps_arrays {
            return Ok(Self { shape, values: numbers.iter().map(|&number| self.values[number]).collect() });
        }
        check_axes(shape.len())?;
        check_gathered(self.extents())?;
        let node = self.plain_node()?;
        let numbers: Vec<f64> = numbers.iter().map(|&number| number as f64).collect();
        let numbers = node.graph.numbers(&numbers, Extents::of(&shape));
        if !node.traits().reads_row {
            return Ok(Self::whole(shape, node.gathered(numbers)));
        }
        // As for an index, all the options are tried.
        let [options, chosen] = [self.size(), numbers.extents().size()];
        let column = Extents::of(&[options, 1]);
        let wanted = numbers.reshaped(Extents::vector(chosen));
        let terms = node.graph.counting(column).choose(Test::Equal, wanted, node.reshaped(column), node.constant(0.0));
        Ok(Self::whole(vec![chosen], terms.reduced(Fold::Sum, column.long_axes(), terms.extents())).reshaped(shape))
    }

    /// Arrays one after another along their first axis.
    pub fn concatenated(arrays: &[Self], keeps_arrays: bool) -> Result<Self, String> {
        let first = &arrays[0].shape;
        if let Some(odd) = arrays.iter().find(|array| array.shape.is_empty() || array.shape.get(1..) != first.get(1..))
        {
            let [first, odd] = [first, &odd.shape].map(|shape| shape_text(shape));
            return Err(format!("the shapes {first} and {odd} cannot be joined along a first axis"));
        }
        let shape = [&[arrays.iter().map(|array| array.shape[0]).sum()], &first[1..]].concat();
        if !keeps_arrays {
            return Ok(Self { shape, values: arrays.iter().flat_map(|array| array.values.to_vec()).collect() });
        }
        let nodes = arrays.iter().map(Self::plain_node).collect::<Result<Vec<_>, _>>()?;
        Ok(Self::whole(shape.clone(), nodes[0].graph.joined(&nodes).reshaped(Extents::of(&shape))))
    }

    /// A node that has just the array's elements.
    fn plain_node(&self) -> Result<Expr<'g>, String> {
        match self.extents() == Extents::of(&self.shape) {
            true => Ok(self.values[0].expanded(self.extents())),
            false => Err("in a model of this size, this cannot depend on the index of a sum".into()),
        }
    }

    /// `@`, as the sum of a product that is never stored. `shape` is the result's.
    pub(super) fn whole_product(&self, other: &Self, shape: Vec<usize>) -> Result<Self, String> {
        let mut left = self.shape.clone();
        let mut right = other.shape.clone();
        if right.len() > 1 {
            left.push(1);
            if left.len() > 2 {
                right.insert(right.len() - 2, 1);
            }
        }
        check_axes(left.len().max(right.len()))?;
        let summed = if right.len() > 1 { AXES - 2 } else { AXES - 1 };
        let [left, right] = [self.reshaped(left), other.reshaped(right)];
        let extents = left.extents().common(right.extents());
        let sums = (left.values[0] * right.values[0]).reduced(Fold::Sum, 1 << summed, extents);
        Ok(Self::whole(shape, sums).relabelled(extents.with(summed, 1)))
    }

    /// The array whose node still has these extents, which hold the same elements in the same order.
    fn relabelled(self, extents: Extents) -> Self {
        let mut own = extents;
        own.0[INDEX_AXES..].copy_from_slice(&Extents::of(&self.shape).0[INDEX_AXES..]);
        let node = self.values[0].viewed(extents, View::consecutive(0, own));
        Self::whole(self.shape, node)
    }

    pub(super) fn whole_reduced(&self, axis: Option<usize>, reduction: Reduction) -> Self {
        let extents = self.extents();
        let axes = axis.map_or(u8::MAX << INDEX_AXES, |axis| 1 << self.node_axis(axis));
        let count = extents.without(!axes).size();
        let node = reduction(&self.values, count, &|fold, terms| terms[0].reduced(fold, axes, extents));
        let mut shape = axis.map_or(Vec::new(), |_| self.shape.clone());
        axis.map(|axis| shape.remove(axis));
        Self::whole(shape, node).relabelled(extents.without(axes))
    }

    pub(super) fn whole_rolled(&self, axis: Option<usize>, shift: i64) -> Self {
        let Some(axis) = axis else {
            let flat = self.reshaped(vec![self.shape.iter().product()]);
            return flat.whole_rolled(Some(0), shift).reshaped(self.shape.clone());
        };
        let mut shifts = [0; AXES];
        shifts[self.node_axis(axis)] = (-shift).rem_euclid(self.shape[axis] as i64) as u32;
        Self::whole(self.shape.clone(), self.values[0].shifted(self.extents(), shifts))
    }

    pub(super) fn whole_transposed(&self) -> Self {
        let shape: Vec<usize> = self.shape.iter().rev().copied().collect();
        let mut strides = self.extents().strides();
        strides[self.node_axis(0)..].reverse();
        let view = View::new(self.extents_for(&shape), 0, strides);
        Self::whole(shape, self.values[0].viewed(self.extents(), view))
    }
}

pub(super) fn check_axes(count: usize) -> Result<(), String> {
    match count <= MOST_AXES {
        true => Ok(()),
        false => Err(format!("in a model of this size an array has at most {MOST_AXES} axes, and one fewer in `@`")),
    }
}

/// An element's number must be exact in f32.
pub(super) fn check_gathered(source: Extents) -> Result<(), String> {
    match source.size() <= MOST_GATHERED {
        true => Ok(()),
        false => {
            Err(format!("such an index may choose among at most {MOST_GATHERED} elements; take it before a product"))
        }
    }
}
