//! Splitting text into rows and cells.
//!
//! The `csv` crate lets a stray quote swallow the rest of a file, and knows no runs of spaces.

use super::dialect::{Dialect, Separator};
use super::numbers::is_number;

const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// A row or a comment that is not blank.
#[derive(Debug, Clone, Default)]
pub struct Row<'a> {
    /// All of the file that comes before it.
    pub before: &'a str,
    pub text: &'a str,
    /// With their quotes; see [`bare`]. Those of a comment follow its `#`.
    pub cells: Vec<&'a str>,
    pub is_comment: bool,
    pub spans_lines: bool,
}

impl Row<'_> {
    pub fn line(&self) -> usize {
        self.before.matches(LINE_ENDS).count() - self.before.matches("\r\n").count() + 1
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| bare(cell))
    }

    pub fn has_number(&self) -> bool {
        self.texts().any(is_number)
    }
}

/// A cell without the quotes around it.
pub fn bare(cell: &str) -> &str {
    match cell.as_bytes() {
        [b'"', .., b'"'] => bare_of_apostrophes(cell[1..cell.len() - 1].trim()),
        _ => bare_of_apostrophes(cell),
    }
}

fn bare_of_apostrophes(cell: &str) -> &str {
    cell.strip_prefix('\'').and_then(|cell| cell.strip_suffix('\'')).unwrap_or(cell)
}

#[derive(Clone)]
pub struct Rows<'a> {
    text: &'a str,
    at: usize,
    pub separator: Separator,
    has_comments: bool,
}

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, separator: Separator, dialect: &Dialect) -> Self {
        let mut rows = Self { text, at: 0, separator, has_comments: dialect.comments != Some(false) };
        for _ in 0..dialect.footer.unwrap_or(0).min(text.len()) {
            rows.text = &text[..rows.text.trim_end().rfind(LINE_ENDS).unwrap_or(0)];
        }
        // Excel's note of the separator.
        let skip = dialect.skip.max(text.starts_with("sep=").into());
        for _ in 0..skip.min(text.len()) {
            rows.pass(first_line(&rows.text[rows.at..]));
        }
        rows
    }

    /// The same, from below this row.
    pub fn after(&self, row: &Row) -> Self {
        Self { at: row.before.len() + row.text.len(), ..self.clone() }
    }

    /// Overwrites `row` with the next, to spare an allocation. False at the end.
    pub fn read(&mut self, row: &mut Row<'a>) -> bool {
        while self.at < self.text.len() {
            let (before, rest) = self.text.split_at(self.at);
            row.before = before;
            row.is_comment = self.has_comments && self.is_comment(rest);
            if row.is_comment {
                row.text = first_line(rest);
                self.split(row.text.trim_start().trim_start_matches('#'), row);
            } else {
                row.text = &rest[..self.split(rest, row)];
            }
            self.pass(row.text);
            // A lone "" is how pandas writes a missing value in a table of one column.
            if row.texts().any(|text| !text.is_empty()) || row.cells == ["\"\""] {
                return true;
            }
        }
        false
    }

    fn pass(&mut self, line: &str) {
        self.at += line.len();
        self.at = self.text.len().min(self.at + if self.text[self.at..].starts_with("\r\n") { 2 } else { 1 });
    }

    /// A spreadsheet's `#N/A` or `#DIV/0!` is a cell.
    fn is_comment(&self, rest: &str) -> bool {
        let Some(remark) = rest[self.blanks(rest.as_bytes())..].strip_prefix('#') else { return false };
        let word = remark[..remark.bytes().take_while(|&byte| !self.ends_cell(byte)).count()].trim_end();
        let is_code =
            word.ends_with(['!', '?']) && !word.contains(|letter: char| letter.is_lowercase() || letter == ' ');
        !(is_code || ["N/A", "NV"].contains(&word))
    }

    fn blanks(&self, bytes: &[u8]) -> usize {
        bytes.iter().take_while(|&&byte| byte == b' ' || byte == b'\t' && self.separator != Separator::Tab).count()
    }

    fn ends_cell(&self, byte: u8) -> bool {
        byte == self.separator as u8 || matches!((byte, self.separator), (b'\n' | b'\r', _) | (b'\t', Separator::Space))
    }

    /// Puts the cells of the row with which `text` begins into `row`, and returns its length.
    fn split(&self, text: &'a str, row: &mut Row<'a>) -> usize {
        let bytes = text.as_bytes();
        let is_spaced = self.separator == Separator::Space;
        let mut at = 0;
        row.cells.clear();
        row.spans_lines = false;
        loop {
            at += self.blanks(&bytes[at..]);
            let start = at;
            if let Some(length) = self.quoted_length(&bytes[at..]) {
                at += length;
                row.spans_lines |= text[start..at].contains(LINE_ENDS);
            }
            at += bytes[at..].iter().take_while(|&&byte| !self.ends_cell(byte)).count();
            match text[start..at].trim_ascii_end() {
                "" if is_spaced => {}
                "#" if is_spaced && self.has_comments => return at + first_line(&text[at..]).len(),
                cell => row.cells.push(cell),
            }
            if matches!(bytes.get(at), None | Some(b'\n' | b'\r')) {
                return at;
            }
            at += 1;
        }
    }

    /// A quote is ordinary text unless its partner ends a cell.
    fn quoted_length(&self, bytes: &[u8]) -> Option<usize> {
        let mut rest = bytes.strip_prefix(b"\"")?;
        loop {
            rest = &rest[rest.iter().position(|&byte| byte == b'"')? + 1..];
            let Some(after_doubled) = rest.strip_prefix(b"\"") else { break };
            rest = after_doubled;
        }
        let padding = if self.separator == Separator::Space { 0 } else { self.blanks(rest) };
        rest.get(padding).is_none_or(|&byte| self.ends_cell(byte)).then_some(bytes.len() - rest.len())
    }

    /// Whether a quoted cell joins lines that would be rows without it, as two ditto marks do.
    pub fn joins_rows(&self, row: &Row) -> bool {
        let is_row = |line: &str| {
            let unquoted = line.replace('"', "_");
            let mut alone = Row::default();
            Rows { text: "", ..*self }.split(&unquoted, &mut alone);
            alone.width() == row.width() && alone.has_number()
        };
        row.spans_lines && is_row(first_line(row.text)) && row.text.split(LINE_ENDS).skip(1).any(is_row)
    }
}

impl<'a> Iterator for Rows<'a> {
    type Item = Row<'a>;

    fn next(&mut self) -> Option<Row<'a>> {
        let mut row = Row::default();
        self.read(&mut row).then_some(row)
    }
}

fn first_line(text: &str) -> &str {
    &text[..text.find(LINE_ENDS).unwrap_or(text.len())]
}
