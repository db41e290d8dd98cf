//! The shape of a node, and views of its elements.

/// The axes of every node. The first [`INDEX_AXES`] are those of the indices of `sum(i, …)`, and an array's own come last.
pub const AXES: usize = 6;
pub const INDEX_AXES: usize = 2;

/// The length of each axis. A node stands for any larger array to which it broadcasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Extents(pub [u32; AXES]);

impl Default for Extents {
    fn default() -> Self {
        Self::ONE
    }
}

impl Extents {
    pub const ONE: Self = Self([1; AXES]);

    /// Those of a shape that has at most [`AXES`] axes.
    pub fn of(shape: &[usize]) -> Self {
        let mut lengths = [1; AXES];
        lengths[AXES - shape.len()..].iter_mut().zip(shape).for_each(|(to, &length)| *to = length as u32);
        Self(lengths)
    }

    pub fn vector(length: usize) -> Self {
        Self::of(&[length])
    }

    pub fn with(mut self, axis: usize, length: usize) -> Self {
        self.0[axis] = length as u32;
        self
    }

    pub fn size(self) -> usize {
        self.0.iter().fold(1usize, |size, &length| size.saturating_mul(length as usize))
    }

    /// What both broadcast to.
    pub fn common(self, other: Self) -> Self {
        Self(std::array::from_fn(|axis| self.0[axis].max(other.0[axis])))
    }

    /// A bit for each axis that is longer than 1.
    pub fn long_axes(self) -> u8 {
        (0..AXES).filter(|&axis| self.0[axis] > 1).map(|axis| 1 << axis).sum()
    }

    /// With length 1 along the axes of these bits.
    pub fn without(self, axes: u8) -> Self {
        Self(std::array::from_fn(|axis| if axes >> axis & 1 == 1 { 1 } else { self.0[axis] }))
    }

    /// How far apart neighbours are in row-major order, or 0 where there are none.
    pub fn strides(self) -> [i32; AXES] {
        let stride = |axis: usize| self.0[axis + 1..].iter().product::<u32>() as i32;
        std::array::from_fn(|axis| if self.0[axis] > 1 { stride(axis) } else { 0 })
    }
}

/// Element k is the source's element number `offset` + Σ ((kₐ + `shifts`ₐ) mod `extents`ₐ)·`strides`ₐ, in row-major order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct View {
    pub extents: Extents,
    pub offset: u32,
    pub strides: [i32; AXES],
    pub shifts: [u32; AXES],
}

impl View {
    pub fn new(extents: Extents, offset: usize, strides: [i32; AXES]) -> Self {
        let strides = std::array::from_fn(|axis| if extents.0[axis] > 1 { strides[axis] } else { 0 });
        Self { extents, offset: offset as u32, strides, shifts: [0; AXES] }
    }

    /// Consecutive elements, in this shape.
    pub fn consecutive(offset: usize, extents: Extents) -> Self {
        Self::new(extents, offset, extents.strides())
    }

    pub fn broadcast(from: Extents, to: Extents) -> Self {
        Self::new(to, 0, from.strides())
    }

    pub fn is_consecutive(&self) -> bool {
        *self == Self::consecutive(self.offset as usize, self.extents)
    }

    /// The source's number of each element in turn.
    pub fn places(&self) -> Vec<usize> {
        let extend = |so_far: Vec<i64>, axis: usize| {
            let length = self.extents.0[axis];
            let offset = move |at: u32| i64::from((at + self.shifts[axis]) % length) * i64::from(self.strides[axis]);
            so_far.into_iter().flat_map(|start| (0..length).map(move |at| start + offset(at))).collect()
        };
        let long = (0..AXES).filter(|&axis| self.extents.0[axis] > 1);
        long.fold(vec![self.offset.into()], extend).into_iter().map(|place| place as usize).collect()
    }
}
