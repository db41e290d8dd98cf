//! What the runs of a sweep warn of: the notes of their own summaries, whatever those say.

use crate::report::file;
use crate::study::Entry;

/// The most runs that one line names.
const MOST_NAMED: usize = 3;

/// The notes that `show` prints for this run alone.
pub(super) fn of(entry: &Entry) -> Vec<String> {
    let Some(result) = &entry.result else { return Vec::new() };
    match file::summary(result.path()) {
        Ok(summary) => summary.notes().into(),
        Err(cause) => vec![cause.to_string()],
    }
}

/// One sentence, and the places of the runs that give it.
struct Warning<'a> {
    sentence: &'a str,
    runs: Vec<usize>,
}

/// Warnings that differ only in their numbers.
struct WarningKind<'a> {
    words: String,
    spelt_out: Vec<Warning<'a>>,
    further: usize,
}

/// A line for each distinct warning, with the names of its runs. Of each kind, the
/// first `most_alike` are spelt out and the rest are counted, so that no kind is crowded out by another.
pub(super) fn lines(warnings: &[Vec<String>], names: &[String], most_alike: usize) -> Vec<String> {
    let mut kinds: Vec<WarningKind> = Vec::new();
    for (run, sentence) in warnings.iter().enumerate().flat_map(|(run, own)| own.iter().map(move |one| (run, one))) {
        let words: String = sentence.split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect();
        let place = kinds.iter().position(|kind| kind.words == words).unwrap_or_else(|| {
            kinds.push(WarningKind { words, spelt_out: Vec::new(), further: 0 });
            kinds.len() - 1
        });
        let WarningKind { spelt_out, further, .. } = &mut kinds[place];
        match spelt_out.iter().position(|warning| warning.sentence == sentence) {
            Some(known) => spelt_out[known].runs.push(run),
            None if spelt_out.len() < most_alike => spelt_out.push(Warning { sentence, runs: vec![run] }),
            None => *further += 1,
        }
    }
    let mut lines = Vec::new();
    for WarningKind { spelt_out, further, .. } in kinds {
        lines
            .extend(spelt_out.iter().map(|warning| format!("{}: {}", subject(&warning.runs, names), warning.sentence)));
        if further > 0 {
            lines.push(format!("{further} more warn of the same, with other numbers; `show --csv` has every warning"));
        }
    }
    lines
}

fn subject(runs: &[usize], names: &[String]) -> String {
    if runs.len() == names.len() {
        return "every run".into();
    }
    let named: Vec<&str> = runs.iter().take(MOST_NAMED).map(|&run| names[run].as_str()).collect();
    let more = if runs.len() > MOST_NAMED { format!(" and {} more", runs.len() - MOST_NAMED) } else { String::new() };
    format!("{}{more}", named.join("; "))
}
