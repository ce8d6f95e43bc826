//! Cuts the items out of a list as it arrives, so that a page of large objects is never in memory as a whole.

use crate::ApiError;

/// Far above what etcd takes, also after a conversion.
const MAX_ITEM_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct ListReader {
    /// The list so far, with no items. It is JSON once that has ended.
    pub rest: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    /// The list's own only array is open.
    is_in_items: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl ListReader {
    pub fn read(
        &mut self,
        mut chunk: &[u8],
        mut take: impl FnMut(&str) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        while let Some(next) = chunk.first() {
            let (was_in_item, length) = (self.is_in_item(), self.step(chunk));
            let part;
            (part, chunk) = chunk.split_at(length);
            match (was_in_item, self.is_in_item()) {
                (false, false) if self.is_in_items && *next == b',' => {}
                (false, false) => self.rest.extend(part),
                (_, true) => self.item.extend(part),
                (true, false) => {
                    self.item.extend(part);
                    take(str::from_utf8(&self.item).unwrap_or_default())?;
                    self.item.clear();
                }
            }
            if self.item.len().max(self.rest.len()) > MAX_ITEM_BYTES {
                return Err(ApiError::Unavailable(format!("an object is larger than {}Mi", MAX_ITEM_BYTES >> 20)));
            }
        }
        Ok(())
    }

    fn is_in_item(&self) -> bool {
        self.is_in_items && self.depth > 2
    }

    /// Passes over one byte, or within an item as many as it can, and returns how many.
    fn step(&mut self, chunk: &[u8]) -> usize {
        let was_in_item = self.is_in_item();
        for (count, byte) in (1..).zip(chunk) {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => self.is_escaped = *byte == b'\\',
                b'{' | b'[' => {
                    self.is_in_items |= self.depth == 1 && *byte == b'[';
                    self.depth += 1;
                }
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    self.is_in_items &= self.depth > 1;
                }
                _ => {}
            }
            if !(was_in_item && self.is_in_item()) {
                return count;
            }
        }
        chunk.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_items_are_the_same_wherever_the_chunks_end() {
        let items = [r#"{"a": "}]\"\\", "b": [{"c": "ü"}]}"#, "{}"];
        let list =
            format!(r#"{{"kind": "[{{", "items": [{} ,\n{}], "metadata": {{"continue": "x"}}}}"#, items[0], items[1])
                .replace("\\n", "\n");
        for size in 1..=list.len() {
            let (mut reader, mut found) = (ListReader::default(), Vec::new());
            for chunk in list.as_bytes().chunks(size) {
                let take = |item: &str| {
                    found.push(item.to_owned());
                    Ok(())
                };
                reader.read(chunk, take).unwrap();
            }
            let rest: serde_json::Value = serde_json::from_slice(&reader.rest).unwrap();
            assert_eq!(found, items);
            assert_eq!(rest, serde_json::json!({"kind": "[{", "items": [], "metadata": {"continue": "x"}}));
        }
    }
}
