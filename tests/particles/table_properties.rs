//! Tables written in many dialects, and then damaged: the reader gives the right numbers or none.

use crate::formulas::seeded;
use crate::tables::{BY_NAME, BY_PLACE, read};
use proptest::prelude::*;
use proptest::sample::{Index, select};

#[derive(Debug, Clone)]
struct Writer {
    separator: &'static str,
    ending: &'static str,
    top: &'static str,
    note: Option<&'static str>,
    is_quoted: bool,
    has_decimal_comma: bool,
    has_row_names: bool,
    is_header_a_comment: bool,
    is_by_name: bool,
}

prop_compose! {
    fn writers()(
        separator in select(&[",", ";", "\t", "|", " ", "   ", ", ", " ; "][..]),
        ending in select(&["\n", "\r\n", "\r", "\n\n", " \r\n", "\n# 1000 1000\n"][..]),
        top in select(&["", "\u{feff}", "Results of run 12\n", "# seed = 42\n# rows: 3\n", "\n\n"][..]),
        note in prop::option::of(select(&["ok", "\"a; 5\"", "\"one, two\nthree\"", "\"open", "5\"", "#3"][..])),
        [is_quoted, comma, row_names, is_header_a_comment, is_by_name] in any::<[bool; 5]>(),
    ) -> Writer {
        let has_decimal_comma = comma && (is_quoted || !separator.contains(','));
        let has_row_names = row_names && is_by_name && !is_quoted && !is_header_a_comment;
        Writer { separator, ending, top, note, is_quoted, has_decimal_comma, has_row_names, is_header_a_comment, is_by_name }
    }
}

impl Writer {
    /// The cells of the header and of each row.
    fn cells(&self, rows: &[[f64; 2]]) -> Vec<Vec<String>> {
        let quoted = |text: String, is_quoted| if is_quoted { format!("\"{text}\"") } else { text };
        let number = |value: &f64| format!("{value}").replace('.', if self.has_decimal_comma { "," } else { "." });
        let names = ["dose", "response"].into_iter().chain(self.note.map(|_| "note"));
        let header = names.map(|name| quoted(name.into(), self.is_quoted || self.has_row_names)).collect();
        let row = |(place, row): (usize, &[f64; 2])| {
            let name = self.has_row_names.then(|| quoted((place + 1).to_string(), true));
            let numbers = row.iter().map(|value| quoted(number(value), self.is_quoted));
            name.into_iter().chain(numbers).chain(self.note.map(String::from)).collect()
        };
        [header].into_iter().chain(rows.iter().enumerate().map(row)).collect()
    }

    fn read(&self, lines: &[Vec<String>]) -> (Result<Vec<f64>, String>, String) {
        let mut text = [self.top, if self.is_header_a_comment { "# " } else { "" }].concat();
        text.extend(lines.iter().map(|cells| cells.join(self.separator) + self.ending));
        (read(if self.is_by_name { BY_NAME } else { BY_PLACE }, "", &text), text)
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_table_survives_any_way_of_saving_it(
        writer in writers(),
        rows in prop::collection::vec([-1e6..1e6f64, -1e-3..1e-3f64], 2..9),
    ) {
        let (found, text) = writer.read(&writer.cells(&rows));
        // By place, a comment does not say whether a title with a number is a row.
        let may_be_refused = !writer.is_by_name && writer.is_header_a_comment && writer.top.starts_with("Results");
        prop_assert!(found == Ok(rows.concat()) || may_be_refused && found.is_err(), "{text}\n{found:?}");
    }

    /// Small whole numbers and three decimals are those that have other readings.
    #[test]
    fn a_damaged_table_gives_the_right_numbers_or_none(
        writer in writers(),
        rows in prop::collection::vec(prop::array::uniform2(prop_oneof![
            (0..4u32).prop_map(f64::from),
            (-9999..9999).prop_map(|thousandths| f64::from(thousandths) / 1000.0),
        ]), 2..7),
        (damage, row, cell) in (0..12, any::<Index>(), any::<Index>()),
    ) {
        let mut lines = writer.cells(&rows);
        let mut rows = rows;
        let row = 1 + row.index(rows.len());
        let width = lines[1].len();
        let cell = cell.index(width);
        match damage {
            0 => drop(lines[row].remove(cell)),
            1 => lines[row].insert(cell, "7".into()),
            2 => lines[row][cell].clear(),
            3 => lines[row][cell] = "NA".into(),
            4 => lines[row][cell] = "#N/A".into(),
            5 => lines[row][cell].insert(0, '"'),
            6 => lines[row] = vec![lines[row].join(":")],
            7 => lines.insert(row, lines[0].clone()),
            8 => lines.push((0..width).map(|place| if place == 0 { "Total" } else { "77" }.into()).collect()),
            9 if !writer.is_by_name && !writer.is_header_a_comment => {
                lines[0] = (0..width).map(|place| place.to_string()).collect();
            }
            10 if !writer.is_header_a_comment => drop(lines.remove(0)),
            11 if !lines[row].concat().contains('\n') => {
                lines[row][0].insert_str(0, "# ");
                rows.remove(row - 1);
            }
            _ => {}
        }
        let (found, text) = writer.read(&lines);
        prop_assert!(found.is_err() || found == Ok(rows.concat()), "{text}\n{found:?}");
    }

    #[test]
    fn any_bytes_are_a_table_or_a_clear_mistake(
        bytes in prop::collection::vec(select(&b"0123.,,;\t \"'\n\n\r#ae-\xff"[..]), 0..40),
        keys in select(&["", "", "header = true", "header = false", "row_names = true", "skip = 2, footer = 1", "comments = false"][..]),
        loss in select(&[BY_PLACE, "x * a", "x * row[0]", "x * (row[0] == 'e')"][..]),
    ) {
        match read(loss, keys, bytes) {
            Ok(values) => prop_assert!(!values.is_empty() && values.iter().all(|value| value.is_finite())),
            Err(message) => prop_assert!(message.contains("t.csv: ") || message.ends_with('^'), "{message}"),
        }
    }
}
