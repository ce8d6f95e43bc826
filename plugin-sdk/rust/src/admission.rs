use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;

/// A write that the API server is about to make.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request<P> {
    /// The object as it would be, or in a deletion as it is.
    pub object: P,
    /// `CREATE`, `UPDATE` or `DELETE`.
    pub operation: String,
    /// Who asks.
    pub user: String,
    /// The whole `AdmissionRequest`.
    pub raw: Value,
}

impl<P: DeserializeOwned> Request<P> {
    pub(crate) fn read(object: P, json: &str) -> Result<Self> {
        let raw: Value = serde_json::from_str(json)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Ok(Self { object, operation: text(&raw["operation"]), user: text(&raw["userInfo"]["username"]), raw })
    }

    /// The object as it is stored, unless it is being created.
    pub fn old_object(&self) -> Result<Option<P>> {
        Ok(Option::deserialize(&self.raw["oldObject"])?)
    }
}
