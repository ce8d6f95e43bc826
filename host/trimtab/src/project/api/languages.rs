//! A model as source code.

use heck::{ToSnakeCase, ToUpperCamelCase};
use serde_json::json;

use super::model::{Field, Model, Struct, Type, identifiers};

const RUST_WORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern false final fn for \
    gen if impl in let loop macro match mod move mut override priv pub ref return self static struct super trait true try type \
    typeof unsafe unsized use virtual where while yield";
/// With the names that annotations in the same class need.
const PYTHON_WORDS: &str = "and as assert async await break class continue def del elif else except finally for from global if \
    import in is lambda nonlocal not or pass raise return try while with yield bool dict float int list str";

fn named<'f>(
    fields: &'f [Field],
    case: fn(&str) -> String,
    reserved: &str,
) -> impl Iterator<Item = (String, &'f Field)> {
    identifiers(fields, case, &Vec::from_iter(reserved.split(' '))).into_iter().zip(fields)
}

fn comment(field: &Field, start: &str) -> String {
    field.comment.iter().map(|line| format!("{start} {line}").trim_end().to_owned() + "\n").collect()
}

pub fn rust(model: &Model) -> String {
    fn spelt(kind: &Type) -> String {
        match kind {
            Type::String => "String".into(),
            Type::Integer => "i64".into(),
            Type::Number => "f64".into(),
            Type::Boolean => "bool".into(),
            Type::IntOrString | Type::Any | Type::Object => "trimtab_sdk::Value".into(),
            Type::Condition => "trimtab_sdk::Condition".into(),
            Type::List(item) => format!("Vec<{}>", spelt(item)),
            Type::Map(value) => format!("std::collections::BTreeMap<String, {}>", spelt(value)),
            Type::Struct(name) => name.clone(),
        }
    }
    let fields = |fields: &[Field], reserved: &str| -> String {
        let line = |(name, field): (String, &Field)| {
            let (kind, optional) = match field.is_required {
                true => (spelt(&field.kind), None),
                false => (
                    format!("Option<{}>", spelt(&field.kind)),
                    Some(r#"skip_serializing_if = "Option::is_none""#.into()),
                ),
            };
            let options = Vec::from_iter(
                (name != field.name).then(|| format!("rename = {:?}", field.name)).into_iter().chain(optional),
            );
            let attribute =
                if options.is_empty() { String::new() } else { format!("    #[serde({})]\n", options.join(", ")) };
            format!("{}{attribute}    pub {name}: {kind},\n", comment(field, "    ///"))
        };
        named(fields, str::to_snake_case, reserved).map(line).collect()
    };
    let define = |one: &Struct| {
        let derive = "#[derive(Clone, Debug, Default, serde::Deserialize, serde::Serialize)]";
        format!("\n{derive}\npub struct {} {{\n{}}}\n", one.name, fields(&one.fields, RUST_WORDS))
    };
    // A parent may have no spec at all.
    let own = fields(&model.fields, &format!("{RUST_WORDS} metadata"));
    format!(
        "#![allow(dead_code)]\n\n#[derive(Clone, Debug, Default, serde::Deserialize)]\n#[serde(default)]\npub struct {} {{\n    \
         pub metadata: trimtab_sdk::Metadata,\n{own}}}\n{}",
        model.kind,
        String::from_iter(model.structs.iter().rev().map(define))
    )
}

pub fn go(model: &Model) -> String {
    fn spelt(kind: &Type) -> String {
        match kind {
            Type::String => "string".into(),
            Type::Integer => "int64".into(),
            Type::Number => "float64".into(),
            Type::Boolean => "bool".into(),
            Type::IntOrString => "intstr.IntOrString".into(),
            Type::Any => "json.RawMessage".into(),
            Type::Object => "plugin.Object".into(),
            Type::Condition => "metav1.Condition".into(),
            Type::List(item) => format!("[]{}", spelt(item)),
            Type::Map(value) => format!("map[string]{}", spelt(value)),
            Type::Struct(name) => name.clone(),
        }
    }
    let fields = |fields: &[Field], reserved: &str| {
        let line = |(name, field): (String, &Field)| {
            let can_be_nil = matches!(field.kind, Type::Any | Type::Object | Type::List(_) | Type::Map(_));
            let (pointer, omit) = (
                if field.is_required || can_be_nil { "" } else { "*" },
                if field.is_required { "" } else { ",omitempty" },
            );
            match field.name.chars().all(|c| c.is_alphanumeric() || "!#$%&()*+-./:;<=>?@[]^_{|}~ ".contains(c))
                && field.name != "-"
            {
                true => format!(
                    "{}\t{name} {pointer}{} `json:\"{}{omit}\"`\n",
                    comment(field, "\t//"),
                    spelt(&field.kind),
                    field.name
                ),
                false => format!("\t// encoding/json has no tag for the field {}.\n", json!(field.name)),
            }
        };
        Vec::from_iter(named(fields, str::to_upper_camel_case, reserved).map(line)).join("\n")
    };
    let define = |one: &Struct| format!("\ntype {} struct {{\n{}}}\n", one.name, fields(&one.fields, ""));
    let types = format!(
        "type {} struct {{\n\tmetav1.TypeMeta   `json:\",inline\"`\n\tmetav1.ObjectMeta `json:\"metadata,omitempty\"`\n\n{}}}\n{}",
        model.kind,
        fields(&model.fields, "TypeMeta ObjectMeta"),
        String::from_iter(model.structs.iter().rev().map(define))
    );
    let packages = [
        ("json.RawMessage `", "\t\"encoding/json\"\n\n"),
        ("metav1.", "\tmetav1 \"k8s.io/apimachinery/pkg/apis/meta/v1\"\n"),
        ("intstr.IntOrString `", "\t\"k8s.io/apimachinery/pkg/util/intstr\"\n"),
        ("plugin.Object `", "\t\"trimtab.dev/sdk/plugin\"\n"),
    ];
    let is_used = |name: &str| types.lines().any(|line| !line.starts_with("\t//") && line.contains(name));
    let imports = String::from_iter(packages.into_iter().filter(|(name, _)| is_used(name)).map(|(_, import)| import));
    format!("\npackage main\n\nimport (\n{imports})\n\n{types}")
}

pub fn python(model: &Model) -> String {
    fn spelt(kind: &Type) -> String {
        match kind {
            Type::String => "str".into(),
            Type::Integer => "int".into(),
            Type::Number => "float".into(),
            Type::Boolean => "bool".into(),
            Type::IntOrString => "int | str".into(),
            Type::Any => "typing.Any".into(),
            Type::Object => "trimtab.Object".into(),
            Type::Condition => "trimtab.Condition".into(),
            Type::List(item) => format!("list[{}]", spelt(item)),
            Type::Map(value) => format!("dict[str, {}]", spelt(value)),
            Type::Struct(name) => name.clone(),
        }
    }
    let line = |(name, field): (String, &Field)| {
        let (or_none, default) = if field.is_required { ("", "") } else { (" | None", " = None") };
        let mut kind = spelt(&field.kind) + or_none;
        if name != field.name || name.contains('_') {
            kind = format!("typing.Annotated[{kind}, trimtab.Field(name={})]", json!(field.name));
        }
        format!("{}    {name}: {kind}{default}\n", comment(field, "    #"))
    };
    let define = |one: &Struct| {
        let fields = String::from_iter(
            named(&one.fields, str::to_snake_case, &format!("{PYTHON_WORDS} typing trimtab")).map(line),
        );
        format!(
            "\n\n@dataclasses.dataclass(kw_only=True)\nclass {}:\n{}",
            one.name,
            if fields.is_empty() { "    pass\n" } else { &fields }
        )
    };
    let (kind, classes) = (&model.kind, String::from_iter(model.structs.iter().map(define)));
    format!(
        "import dataclasses\nimport typing\n\nimport trimtab\n{classes}\n\n{kind} = trimtab.Parent[{kind}Spec, {kind}Status]\n"
    )
}

pub fn typescript(model: &Model) -> String {
    fn spelt(kind: &Type) -> String {
        match kind {
            Type::String => "string".into(),
            Type::Integer => "sdk.Integer".into(),
            Type::Number => "number".into(),
            Type::Boolean => "boolean".into(),
            Type::IntOrString => "sdk.IntOrString".into(),
            Type::Any => "unknown".into(),
            Type::Object => "{ [field: string]: unknown }".into(),
            Type::Condition => "sdk.Condition".into(),
            Type::List(item) => format!("{}[]", spelt(item)),
            Type::Map(value) => format!("{{ [key: string]: {} }}", spelt(value)),
            Type::Struct(name) => name.clone(),
        }
    }
    let line = |field: &Field| {
        let is_word = field.name.starts_with(|c: char| c.is_ascii_alphabetic())
            && field.name.chars().all(|c| c.is_ascii_alphanumeric());
        let name = if is_word { field.name.clone() } else { json!(field.name).to_string() };
        let text = comment(field, "   *").replace("*/", "*\\/");
        let text = if text.is_empty() { text } else { format!("  /**\n{text}   */\n") };
        format!("{text}  {name}{}: {};\n", if field.is_required { "" } else { "?" }, spelt(&field.kind))
    };
    let define = |one: &Struct| {
        format!("\nexport interface {} {{\n{}}}\n", one.name, String::from_iter(one.fields.iter().map(line)))
    };
    let (kind, others) = (&model.kind, String::from_iter(model.fields.iter().skip(2).map(line)));
    format!(
        "import type * as sdk from \"@trimtab/sdk\";\n\nexport interface {kind} extends sdk.Parent<{kind}Spec, {kind}Status> {{\n{others}}}\n{}",
        String::from_iter(model.structs.iter().rev().map(define))
    )
}
