//! The table of a finite sum. A file is read in one way, or refused with the line in doubt and the key that settles it.

mod dialect;
mod layout;
mod numbers;
mod rows;

pub(super) use dialect::Dialect;

use crate::error::{Result, refuse, require, suggestion};
use crate::formula::Column;
use crate::particles::engine::real::Real;
use dialect::{Separator, settled_by};
use layout::Preview;
use numbers::{Numbers, is_missing, is_number};
use rows::{Row, Rows, bare};
use sha2::{Digest, Sha256};

/// A row's number must be exact in f32, with a bit to spare.
const MAX_ROWS: usize = 8_000_000;
/// Of the columns that the loss uses.
const MAX_VALUES: usize = 1 << 27;
/// What a row that sums up the others begins with.
const SUMMARIES: [&str; 7] = ["total", "totals", "subtotal", "grand total", "sum", "mean", "average"];
/// A spreadsheet saves numbers as it shows them, so its total may miss the sum of its rounded cells by this share.
const TOTAL_TOLERANCE: f64 = 1e-3;

/// The columns that a loss uses.
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    pub rows: u32,
    pub columns: usize,
    /// In row-major order. Any test rows follow those that `rows` counts.
    pub values: Vec<f64>,
}

impl Table {
    pub fn row(&self, row: u32) -> &[f64] {
        &self.values[row as usize * self.columns..][..self.columns]
    }

    /// Of the numbers, so that it does not matter how they were saved.
    pub(super) fn digest(&self) -> String {
        digest(&self.values[..self.rows as usize * self.columns])
    }

    pub(super) fn test_digest(&self) -> Option<String> {
        Some(&self.values[self.rows as usize * self.columns..]).filter(|values| !values.is_empty()).map(digest)
    }

    /// The place and the label of the first of its columns that is compared with a label which no row has.
    pub(super) fn absent_label<'c>(&self, columns: &'c [Column]) -> Option<(usize, &'c str)> {
        let labels =
            columns.iter().enumerate().filter_map(|(at, column)| Some((at, column.place, column.label.as_deref()?)));
        let mut absent = labels.filter(|(at, ..)| (0..self.rows).all(|row| self.row(row)[*at] == 0.0));
        absent.next().map(|(_, place, label)| (place, label))
    }

    pub(crate) fn converted<T: Real>(&self) -> Vec<T> {
        self.values.iter().map(|&value| T::of(value)).collect()
    }
}

fn digest(values: &[f64]) -> String {
    hex::encode(&Sha256::digest(bytemuck::cast_slice(values))[..8])
}

/// A file whose layout is known.
pub(super) struct Sheet<'a> {
    /// Each column's name, empty where it has none.
    pub header: Vec<String>,
    dialect: Dialect,
    /// All that is below the header.
    body: Rows<'a>,
    first: Row<'a>,
    /// Whether the header has a cell above the rows' names, if the first column may be those.
    heads_row_names: Option<bool>,
    /// Whether the rows could be single numbers with a decimal comma.
    may_be_one_column: bool,
}

impl<'a> Sheet<'a> {
    /// The header is the line that has most of the `names` in use, in any case.
    pub fn open(text: &'a str, dialect: Dialect, names: &[&str]) -> Result<Self> {
        require!(!text.contains('\0'), "it is not UTF-8 text (UTF-16, or a workbook?); save it as CSV UTF-8");
        let text = text.trim_start_matches('\u{feff}');
        if dialect.separator.is_none() {
            layout::check_format(text)?;
        }
        let preview = Preview::best(text, &dialect, names)?;
        let (heading, data) = preview.header(&dialect, !names.is_empty())?;
        let above = preview.rows[..preview.rows.len() - data.len()].last();
        let body = above.map_or(preview.all.clone(), |row| preview.all.after(row));
        let first = data[0].clone();
        let may_be_one_column = body.separator == Separator::Comma
            && (dialect.separator, dialect.decimal) == (None, None)
            && heading.is_none_or(|row| row.width() == 1)
            && data.iter().all(|row| is_number(row.text));
        let header = vec![String::new(); first.width()];
        let mut sheet = Self { header, dialect, body, first, heads_row_names: None, may_be_one_column };
        if let Some(heading) = heading {
            sheet.name_columns(heading, data)?;
        }
        sheet.header.drain(..sheet.offset());
        require!(!sheet.header.is_empty(), "line {} has no cell besides its row name", sheet.first.line());
        take_case_of(names, &mut sheet.header);
        Ok(sheet)
    }

    /// The cells of a row that come before its columns.
    fn offset(&self) -> usize {
        usize::from(self.dialect.row_names == Some(true))
    }

