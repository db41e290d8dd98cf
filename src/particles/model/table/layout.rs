//! Finding a table's separator and header from its first rows.

use super::dialect::{DecimalMark, Dialect, Separator, settled_by};
use super::numbers::{is_missing, is_number};
use super::rows::{Row, Rows, bare};
use crate::error::{Result, refuse, require};
use std::cmp::Reverse;
use std::collections::HashSet;

const PREVIEW_ROWS: usize = 200;
const PREVIEW_LINES: usize = 20_000;
const YEARS: std::ops::Range<u32> = 1800..2200;

/// The top of a file, as one separator splits it.
pub struct Preview<'a> {
    pub all: Rows<'a>,
    pub rows: Vec<Row<'a>>,
    /// The comments above the numbers that could name their columns, as NumPy's do.
    headings: Vec<Row<'a>>,
    /// The lines that have the most of the names in use, the likeliest header first, and how many that is.
    named: Vec<Row<'a>>,
    names_found: usize,
    /// The first of the `rows` that looks like data.
    first: usize,
}

impl<'a> Preview<'a> {
    /// The preview under the separator that fits best.
    pub fn best(text: &'a str, dialect: &Dialect, names: &[&str]) -> Result<Self> {
        let names = names.iter().map(|name| name.to_ascii_lowercase()).collect();
        let separators = dialect.separator.as_ref().map_or(&Separator::ALL[..], std::slice::from_ref);
        let mut previews: Vec<_> =
            separators.iter().map(|&separator| Self::new(Rows::new(text, separator, dialect), &names)).collect();
        previews.sort_by_cached_key(|preview| Reverse(preview.fitness(dialect)));
        if let [best, rival, ..] = &previews[..]
            && let Some(row) = best.rows.get(best.first).filter(|row| row.width() > 1)
            && best.fitness(dialect) == rival.fitness(dialect)
            && [best.all.separator, rival.all.separator] != [Separator::Tab, Separator::Space]
        {
            let either = format!("\"{}\" or \"{}\"", best.all.separator.name(), rival.all.separator.name());
            refuse!("line {} can be split in two ways; {}", row.line(), settled_by("separator", &either));
        }
        Ok(previews.swap_remove(0))
    }

    fn new(all: Rows<'a>, names: &HashSet<String>) -> Self {
        let mut rows = Vec::new();
        let mut headings = Vec::new();
        for row in all.clone().take(PREVIEW_LINES) {
            if row.is_comment { &mut headings } else { &mut rows }.push(row);
            if rows.len() == PREVIEW_ROWS {
                break;
            }
        }
        let mut widths: Vec<usize> = rows.iter().filter(|row| row.has_number()).map(Row::width).collect();
        widths.sort_unstable();
        let is_data = |row: &Row| Some(&row.width()) == widths.get(widths.len() / 2) && row.has_number();
        let mut first = rows.iter().position(is_data).unwrap_or(0);
        let is_setting = |row: &Row| row.texts().any(|text| text.ends_with(':') || text.contains('='));
        headings.retain(|row| below(&rows, row) <= first && fits(&rows, row) && !is_setting(row));

        let count = |row: &Row| row.texts().filter(|text| names.contains(&text.to_ascii_lowercase())).count();
        let names_found = rows.iter().chain(&headings).map(count).max().unwrap_or(0);
        let mut named: Vec<Row> =
            rows.iter().chain(&headings).filter(|row| names_found > 0 && count(row) == names_found).cloned().collect();
        // A comment right above the numbers comes before a header that is repeated further down.
        named.sort_by_key(|row| (row.is_comment && below(&rows, row) != first, !fits(&rows, row), row.before.len()));
        first = named.first().map_or(first, |header| below(&rows, header));
        Self { all, rows, headings, named, names_found, first }
    }

