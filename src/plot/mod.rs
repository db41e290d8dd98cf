//! Figures, described as data and drawn as SVG or PNG.

mod axis;
mod contour;
mod draw;
mod figure;
mod key;
mod legend;
mod shades;

pub use contour::contour;
pub use figure::{ColourBar, Figure, Heatmap, Mark, Panel, Scale, Series};
pub use key::COLOURS;

use crate::error::{Context, Error, Result, refuse};
use crate::store::replace_contents;
use resvg::{tiny_skia, usvg};
use std::path::Path;

const PNG_ZOOM: f32 = 1.5;

impl Figure {
    pub fn svg(&self) -> Result<String> {
        draw::svg(self)
    }

    /// Writes the figure in the format that the path's ending names.
    pub fn save(&self, path: &Path) -> Result<()> {
        let svg = self.svg()?;
        let bytes = match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("svg") => svg.into_bytes(),
            Some("png") => png(&svg)?,
            _ => refuse!("{} must end in .svg or .png", path.display()),
        };
        replace_contents(path, bytes)
    }
}

/// The font is part of the binary, because compute nodes often have none.
fn png(svg: &str) -> Result<Vec<u8>> {
    let font = usvg::FontdbResolver::new(|| {
        let mut fonts = usvg::fontdb::Database::new();
        fonts.load_font_data(dejavu::sans::regular().to_vec());
        fonts
    });
    let resolvers = usvg::Resolvers { font: &font, ..Default::default() };
    let tree =
        usvg::Tree::from_str(svg, &usvg::Options::default(), &resolvers).or_failed("cannot render the figure")?;
    let size = tree.size().to_int_size().scale_by(PNG_ZOOM);
    let mut image = size
        .and_then(|size| tiny_skia::Pixmap::new(size.width(), size.height()))
        .ok_or_else(|| Error::Failed("the figure is too large for a PNG; ask for an SVG".into()))?;
    resvg::render(&tree, tiny_skia::Transform::from_scale(PNG_ZOOM, PNG_ZOOM), &mut image.as_mut());
    image.encode_png().or_failed("cannot encode the PNG")
}
