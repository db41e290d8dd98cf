//! Draws a figure as SVG.

use super::axis::{OVERSAMPLING, PlotAxis};
use super::key;
use super::legend::{self, Legend};
use super::shades::{GREY, Shades, colour_of};
use super::{Figure, Heatmap, Mark, Panel, Series};
use crate::error::{Context, Result};
use plotters::coord::Shift;
use plotters::coord::ranged1d::ValueFormatter;
use plotters::element::{Drawable, PointCollection};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::ops::Range;

const FONT: &str = "DejaVu Sans, Verdana, sans-serif";
const PANEL_SIZE: (u32, u32) = (520, 390);
const TITLE_HEIGHT: u32 = 40;
/// In pixels: a line of the notes, the space around them, and a little more than a letter's mean width.
const NOTE_LINE: u32 = 17;
const NOTE_MARGIN: u32 = 14;
const NOTE_LETTER: f64 = 6.2;
/// In pixels: the strip that a colour bar and its labels take from a panel, and the bar's own width.
const BAR_STRIP: f64 = 78.0;
const BAR_WIDTH: f64 = 12.0;
const BAR_STEPS: u32 = 48;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;
type Chart<'c, 'a> = ChartContext<'c, SVGBackend<'a>, Cartesian2d<PlotAxis, PlotAxis>>;

/// Pixels in the oversampled units that we draw in.
fn px(pixels: f64) -> i32 {
    (pixels * f64::from(OVERSAMPLING)) as i32
}

fn font(pixels: f64) -> TextStyle<'static> {
    (FONT, px(pixels)).into()
}

pub(super) fn svg(figure: &Figure) -> Result<String> {
    let columns = figure.columns.clamp(1, figure.panels.len().max(1));
    let rows = figure.panels.len().div_ceil(columns).max(1);
    let width = PANEL_SIZE.0 * columns as u32;
    let panels_end = PANEL_SIZE.1 * rows as u32 + TITLE_HEIGHT;
    let letters = (f64::from(width - 2 * NOTE_MARGIN) / NOTE_LETTER) as usize;
    let mut panels = figure.panels.clone();
    let keys = key::number_crowded(&mut panels);
    let notes = keys.iter().chain(panels.iter().flat_map(|panel| &panel.notes));
    let notes: Vec<String> = notes.flat_map(|note| wrapped(note, letters)).collect();
    let height = panels_end + if notes.is_empty() { 0 } else { NOTE_LINE * notes.len() as u32 + NOTE_MARGIN };
    let large = (px(width.into()) as u32, px(height.into()) as u32);
    let mut text = String::new();
    let draw = |text: &mut String| -> Drawn {
        let page = SVGBackend::with_string(text, large).into_drawing_area();
        page.fill(&WHITE)?;
        let fitting = 2.1 * f64::from(width) / figure.title.chars().count().max(1) as f64;
        let (above, below) = page.split_vertically(px(panels_end.into()));
        for (line, place) in notes.iter().zip(0..) {
            below.draw(&Text::new(
                line.as_str(),
                (px(NOTE_MARGIN.into()), px((NOTE_LINE * place).into())),
                font(13.5),
            ))?;
        }
        let body = above.margin(px(8.0), 0, 0, 0).titled(&figure.title, font(fitting.min(20.0)))?;
        body.split_evenly((rows, columns)).iter().zip(&panels).try_for_each(|(area, panel)| draw_panel(area, panel))?;
        page.present()
    };
    draw(&mut text).or_failed("cannot draw the figure")?;
    let size = |(width, height)| format!("width=\"{width}\" height=\"{height}\"");
    Ok(with_control_characters_spelt_out(&text.replacen(&size(large), &size((width, height)), 1)))
}

/// XML has no way to hold most of them, not even as entities.
fn with_control_characters_spelt_out(svg: &str) -> String {
    let mut text = String::with_capacity(svg.len());
    for letter in svg.chars() {
        match letter {
            '\n' => text.push(letter),
            _ if letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}') => {
                text.extend(letter.escape_default())
            }
            _ => text.push(letter),
        }
    }
    text
}

fn wrapped(sentence: &str, letters: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in sentence.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + 1 + word.chars().count() <= letters => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines
}

fn axes(panel: &Panel) -> (PlotAxis, PlotAxis) {
    let points = || panel.series.iter().flat_map(|series| &series.points).filter(|point| panel.y_scale.shows(point.1));
    let x_range = panel.x_range.clone().or(panel.heatmap.as_ref().map(|map| map.x.clone()));
    let mut x = PlotAxis::new(panel.x_scale, x_range, points().map(|point| point.0));
    x.names.clone_from(&panel.x_names);
    let heights = panel.series.iter().flat_map(|series| {
        let floor = (series.mark == Mark::Bars).then_some(0.0);
        let shown = series.points.iter().enumerate().filter(|(_, point)| x.holds(point.0));
        let error = |place: usize| series.errors.get(place).copied().unwrap_or(0.0);
        shown.flat_map(move |(place, point)| [point.1, point.1 - error(place), point.1 + error(place)]).chain(floor)
    });
    let y = PlotAxis::new(
        panel.y_scale,
        panel.y_range.clone().or(panel.heatmap.as_ref().map(|map| map.y.clone())),
        heights,
    );
    (x, y)
}