    /// What speaks for this separator, the weightiest first.
    fn fitness(&self, dialect: &Dialect) -> impl Ord + use<> {
        let first = self.rows.get(self.first);
        let splits_decimals = self.all.separator == Separator::Comma
            && dialect.decimal == Some(DecimalMark::Comma)
            && !self.rows.iter().any(|row| row.text.contains('"'));
        let header_fits = self.named.first().is_some_and(|header| fits(&self.rows, header));
        let alike = || self.rows.iter().filter(|row| row.width() > 1 && Some(row.width()) == first.map(Row::width));
        let clean = alike().filter(|row| !row.cells.iter().any(|cell| looks_unsplit(cell))).count();
        let has_numbers = self.rows[self.first..].iter().any(Row::has_number);
        (!splits_decimals, self.names_found, has_numbers, header_fits, clean, alike().count())
    }

    /// The header, if there is one, and the rows of data, of which there is at least one.
    pub fn header(&self, dialect: &Dialect, wants_names: bool) -> Result<(Option<&Row<'a>>, &[Row<'a>])> {
        let (header, first) = match (dialect.header, &self.named[..]) {
            _ if self.rows.is_empty() => (None, 0),
            (Some(false), _) => (None, 0),
            (_, [one, other, ..]) if one.is_comment && other.is_comment && one.cells != other.cells => refuse!(
                "the comments on lines {} and {} could each name the columns; take the `#` from the one that does",
                one.line(),
                other.line()
            ),
            (_, [header, ..]) => (Some(header), self.first),
            (Some(true), []) => (self.rows.first(), 1),
            // The model's own message for an unknown name says more than a doubt would.
            (None, []) if wants_names => (self.rows[..self.first].last().or(self.headings.last()), self.first),
            (None, []) => (self.unnamed_header()?, self.first),
        };
        let comments = self.all.clone().take(PREVIEW_ROWS).filter(|row| row.is_comment && row.has_number());
        if let Some(comment) = comments.last().filter(|_| first == self.rows.len()) {
            let cure = settled_by("comments", "false");
            refuse!("it has no row of numbers; if line {} is one and no comment, {cure}", comment.line());
        }
        require!(first < self.rows.len(), "it has no row of numbers");
        Ok((header, &self.rows[first..]))
    }

    /// The header of a table that is read by place. No line that could be data is passed over.
    fn unnamed_header(&self) -> Result<Option<&Row<'a>>> {
        let (above, data) = self.rows.split_at(self.first);
        let width = data[0].width();
        let is_named = |(text, cell): (&str, &&str)| !text.is_empty() || cell.is_empty();
        let heads = |row: &Row| {
            row.width() == width && !row.has_number() && row.texts().zip(&data[0].cells).skip(1).all(is_named)
        };
        let top = above.iter().position(heads);
        let is_value = |text: &str| {
            is_missing(text) || text.chars().find(|letter| letter.is_alphanumeric()).is_some_and(char::is_numeric)
        };
        let may_be_data = |&(at, row): &(usize, &Row)| {
            let is_under_header = top.is_some_and(|top| at > top);
            let judged = if Some(at) == top { width } else { 1 };
            row.has_number()
                || row.texts().filter(|text| !text.is_empty()).take(judged).all(is_value)
                || is_under_header && row.text.contains(char::is_numeric)
        };
        if let Some((_, row)) = above.iter().enumerate().skip(top.unwrap_or(0)).find(may_be_data) {
            let line = row.line();
            let cure = settled_by("skip", &row.line().to_string());
            refuse!("line {line} is unlike the rows below it, but may be one of them; if it is not, {cure}");
        }
        if top.is_some() {
            return Ok(above.iter().rfind(|row| heads(row)));
        }
        if let Some(heading) = self.headings.last().filter(|row| width > 1 && !row.has_number()) {
            return Ok(Some(heading));
        }
        if may_be_header(&data[0], &data[1..]) {
            let line = data[0].line();
            let cure = settled_by("header", "true or false");
            let skip = if above.is_empty() { String::new() } else { format!(", and `skip` to {}", line - 1) };
            refuse!("line {line} may be data, or the columns' names (pandas numbers unnamed ones); {cure}{skip}");
        }
        // A line that may be a header with too few or too many names is for the caller to judge.
        let is_header = |row: &&Row| match row.width() {
            other if other + 1 == width => !data[0].cells[0].contains('.'),
            other => other > 1 && other != width && self.all.separator != Separator::Space,
        };
        Ok(above.last().filter(is_header))
    }
}

