//! Guesses the path behind a typo, a JSON pointer, a JSONPath or a jq filter.

use super::Node;
use crate::path::Step;
use crate::{Path, text};

pub(super) fn respell(text: &str, root: Node<'_>) -> Option<String> {
    let mut rest = text.get(..text.len().min(1024))?.trim().trim_start_matches(['{', '$']).trim_end_matches('}');
    // In a JSON pointer a dot is part of a key.
    let stops: &[char] = if rest.starts_with('/') { &['/'] } else { &['/', '.', '['] };
    let mut steps = Vec::new();
    let mut node = root;
    loop {
        rest = rest.trim_start_matches(['.', '/']);
        if rest.is_empty() {
            return Some(Path(steps).to_string());
        }
        let inside = rest.strip_prefix('[').map(|inside| inside.split_once(']').unwrap_or((inside, "")));
        let (word, after) = match inside {
            Some(bracketed) => bracketed,
            None if node.is_map() && node.field("").is_scalar() => (rest, ""),
            None => rest.split_at(rest.find(stops).unwrap_or(rest.len())),
        };
        let is_position = word.chars().all(|c| c.is_ascii_digit() || "-*".contains(c));
        let chooses_items = is_position || (inside.is_some() && word.contains('=') && !word.starts_with(['"', '\'']));
        if node.allows_items() && (chooses_items || !node.is_free_form()) {
            steps.push(Step::Items(if chooses_items { conditions(word, node) } else { Vec::new() }));
            node = node.item();
            if !chooses_items {
                continue;
            }
        } else {
            let name = field(&unquote(word).replace("~1", "/").replace("~0", "~").replace("\\.", "."), node)?;
            node = node.field(&name);
            steps.push(Step::Field(name));
        }
        rest = after;
    }
}

fn field(word: &str, node: Node<'_>) -> Option<String> {
    if node.allows_field(word) { Some(word) } else { text::nearest(word, node.field_names()) }.map(str::to_owned)
}

fn conditions(word: &str, list: Node<'_>) -> Vec<(String, String)> {
    if let Some((key, value)) = word.trim_start_matches(['?', '(', '@', '.']).trim_end_matches(')').split_once('=') {
        let value = unquote(value.trim_start_matches('=')).to_owned();
        return field(key.trim(), list.item()).map(|key| (key, value)).into_iter().collect();
    }
    // A position stood for one item, so show how to name one.
    let named = list.item().field_names().find(|name| *name == "name");
    let key = list.keys().first().map(String::as_str).or(named).filter(|_| !matches!(word, "" | "*"));
    key.map(|key| (key.to_owned(), key.to_uppercase())).into_iter().collect()
}

fn unquote(word: &str) -> &str {
    word.trim().trim_matches(['"', '\''])
}