fn draw_panel(area: &Area, panel: &Panel) -> Drawn {
    let (x, mut y) = axes(panel);
    let legend = Legend::new(panel, &x, &mut y);
    let mut points = panel.series.iter().flat_map(|series| &series.points);
    let is_empty = panel.heatmap.is_none() && !points.any(|point| x.holds(point.0) && y.holds(point.1));
    let ticks = if is_empty { 0 } else { 8 };
    let fitting = if panel.colour_bar.is_some() { 760.0 } else { 900.0 } / panel.title.chars().count().max(1) as f64;
    let shades = Shades::of(panel).filter(|_| !is_empty);
    let strip = if shades.is_some() { px(BAR_STRIP) } else { 0 };
    let (area, strip) = area.split_horizontally(area.dim_in_pixel().0 as i32 - strip);
    let mut chart = ChartBuilder::on(&area)
        .caption(&panel.title, font(fitting.min(17.0)))
        .margin(px(10.0))
        .margin_right(px(if shades.is_some() { 12.0 } else { 24.0 }))
        .x_label_area_size(px(42.0))
        .y_label_area_size(px(66.0))
        .build_cartesian_2d(x.clone(), y.clone())?;
    chart
        .configure_mesh()
        .x_labels(ticks)
        .y_labels(ticks)
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08).stroke_width(px(1.0) as u32))
        .axis_style(GREY.stroke_width(px(1.0) as u32))
        .set_all_tick_mark_size(px(4.0))
        .label_style(font(13.5))
        .axis_desc_style(font(15.5))
        .x_desc(&panel.x_label)
        .y_desc(&panel.y_label)
        .draw()?;
    if let Some(shades) = &shades {
        panel.heatmap.iter().try_for_each(|map| draw_heatmap(&mut chart, map, shades))?;
        draw_colour_bar(&strip, chart.plotting_area().get_pixel_range().1, shades)?;
    }
    for series in &panel.series {
        draw_series(&mut chart, series, colour_of(series, shades.as_ref()), &x, &y)?;
    }
    let area = chart.plotting_area().strip_coord_spec();
    if is_empty {
        area.draw(&Text::new("no values to draw", (px(150.0), px(140.0)), font(15.5)))?;
    }
    legend.map_or(Ok(()), |legend| draw_legend(&area, legend, shades.as_ref()))
}

fn draw_heatmap(chart: &mut Chart, map: &Heatmap, shades: &Shades) -> Drawn {
    let cell = (
        (map.x.end - map.x.start) / map.width as f64,
        (map.y.end - map.y.start) * map.width as f64 / map.values.len() as f64,
    );
    let cells = map.values.iter().enumerate().filter(|(_, value)| **value > 0.0).map(|(place, value)| {
        let corner =
            (map.x.start + cell.0 * (place % map.width) as f64, map.y.start + cell.1 * (place / map.width) as f64);
        let colour = shades.at(*value);
        // Cells overlap a little, or their edges would show as seams.
        Rectangle::new([corner, (corner.0 + 1.1 * cell.0, corner.1 + 1.1 * cell.1)], colour.filled())
    });
    chart.draw_series(cells).map(drop)
}

/// Beside a plotting area that covers these rows of the page.
fn draw_colour_bar(strip: &Area, rows: Range<i32>, shades: &Shades) -> Drawn {
    let top = rows.start - strip.get_base_pixel().1;
    let height = f64::from(rows.end - rows.start);
    let row = |share: f64| top + ((1.0 - share) * height) as i32;
    for step in 0..BAR_STEPS {
        let share = |part: f64| ((f64::from(step) + part) / f64::from(BAR_STEPS)).min(1.0);
        let colour = shades.at(shades.axis.at(share(0.5)));
        strip.draw(&Rectangle::new([(0, row(share(1.2))), (px(BAR_WIDTH), row(share(0.0)))], colour.filled()))?;
    }
    for tick in shades.axis.key_points(6) {
        let at = (px(BAR_WIDTH + 3.0), row(shades.axis.share(tick)) - px(4.5));
        strip.draw(&Text::new(shades.axis.format_ext(&tick), at, font(13.5)))?;
    }
    let upright = font(15.5).transform(FontTransform::Rotate270).pos(Pos::new(HPos::Center, VPos::Center));
    strip.draw(&Text::new(shades.label, (px(BAR_STRIP - 12.0), row(0.5)), upright))
}