    fn name_columns(&mut self, heading: &Row, data: &[Row]) -> Result<()> {
        let first = &self.first;
        let width = self.first.width();
        let mut header: Vec<String> = heading.texts().map(String::from).collect();
        while header.len() > width && header.pop_if(|name| name.is_empty()).is_some() {}
        let is_shown = layout::shows_row_names(heading, first, self.body.separator);
        let ends_in_separator = first.cells[0].contains('.') && data.iter().all(|row| row.cells.last() == Some(&""));
        let spaces = |row: &Row| row.text.matches(' ').count();
        match (width.checked_sub(header.len()), self.dialect.row_names) {
            // pandas writes nothing at all for a missing value.
            (Some(0), None)
                if is_shown && heading.text.starts_with(' ') && spaces(heading) == width && spaces(first) == width =>
            {
                return self.doubt_row_names("may begin with a row name and lack a cell");
            }
            (Some(0), _) => self.heads_row_names = (width > 1 && header[0].is_empty()).then_some(true),
            (Some(1), stated) if stated.unwrap_or(is_shown) => {
                header.insert(0, String::new());
                self.heads_row_names = Some(false);
            }
            (Some(1), stated) if stated.is_some() || ends_in_separator => header.push(String::new()),
            (Some(1), _) if self.may_be_one_column => return self.doubt_one_column(),
            (Some(1), _) => {
                return self
                    .doubt_row_names(&format!("has {width} cells, one more than line {} has names", heading.line()));
            }
            _ => refuse!(
                "line {} has {width} cells, for the {} names on line {line}; if that is a title, {}",
                first.line(),
                header.len(),
                settled_by("skip", &heading.line().to_string()),
                line = heading.line()
            ),
        }
        self.header = header;
        Ok(())
    }

    fn doubt_row_names(&self, doubt: &str) -> Result<()> {
        let cure = settled_by("row_names", "true if the first cell is the row's name and no column, or else to false");
        refuse!("line {} {doubt}; {cure}", self.first.line())
    }

    fn doubt_one_column(&self) -> Result<()> {
        let cure = settled_by("decimal", "\"comma\" for one, or \"point\" for two");
        refuse!(
            "line {}: `{}` may be one number with a decimal comma, or two; {cure}",
            self.first.line(),
            self.first.text
        )
    }

    /// The values of these columns, of which some may be known only by their place. The others may hold anything.
    pub fn read(&self, columns: &[Column], is_by_place: bool) -> Result<Table> {
        let reads = |place: usize| columns.iter().any(|column| column.place == place);
        if let (Some(has_heading), None, true) = (self.heads_row_names, self.dialect.row_names, is_by_place)
            && (reads(0) || !has_heading && !reads(self.header.len() - 1))
        {
            self.doubt_row_names("begins with a cell that has no heading, so `row[0]` could be that or the next")?;
        }
        if self.may_be_one_column && !reads(1) {
            self.doubt_one_column()?;
        }

        let mut rows = self.body.clone();
        let mut row = Row::default();
        let mut last = Row::default();
        let mut numbers = Numbers::new(self.dialect.decimal, rows.separator, self.header.len());
        let mut values = Vec::new();
        let offset = self.offset();
        let may_be_titled = self.dialect.footer.is_none() && (offset > 0 || !reads(0));
        let mut rows_with_word = 0;
        while rows.read(&mut row) {
            if !self.is_data(&row, may_be_titled)? {
                continue;
            }
            rows_with_word += usize::from(begins_with_word(&row));
            for column in columns {
                let text = bare(row.cells[offset + column.place]);
                let place = || format!("line {}, column {}", row.line(), self.column_name(column));
                values.push(match &column.label {
                    None => numbers.read(text, column.place, place)?,
                    Some(label) if text == label => 1.0,
                    Some(label) if is_other_label(text, label, column.place, &self.header, columns) => 0.0,
                    Some(label) => refuse!(
                        "{}: `{text}` may be a missing or mistyped label, and not one other than '{label}'; \
                         correct it, or compare with it too",
                        place()
                    ),
                });
            }
            check_size(values.len() / columns.len().max(1), columns.len())?;
            std::mem::swap(&mut row, &mut last);
        }
        require!(!values.is_empty(), "it has no row of numbers");
        numbers.check()?;
        let table = Table { rows: (values.len() / columns.len()) as u32, columns: columns.len(), values };
        // A word below a column of row numbers is a title, in whatever language.
        let ends_in_title = may_be_titled && table.rows > 2 && rows_with_word == 1 && begins_with_word(&last);
        if ends_in_title || self.dialect.footer.is_none() && self.ends_in_totals(&table, &last) {
            Self::doubt_summary(&last)?;
        }
        Ok(table)
    }