/// The place of the first row below a line.
fn below(rows: &[Row], line: &Row) -> usize {
    rows.partition_point(|row| row.before.len() <= line.before.len())
}

fn fits(rows: &[Row], header: &Row) -> bool {
    rows.get(below(rows, header)).is_some_and(|row| row.width() == header.width())
}

/// Whether a cell seems to hold another separator.
fn looks_unsplit(cell: &str) -> bool {
    let is_whole = cell.is_empty() || bare(cell) != cell || is_number(cell) && !cell.starts_with(',');
    !is_whole && (cell.contains(['\t', ';', ',', '|']) || cell.split_whitespace().all(is_number))
}

/// Whether a row with numbers could name the columns: `0,1,2`, `country,2019,2020` or `400,410` above decimals.
fn may_be_header(row: &Row, below: &[Row]) -> bool {
    let under = |place: usize| below.iter().filter_map(move |row| row.cells.get(place)).map(|cell| bare(cell));
    let (numbers, texts): (Vec<_>, Vec<_>) = row.texts().enumerate().partition(|(_, text)| is_number(text));
    if numbers.is_empty() || below.is_empty() {
        return numbers.is_empty();
    }
    if texts.iter().any(|&(place, _)| under(place).all(is_number)) {
        return true;
    }
    let Ok(whole) = numbers.iter().map(|(_, text)| text.parse()).collect::<Result<Vec<u32>, _>>() else { return false };
    let counts_up = whole.windows(2).all(|pair| pair[1].checked_sub(pair[0]) == Some(1));
    let is_year = |text: &str| text.parse().is_ok_and(|year| YEARS.contains(&year));
    let stands_out = |&(place, text): &(usize, &str)| {
        is_year(text) && !under(place).all(is_year)
            || whole.len() > 1 && under(place).all(|text| text.contains(['.', ',']))
    };
    let is_labelled = whole.len() > 1 && texts.iter().any(|(_, text)| !text.is_empty());
    counts_up && (whole[0] == 0 || is_labelled) || numbers.iter().all(stands_out)
}

/// R quotes the names of rows and not the numbers beside them; pandas and R's `print` indent the header.
pub fn shows_row_names(header: &Row, row: &Row, separator: Separator) -> bool {
    let is_quoted = |row: &Row| row.cells[0].starts_with('"');
    is_quoted(header) && is_quoted(row) && row.cells.iter().any(|cell| is_number(cell))
        || separator == Separator::Space && header.text.starts_with(' ') && !row.text.starts_with(' ')
}

/// Refuses a file that is a table in another format.
pub fn check_format(text: &str) -> Result<()> {
    let whole = text.trim();
    require!(
        !(whole.starts_with(['{', '[']) && whole.ends_with(['}', ']'])),
        "it looks like JSON, which is not read; save it as CSV, with a row for each example"
    );
    let is_pair =
        |word: &str| word.split_once(':').is_some_and(|(at, value)| at.parse::<u32>().is_ok() && is_number(value));
    let is_sparse = |line: &str| {
        let mut words = line.split(' ').filter(|word| !word.is_empty());
        line.contains(':') && words.next().is_some_and(is_number) && words.all(is_pair)
    };
    require!(
        !whole.lines().next().is_some_and(is_sparse),
        "line 1 looks like LIBSVM's sparse `index:value` format, which is not read; save it as CSV, with every column"
    );
    Ok(())
}
