//! The types that a CRD's schema describes, in no language yet.

use std::collections::HashSet;

use heck::ToUpperCamelCase;
use serde_json::{Value, json};
use trimtab_plan::{Object, text};

pub enum Type {
    String,
    Integer,
    Number,
    Boolean,
    IntOrString,
    Any,
    /// With any fields.
    Object,
    Condition,
    List(Box<Type>),
    Map(Box<Type>),
    Struct(String),
}

pub struct Struct {
    pub name: String,
    pub fields: Vec<Field>,
}

pub struct Field {
    /// As in JSON.
    pub name: String,
    pub comment: Vec<String>,
    pub is_required: bool,
    pub kind: Type,
}

pub struct Model {
    pub kind: String,
    /// Each comes after those that it uses. Two are named for the kind, with `Spec` and `Status`.
    pub structs: Vec<Struct>,
    /// The parent's own, but for `apiVersion`, `kind` and `metadata`.
    pub fields: Vec<Field>,
}

impl Model {
    pub fn new(kind: &str, schema: &Value) -> Self {
        let mut model = Self { kind: identifier(kind, str::to_owned, &[]), structs: Vec::new(), fields: Vec::new() };
        let mut taken = HashSet::from([model.kind.clone()]);
        for part in ["spec", "status"] {
            let (name, schema) = (model.kind.clone() + &part.to_upper_camel_case(), &schema["properties"][part]);
            taken.insert(name.clone());
            let mut fields = model.fields_of(&name, schema, &mut taken);
            for field in fields.iter_mut().filter(|_| part == "status") {
                // The host writes conditions before the plugin has set anything.
                field.is_required = false;
            }
            model.structs.push(Struct { name: name.clone(), fields });
            model.fields.push(Field {
                name: part.into(),
                comment: Vec::new(),
                is_required: part == "spec",
                kind: Type::Struct(name),
            });
        }
        let mut rest = schema.clone();
        let known = json!({"apiVersion": null, "kind": null, "metadata": null, "spec": null, "status": null});
        json_patch::merge(&mut rest, &json!({"properties": known}));
        let others = model.fields_of(&model.kind.clone(), &rest, &mut taken);
        model.fields.extend(others);
        model
    }

    fn fields_of(&mut self, owner: &str, schema: &Value, taken: &mut HashSet<String>) -> Vec<Field> {
        let field = |(name, below): (&String, &Value)| Field {
            name: name.clone(),
            comment: below["description"].text().trim().lines().map(|line| text::line(line.trim_end(), 1000)).collect(),
            is_required: schema["required"].items().contains(&json!(name)) && below["nullable"] != true,
            kind: match name == "conditions" && is_condition(&below["items"]) {
                true => Type::List(Type::Condition.into()),
                false => self.type_of(&format!("{owner}_{name}"), below, taken),
            },
        };
        schema["properties"].members().map(field).collect()
    }

    fn type_of(&mut self, place: &str, schema: &Value, taken: &mut HashSet<String>) -> Type {
        let mut member = |schema: &Value| match schema["nullable"] == true {
            true => Box::new(Type::Any),
            false => Box::new(self.type_of(place, schema, taken)),
        };
        match schema["type"].text() {
            _ if schema["x-kubernetes-int-or-string"] == true => Type::IntOrString,
            "string" => Type::String,
            "integer" => Type::Integer,
            "number" => Type::Number,
            "boolean" => Type::Boolean,
            "array" => Type::List(member(&schema["items"])),
            // A struct would drop the fields that it lacks.
            "object"
                if schema["x-kubernetes-preserve-unknown-fields"] == true
                    || schema["x-kubernetes-embedded-resource"] == true =>
            {
                Type::Object
            }
            "object" if schema["additionalProperties"].is_object() => {
                Type::Map(member(&schema["additionalProperties"]))
            }
            "object" if schema["properties"].members().next().is_some() => {
                let (owner, field) = place.split_once('_').unwrap_or_default();
                let name = unique(owner.to_owned() + &ascii(field).to_upper_camel_case(), taken);
                let fields = self.fields_of(&name, schema, taken);
                self.structs.push(Struct { name: name.clone(), fields });
                Type::Struct(name)
            }
            "object" => Type::Object,
            _ => Type::Any,
        }
    }
}

fn is_condition(item: &Value) -> bool {
    ["type", "status", "reason", "message"].iter().all(|name| item["properties"][name]["type"] == "string")
}

/// A name for each field, in a language's `case`, that is none of its `reserved` words and no other field's.
pub fn identifiers(fields: &[Field], case: fn(&str) -> String, reserved: &[&str]) -> Vec<String> {
    let mut taken = HashSet::new();
    fields.iter().map(|field| unique(identifier(&field.name, case, reserved), &mut taken)).collect()
}

fn identifier(name: &str, case: fn(&str) -> String, reserved: &[&str]) -> String {
    match case(&ascii(name)).replace(' ', "") {
        word if !word.starts_with(|c: char| c.is_ascii_alphabetic()) => case("field") + &word,
        word if reserved.contains(&&*word) => word + "_",
        word => word,
    }
}

fn ascii(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), " ")
}

fn unique(name: String, taken: &mut HashSet<String>) -> String {
    let mut candidates = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}{number}")));
    candidates.find(|candidate| taken.insert(candidate.clone())).unwrap_or_default()
}
