//! Makes text from users, plugins and servers fit to show.

use wildmatch::WildMatch;

pub use crate::redactor::{HIDDEN, Redactor};

/// One line of at most `limit` bytes, with nothing that a terminal would act on.
pub fn line(text: &str, limit: usize) -> String {
    if text.len() <= limit && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return text.trim().to_owned();
    }
    let mut shown = String::new();
    for c in text.trim().chars() {
        match c {
            '\n' | '\t' => shown.push(' '),
            c if is_acted_on(c) => shown.extend(c.escape_default()),
            c => shown.push(c),
        }
        if shown.len() > limit {
            shown.truncate(shown.floor_char_boundary(limit.saturating_sub('…'.len_utf8())));
            shown.push('…');
            break;
        }
    }
    shown
}

/// A control character, or one that reorders or breaks the text around it.
fn is_acted_on(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The same JSON, with escapes for what a terminal would act on and JSON leaves bare.
pub fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'.. if is_acted_on(c) => escaped += &format!("\\u{:04x}", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// The first few of `parts`, and a count of the others.
pub fn first_few(parts: impl IntoIterator<Item = impl Into<String>>, separator: &str) -> String {
    const SHOWN: usize = 8;
    let mut parts = parts.into_iter();
    let shown = parts.by_ref().take(SHOWN).map(Into::into).collect::<Vec<String>>().join(separator);
    match parts.count() {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}

/// The candidate that `word` is most likely a typo of.
pub fn nearest<'c>(word: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    let word = line(word, 100).to_lowercase();
    let distances = candidates.into_iter().map(|c| (strsim::damerau_levenshtein(&word, &c.to_lowercase()), c));
    distances.min().filter(|(distance, _)| *distance <= 1 + word.len() / 3).map(|(_, candidate)| candidate)
}

/// `; did you mean …?`, or nothing.
pub fn suggestion(meant: Option<impl AsRef<str>>) -> String {
    meant.map(|meant| format!("; did you mean `{}`?", meant.as_ref())).unwrap_or_default()
}

pub(crate) fn any_glob_matches(globs: &[String], text: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new(glob).matches(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_holds_no_control_character_and_keeps_its_limit() {
        assert_eq!(line("a\nb\x1b[31m\u{202e}", 100), r"a b\u{1b}[31m\u{202e}");
        assert_eq!(line("ééééé", 8), "éé…");
    }

    #[test]
    fn json_keeps_its_meaning_and_has_no_bare_control() {
        assert_eq!(escape_json("{\n\"é\u{9b}\u{202e}\u{200f}\"}"), "{\n\"é\\u009b\\u202e\\u200f\"}");
    }
}