fn draw_series(chart: &mut Chart, series: &Series, colour: RGBColor, x: &PlotAxis, y: &PlotAxis) -> Drawn {
    let inside = |point: &(f64, f64)| x.holds(point.0) && y.holds(point.1);
    let stretches = || series.points.split(|point| !inside(point));
    for (point, error) in
        series.points.iter().zip(&series.errors).filter(|(point, error)| inside(point) && error.is_finite())
    {
        let ends = [(point.0, y.clamp(point.1 - error)), (point.0, y.clamp(point.1 + error))];
        chart.plotting_area().draw(&PathElement::new(ends, colour.stroke_width(px(1.2) as u32)))?;
    }
    match series.mark {
        Mark::Line | Mark::Dashed => stretches().try_for_each(|stretch| match stretch {
            [] => Ok(()),
            [alone] => draw_marker(chart.plotting_area(), *alone, Mark::Dots, colour),
            _ => draw_line(chart.plotting_area(), stretch.to_vec(), series.mark, colour),
        }),
        Mark::Segments => {
            let mut pieces = series.points.chunks(2).filter(|ends| ends.iter().all(inside));
            pieces.try_for_each(|ends| draw_line(chart.plotting_area(), ends.to_vec(), Mark::Segments, colour))
        }
        Mark::Bars => {
            let half = series.points.windows(2).next().map_or(0.5, |pair| (pair[1].0 - pair[0].0) / 2.0);
            let tops = series.points.iter().filter(|point| point.1.is_finite());
            let mut outline: Vec<_> =
                tops.flat_map(|top| [-half, half].map(|side| (x.clamp(top.0 + side), y.clamp(top.1)))).collect();
            let ends = outline
                .last()
                .zip(outline.first())
                .map(|(last, first)| [(last.0, y.clamp(0.0)), (first.0, y.clamp(0.0))]);
            outline.extend(ends.into_iter().flatten());
            chart.plotting_area().draw(&Polygon::new(outline, colour.mix(0.45).filled()))
        }
        mark => stretches().flatten().try_for_each(|point| draw_marker(chart.plotting_area(), *point, mark, colour)),
    }
}

fn draw_line<C: CoordTranslate>(
    area: &DrawingArea<SVGBackend, C>,
    points: Vec<C::From>,
    mark: Mark,
    colour: RGBColor,
) -> Drawn
where
    C::From: Clone,
{
    let style = colour.stroke_width(px(if mark == Mark::Segments { 1.0 } else { 1.7 }) as u32);
    match mark {
        Mark::Dashed => draw(area, plotters::element::DashedPathElement::new(points, px(6.0), px(4.0), style)),
        _ => draw(area, PathElement::new(points, style)),
    }
}

fn draw<'a, C: CoordTranslate, E: Drawable<SVGBackend<'a>>>(area: &DrawingArea<SVGBackend<'a>, C>, element: E) -> Drawn
where
    for<'e> &'e E: PointCollection<'e, C::From>,
{
    area.draw(&element)
}

fn draw_marker<C: CoordTranslate>(
    area: &DrawingArea<SVGBackend, C>,
    at: C::From,
    mark: Mark,
    colour: RGBColor,
) -> Drawn {
    let size = px(3.8);
    let stroke = colour.stroke_width(px(1.6) as u32);
    let at = EmptyElement::at(at);
    match mark {
        Mark::Specks => area.draw(&(at + Circle::new((0, 0), size / 2, colour.mix(0.7).filled()))),
        Mark::Rings => area.draw(&(at + Circle::new((0, 0), size, stroke))),
        Mark::Crosses => area.draw(&(at + Cross::new((0, 0), size, stroke))),
        Mark::Diamonds => {
            let reach = px(5.5);
            area.draw(&(at + Polygon::new([(-reach, 0), (0, reach), (reach, 0), (0, -reach)], colour.filled())))
        }
        Mark::Bars => {
            area.draw(&(at + Rectangle::new([(-2 * size, -size), (2 * size, size)], colour.mix(0.45).filled())))
        }
        _ => area.draw(&(at + Circle::new((0, 0), size, colour.filled()))),
    }
}

fn draw_legend(area: &Area, Legend { entries, size, place }: Legend, shades: Option<&Shades>) -> Drawn {
    let row = px(legend::LINE);
    let gap = px(legend::GAP);
    let size = (px(size.0), px(size.1));
    let offset = |share: f64, whole: u32, own: i32| gap + (share * f64::from(whole as i32 - own - 2 * gap)) as i32;
    let (width, height) = area.dim_in_pixel();
    let corner = (offset(place.0, width, size.0), offset(1.0 - place.1, height, size.1));
    area.draw(&Rectangle::new([corner, (corner.0 + size.0, corner.1 + size.1)], WHITE.mix(0.8).filled()))?;
    for (place, series) in entries.iter().enumerate() {
        let left = corner.0 + gap;
        let middle = corner.1 + gap / 2 + row * place as i32 + row / 2;
        let colour = colour_of(series, shades);
        match series.mark {
            Mark::Line | Mark::Dashed | Mark::Segments => {
                draw_line(area, vec![(left, middle), (left + px(18.0), middle)], series.mark, colour)?
            }
            mark => draw_marker(area, (left + px(9.0), middle), mark, colour)?,
        }
        area.draw(&Text::new(series.label.as_str(), (left + px(24.0), middle - px(4.5)), font(13.5)))?;
    }
    Ok(())
}
