//! What a schema asks of a value besides its shape, as far as the host fits its own values to it.

use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Bounds {
    pub is_integer: bool,
    pub required: Vec<String>,
    /// The values of an `enum`. Empty if there is none.
    pub choices: Vec<Value>,
    pub min_length: usize,
    pub max_length: Option<usize>,
}

impl Bounds {
    pub(super) const NONE: &'static Self =
        &Self { is_integer: false, required: Vec::new(), choices: Vec::new(), min_length: 0, max_length: None };

    pub fn allow(&self, value: &Value) -> bool {
        let lengths = self.min_length..=self.max_length.unwrap_or(usize::MAX);
        (self.choices.is_empty() || self.choices.contains(value))
            && value.as_str().is_none_or(|text| lengths.contains(&text.chars().count()))
    }
}