    fn column_name(&self, column: &Column) -> String {
        match self.header[column.place].as_str() {
            "" => (self.offset() + column.place + 1).to_string(),
            name => format!("`{name}`"),
        }
    }

    /// False for a comment. Refuses what could be a row but is not like the others.
    fn is_data(&self, row: &Row, may_be_titled: bool) -> Result<bool> {
        let width = self.first.width();
        if row.is_comment {
            let is_tight = !row.text.trim_start().trim_start_matches('#').starts_with([' ', '\t']);
            let may_be_row =
                is_tight && row.width() == width && !is_number(bare(self.first.cells[0])) && row.has_number();
            require!(
                !may_be_row || self.dialect.comments.is_some(),
                "line {} may be a comment, or a row whose first cell begins with `#`; {}",
                row.line(),
                settled_by("comments", "true or false")
            );
            return Ok(false);
        }
        if row.width() != width {
            if row.cells == ["\"\""] {
                return Ok(false);
            }
            let below: Vec<Row> = self.body.after(row).take(3).collect();
            let is_last = below.len() < 3 && below.iter().all(|row| row.width() != width);
            let cure = if is_last {
                format!("; if it is a footer, {}", settled_by("footer", "its number of lines"))
            } else {
                String::new()
            };
            refuse!("line {} has {} cells, and line {} has {width}{cure}", row.line(), row.width(), self.first.line());
        }
        require!(
            !self.body.joins_rows(row),
            "line {} opens a quote that takes in the rows below it; close it",
            row.line()
        );
        let title = bare(row.cells[0]).trim_end_matches(':');
        if may_be_titled && SUMMARIES.iter().any(|word| title.eq_ignore_ascii_case(word)) {
            Self::doubt_summary(row)?;
        }
        Ok(true)
    }

    /// Whether the last row is the sum of the others, and is not so by the chance of a few small numbers.
    fn ends_in_totals(&self, table: &Table, last: &Row) -> bool {
        let above = |column: usize| (0..table.rows - 1).map(move |row| table.row(row)[column]);
        let totals = table.row(table.rows - 1);
        let is_total = |(column, total): (usize, &f64)| {
            (above(column).sum::<f64>() - total).abs() <= TOTAL_TOLERANCE * total.abs()
        };
        let is_titled = last
            .texts()
            .zip(self.first.texts())
            .any(|(last, first)| !is_number(last) && (is_number(first) || last.is_empty() != first.is_empty()));
        let is_telling = |column: usize| {
            totals[column].abs() > 1.0
                && above(column).filter(|value| *value != 0.0).count() > if is_titled { 1 } else { 2 }
        };
        totals.iter().enumerate().all(is_total) && (0..table.columns).any(is_telling)
    }

    fn doubt_summary(row: &Row) -> Result<()> {
        let cure = settled_by("footer", "the number of lines to leave out at the end, or 0");
        refuse!("line {} may be a total or a mean of the other rows; remove it, or {cure}", row.line())
    }

    /// A label that no row has is a slip of the pen.
    pub fn check_labels(&self, table: &Table, columns: &[Column]) -> Result<()> {
        let Some((place, label)) = table.absent_label(columns) else { return Ok(()) };
        let found = bare(self.first.cells[self.offset() + place]);
        let name = self.column_name(&Column { place, label: None });
        let hint = suggestion(label, [found]);
        refuse!("no row has the label '{label}' in column {name}; line {} has `{found}`{hint}", self.first.line())
    }
}

pub(super) fn check_size(rows: usize, columns: usize) -> Result<()> {
    require!(rows <= MAX_ROWS, "a table may have at most {MAX_ROWS} rows");
    require!(rows.saturating_mul(columns) <= MAX_VALUES, "a loss may use at most {MAX_VALUES} values of a table");
    Ok(())
}

/// Gives headings the case of the names that a model uses, where no heading has that case already.
pub(super) fn take_case_of(names: &[&str], header: &mut [String]) {
    let renamed: Vec<_> = names.iter().filter(|name| !header.iter().any(|other| other == *name)).collect();
    for name in renamed {
        header.iter_mut().filter(|other| other.eq_ignore_ascii_case(name)).for_each(|other| *other = name.to_string());
    }
}

pub(super) fn is_other_label(text: &str, label: &str, place: usize, header: &[String], columns: &[Column]) -> bool {
    let is_doubtful = is_missing(text) || text.trim().eq_ignore_ascii_case(label) || text == header[place];
    !is_doubtful || columns.iter().any(|column| column.place == place && column.label.as_deref() == Some(text))
}

fn begins_with_word(row: &Row) -> bool {
    let text = bare(row.cells[0]);
    text.starts_with(char::is_alphabetic) && !is_missing(text)
}
