//! Seeded properties of the parsers. The fuzz targets check the same invariants.

#[path = "../../../fuzz/invariants.rs"]
mod invariants;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};
use trimtab_plan::{FieldSet, Path, Target, parse_path_list};

const NAME: &str = "[A-Za-z][A-Za-z0-9_-]{0,6}";
const NOISE: &str = r#"([a-c0-9.,:/=*~ \n"'\\\[\]é]|spec|hooks|tags|name){0,16}"#;

fn path() -> impl Strategy<Value = String> {
    let step = prop_oneof![
        NAME.prop_map(|name| format!(".{name}")),
        ".{0,8}".prop_map(|key| format!("[{}]", Value::from(key))),
        Just("[*]".to_owned()),
        (NAME, "[a-z,:./ \\[]{0,6}").prop_map(|(key, value)| format!("[{key}={value}]")),
        (NAME, ".{0,6}").prop_map(|(key, value)| format!("[{key}={}]", Value::from(value))),
    ];
    (NAME, prop::collection::vec(step, 0..6)).prop_map(|(first, rest)| first + &rest.concat())
}

fn fields() -> impl Strategy<Value = Value> {
    let key = prop_oneof![
        ".{0,6}".prop_map(|name| format!("f:{name}")),
        (".{0,4}", any::<u16>()).prop_map(|(name, port)| format!("k:{}", json!({"name": name, "port": port}))),
        ".{0,4}".prop_map(|member| format!("v:{}", Value::from(member))),
    ];
    Just(json!({})).prop_recursive(4, 32, 4, move |below| {
        (prop::collection::vec((key.clone(), below), 1..4), any::<bool>()).prop_map(|(children, member)| {
            children.into_iter().chain(member.then(|| (".".to_owned(), json!({})))).collect::<Map<_, _>>().into()
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_well_formed_path_parses_and_covers_what_is_under_it(text in path(), more in NAME) {
        let (path, longer): (Path, Path) = (text.parse()?, format!("{text}.{more}").parse()?);
        prop_assert!(path.covers(&longer) && !longer.covers(&path));
        invariants::path(&text);
    }

    #[test]
    fn a_list_splits_back_into_its_targets_and_paths(
        written in prop::collection::vec((prop::option::of("[A-Z][a-z]{0,5}(\\.[a-z]{1,3})?((/[a-z]{1,3})?/[a-z][a-z:]{0,4})?"), path()), 0..5),
        separator in "( ?, ?|\r?\n|,\n +)",
    ) {
        let spell = |(target, path): &(Option<String>, String)| target.iter().map(|target| format!("{target}:")).collect::<String>() + path + &separator;
        let list: String = written.iter().map(spell).collect();
        let found: Vec<_> = parse_path_list(&list)?.iter().map(|entry| (entry.target.map(str::to_owned), entry.path.to_owned())).collect();
        prop_assert_eq!(&found, &written);
        prop_assert!(found.iter().flat_map(|(target, _)| target).all(|target| target.parse::<Target>().is_ok()));
    }

    #[test]
    fn noise_breaks_no_invariant(text in NOISE) {
        invariants::path(&text);
        invariants::targets(&text);
        invariants::managed_fields(&json!({text.clone(): {}, format!("k:{text}"): {text: 1}}).to_string());
    }

    #[test]
    fn managed_fields_are_written_back_as_they_were_read(fields in fields()) {
        prop_assert_eq!(&FieldSet::parse(&fields).to_value(), &fields);
        invariants::managed_fields(&fields.to_string());
    }
}

#[test]
fn other_tools_spellings_get_ours() {
    for (theirs, ours) in [
        ("spec/tags", "spec.tags"),
        ("spec..tags", "spec.tags"),
        (".spec", "spec"),
        ("spec.tagz", "spec.tags"),
        ("spec.hooks[0].url", "spec.hooks[name=NAME].url"),
        ("spec.hooks.url", "spec.hooks[*].url"),
        ("/spec/tags/example.com~1a", r#"spec.tags["example.com/a"]"#),
        (".spec.hooks[].url", "spec.hooks[*].url"),
        (r#"{.spec.hooks[?(@.name=="a")].url}"#, "spec.hooks[name=a].url"),
        ("spec.hooks[nme=a]", "spec.hooks[name=a]"),
        ("spec.tags['a.b']", r#"spec.tags["a.b"]"#),
    ] {
        let fault = invariants::fault(theirs).unwrap_or_default();
        assert!(fault.ends_with(&format!("did you mean `{ours}`?")), "{theirs}: {fault}");
    }
}
