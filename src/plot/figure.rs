//! What a figure shows.

use std::ops::Range;

/// A grid of panels under one title.
#[derive(Debug, Clone, Default)]
pub struct Figure {
    pub title: String,
    pub columns: usize,
    pub panels: Vec<Panel>,
}

/// One pair of axes.
#[derive(Debug, Clone, Default)]
pub struct Panel {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    pub x_scale: Scale,
    pub y_scale: Scale,
    /// Without a range, an axis covers the data. Points outside it are cut off.
    pub x_range: Option<Range<f64>>,
    pub y_range: Option<Range<f64>>,
    /// In place of numbers along x, the names of 1, 2, 3, ….
    pub x_names: Vec<String>,
    pub heatmap: Option<Heatmap>,
    /// In place of the palette. A heatmap has its own.
    pub colour_bar: Option<ColourBar>,
    pub series: Vec<Series>,
    /// What the reader must know about the data. The notes of all panels stand under the figure.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Scale {
    #[default]
    Linear,
    Log,
}

/// Gives each colour of a panel's series a shade, by a number.
#[derive(Debug, Clone)]
pub struct ColourBar {
    pub label: String,
    pub scale: Scale,
    /// One for each colour.
    pub values: Vec<f64>,
}

/// Values on an even grid, darker for larger.
#[derive(Debug, Clone)]
pub struct Heatmap {
    /// That of its colour bar.
    pub label: String,
    pub x: Range<f64>,
    pub y: Range<f64>,
    /// Cells along x.
    pub width: usize,
    /// Rows of `width` values, from the lowest y up.
    pub values: Vec<f64>,
}

/// Points drawn in one way. Those that an axis cannot show, such as NaN, leave a gap.
#[derive(Debug, Clone)]
pub struct Series {
    /// Its line in the legend; empty for none.
    pub label: String,
    pub mark: Mark,
    /// A place in the palette; `None` is the dark grey of reference curves.
    pub colour: Option<usize>,
    pub points: Vec<(f64, f64)>,
    /// Half-lengths of vertical error bars, one for each point or none.
    pub errors: Vec<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Line,
    Dashed,
    /// Thin lines from the first point to the second, from the third to the fourth, and so on.
    Segments,
    /// A histogram: points are the centres of equally wide bars.
    Bars,
    Dots,
    /// Small dots, for a background.
    Specks,
    /// Hollow dots.
    Rings,
    Crosses,
    Diamonds,
}

impl Panel {
    pub fn new(title: impl Into<String>, x_label: impl Into<String>, y_label: impl Into<String>) -> Self {
        Self { title: title.into(), x_label: x_label.into(), y_label: y_label.into(), ..Self::default() }
    }

    pub fn scales(self, x_scale: Scale, y_scale: Scale) -> Self {
        Self { x_scale, y_scale, ..self }
    }

    pub fn with(mut self, series: Series) -> Self {
        self.series.push(series);
        self
    }
}

impl Series {
    pub fn new(mark: Mark, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { label: String::new(), mark, colour: Some(0), points: points.into_iter().collect(), errors: Vec::new() }
    }

    /// [`new`](Self::new) from two columns.
    pub fn of(mark: Mark, x: &[f64], y: &[f64]) -> Self {
        Self::new(mark, x.iter().copied().zip(y.iter().copied()))
    }

    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    pub fn colour(self, place: usize) -> Self {
        Self { colour: Some(place), ..self }
    }

    /// Draws it as a reference curve.
    pub fn grey(self) -> Self {
        Self { colour: None, ..self }
    }

    pub fn errors(self, errors: impl IntoIterator<Item = f64>) -> Self {
        Self { errors: errors.into_iter().collect(), ..self }
    }
}
