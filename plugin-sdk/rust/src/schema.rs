//! What [`crate::crd!`] expands to. Not part of the SDK's interface.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

/// Names the types from which `trimtab plugin build` keeps `crd.yaml` current: `crd!(Spec, Status)`.
///
/// Both derive `schemars::JsonSchema`, and their doc comments become descriptions. `Status` is `()` if the plugin sets only
/// conditions. It needs the feature `schema`.
#[macro_export]
macro_rules! crd {
    ($spec:ty, $status:ty) => {
        #[test]
        fn trimtab_crd() -> ::std::io::Result<()> {
            $crate::schema::report::<$spec, $status>()
        }
    };
}

/// Writes the schemas to the file that the build names.
pub fn report<Spec: JsonSchema, Status: JsonSchema>() -> std::io::Result<()> {
    let schemas = json!({"spec": json_schema::<Spec>(), "status": json_schema::<Status>()});
    std::env::var_os("TRIMTAB_SCHEMA").map_or(Ok(()), |file| std::fs::write(file, schemas.to_string()))
}

pub(crate) fn json_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}
