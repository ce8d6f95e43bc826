//! Files, paths, quantities and kubeconfigs mean what they do to the real kubectl and server. `SEEDS` sets how many
//! seeds each comparison runs.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use trimtab_plan::{Object, Quantity};
use trimtab_spec::{NamePath, read_objects};

use crate::harness::{Finish, World, edited};

fn seeds() -> impl Iterator<Item = (u64, Rng)> {
    (0..std::env::var("SEEDS").map_or(3, |seeds| seeds.parse().unwrap())).map(|seed| (seed, Rng::with_seed(seed)))
}

/// One of the options, which `|` separates.
fn pick<'t>(rng: &mut Rng, options: &'t str) -> &'t str {
    rng.choice(Vec::from_iter(options.split('|'))).unwrap()
}

/// What kubectl prints of the one object in a file.
#[track_caller]
fn kubectl(world: &World, file: &str, format: &str) -> String {
    let mut command = world.api.plane.kubectl();
    let output = command.args(["label", "--local", "a=b", "-o", format, "-f"]).arg(world.path(file)).finish();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr[..output.stderr.len().min(600)]));
    String::from_utf8(output.stdout).unwrap()
}

const WORDS: &str = "y|Y|yes|Yes|YES|yEs|n|N|no|NO|on|On|oN|off|OFF|true|True|tRue|FALSE|~|null|Null|nULL|inf|NaN|.iNf|-.nan|=\
    |2001-12-14|2001-12-14T21:59:43Z|1:30|190:20:30|1.2.3|9223372036854775807|9223372036854775808|-9223372036854775809\
    |18446744073709551616|0xffffffffffffffff|+0xffffffffffffffff|1e400|1e21|9.007199254740993e18|0b-11|é|a b|a#b|http://a";

fn scalar(rng: &mut Rng) -> String {
    if rng.u8(..4) == 0 {
        return pick(rng, WORDS).into();
    }
    let start =
        [pick(rng, "||||-|+"), pick(rng, "|||||0|0|00|0x|0X|0o|0O|0b|0B|.|_"), pick(rng, "0|1|1|4|7|8")].concat();
    (0..rng.u8(..4)).fold(start, |text, _| text + pick(rng, "0|0|1|1|7|9|_|.|e|E1|e-|e+1|f|k"))
}

/// A block map's value, from the colon on.
fn yaml_value(rng: &mut Rng, indent: usize, anchors: &mut usize) -> String {
    let (pad, word) = (" ".repeat(indent), scalar(rng));
    match rng.u8(..if indent < 8 { 16 } else { 11 }) {
        0 => format!(" '{word}'\n"),
        1 => format!(" \"{word}{}\"\n", pick(rng, r"|\n|\x41|\u00e9|\ |\_|\t")),
        2 => format!(" {} {word}\n", pick(rng, "!!str|!own|!")),
        3 => format!(
            " {}{}\n{pad}{word}\n\n{pad} more\n{pad}text\n\n",
            rng.choice(['|', '>']).unwrap(),
            pick(rng, "|-|+")
        ),
        4 => format!(" [{word}, {{k: {}}}] # comment\n", scalar(rng)),
        5 => pick(rng, "\n| !!binary aGk=\n| !!int '0400'\n| !!float 1\n| !!bool 'no'\n| !!null ''\n").into(),
        6 if *anchors > 0 => format!(" *a{}\n", rng.usize(..*anchors)),
        6..11 => format!(" {word}\n"),
        11 | 12 => {
            (0..rng.u8(1..4)).fold("\n".into(), |text, _| text + &pad + "-" + &yaml_value(rng, indent + 2, anchors))
        }
        _ => {
            let mut keys = ["a", "b", "on", "No", "0400", "0x10", "1.50", "'yes'", "2001-12-14", "<<"];
            rng.shuffle(&mut keys);
            let mut text = String::new();
            for key in &keys[..rng.usize(1..5)] {
                text += &match (*key, *anchors) {
                    ("<<", 0) => format!("{pad}<<: {{a: merged}}\n"),
                    ("<<", count) => format!("{pad}<<: [*a{}, *a{}]\n", rng.usize(..count), rng.usize(..count)),
                    _ => format!("{pad}{key}:{}", yaml_value(rng, indent + 2, anchors)),
                };
            }
            *anchors += 1;
            format!(" &a{}\n{text}", *anchors - 1)
        }
    }
}

/// Go prints a large float without its exponent, and so as an integer.
fn large_as_floats(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(large_as_floats).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), large_as_floats(value))).collect(),
        Value::Number(number) if !number.is_i64() => number.as_f64().into(),
        other => other.clone(),
    }
}

#[test]
fn generated_yaml_reads_as_it_does_for_kubectl() {
    let world = World::new();
    for (seed, mut rng) in seeds() {
        let mut anchors = 0;
        let items = Vec::from_iter((0..600).map(|_| format!("-{}", yaml_value(&mut rng, 2, &mut anchors))));
        let text = format!("apiVersion: example.com/v1\nkind: A\nmetadata: {{name: a}}\nspec:\n{}", items.concat());
        world.write("a.yaml", if seed % 2 == 0 { text } else { text.replace('\n', "\r\n") });
        let theirs: Value = serde_json::from_str(&kubectl(&world, "a.yaml", "json")).unwrap();
        let ours = read_objects(&[world.path("a.yaml")]).unwrap().remove(0);
        assert_eq!([&ours, &theirs].map(|object| object["spec"].items().len()), [items.len(); 2]);
        for (index, item) in items.iter().enumerate() {
            assert_eq!(ours["spec"][index], large_as_floats(&theirs["spec"][index]), "seed {seed}:\n{item}");
        }
    }
}

/// Every node has the same fields, since kubectl gives up on all paths when one does not fit the data.
fn tree(rng: &mut Rng, depth: u8) -> Value {
    let mut name = || format!("n{}", rng.u32(..));
    let mut node = json!({"name": name(), "a.b/c-d": name(), "map": {"x": name(), "y": name()}, "names": [name(), name(), name()]});
    (node["rank"], node["on"], node["weight"]) =
        (rng.i8(-1..3).into(), rng.bool().into(), (f64::from(rng.u8(..3)) + 0.5).into());
    if rng.bool() {
        node["in-use"] = pick(rng, "yes|no|a)b|it's").into();
    }
    if depth > 0 {
        (node["child"], node["items"]) = (tree(rng, depth - 1), (0..3).map(|_| tree(rng, depth - 1)).collect());
    }
    node
}

fn json_path(rng: &mut Rng) -> String {
    const PLACES: &str = "[*]|[0]|[2]|[-1]|[-3]|[:]|[1:]|[:2]|[-2:]|[0:-1]|[::2]|[1:3:1]|[0,2]|[0:1, -1]";
    let mut path = pick(rng, ".spec|$.spec|@.spec| .spec|['spec']").to_owned();
    for _ in 0..rng.u8(..3) {
        let (order, equality, space) = (pick(rng, "==|!=|<|<=|>|>="), pick(rng, "==|!="), pick(rng, "| "));
        path += &match rng.u8(..9) {
            0 => pick(rng, ".child|['child']|..child|.missing").into(),
            1..4 => format!("{}{}", pick(rng, ".items|['items']|..items"), pick(rng, PLACES)),
            4 => format!(".items[?(@.rank{space}{order}{space}{})]", pick(rng, "-1|0|1|+2|@.child.rank")),
            5 => format!(".items[?(@.weight{order}1.5)]"),
            6 => format!(".items[?(@.in-use{space}{order}{space}{})]", pick(rng, r#""yes"|'no'|"a)b"|"it's"|'it\'s'"#)),
            7 => format!(".items[?(@['on']{equality}{})]", pick(rng, "true|false")),
            _ => pick(rng, ".items[?(@.in-use)]|.items[?(@.child.in-use)]|.items.*").into(),
        };
    }
    path + &match rng.u8(..4) {
        0 => format!(".names{}", pick(rng, PLACES)),
        _ => pick(rng, r".name|..name|['name']|.a\.b/c-d|['a\.b/c-d']|.map.*|['map.x']|.map['x','y']|.map['*']|.name ")
            .into(),
    }
}

#[test]
fn generated_paths_find_what_kubectl_finds() {
    let world = World::new();
    for (seed, mut rng) in seeds() {
        let object =
            json!({"apiVersion": "example.com/v1", "kind": "A", "metadata": {"name": "a"}, "spec": tree(&mut rng, 3)});
        world.write("a.json", object.to_string());
        let paths = Vec::from_iter((0..400).map(|_| json_path(&mut rng)));
        let template = String::from_iter(paths.iter().map(|path| format!("{{{path}}};")));
        let printed = kubectl(&world, "a.json", &format!("jsonpath={template}"));
        let theirs = Vec::from_iter(printed.split_terminator(';'));
        assert_eq!(theirs.len(), paths.len());
        assert!(theirs.iter().filter(|names| !names.is_empty()).count() > paths.len() / 2);
        for (path, theirs) in paths.iter().zip(theirs) {
            let ours = NamePath::try_from(path.clone()).unwrap().names(&object);
            assert_eq!(ours, BTreeSet::from_iter(theirs.split_whitespace().map(String::from)), "seed {seed}: {path}");
        }
    }
}

/// A quantity as the server prints it, worked out with no help from the parser.
fn billionths(printed: &str) -> i128 {
    let (digits, suffix) = printed.split_at(printed.find(char::is_alphabetic).unwrap_or(printed.len()));
    let place = |suffixes: &str| suffixes.split('|').position(|one| one == suffix).map(|place| place as u32);
    let factor = match (place("n|u|m||k|M|G|T|P|E"), place("|Ki|Mi|Gi|Ti|Pi|Ei")) {
        (Some(place), _) => 1000i128.pow(place),
        (_, Some(place)) => 1024i128.pow(place) * 1_000_000_000,
        _ => 10i128.pow((suffix[1..].parse::<i32>().unwrap() + 9).try_into().unwrap()),
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    [whole, fraction].concat().parse::<i128>().unwrap() * (factor / 10i128.pow(fraction.len() as u32))
}

#[test]
fn generated_quantities_have_the_value_that_the_server_gives_them() {
    let world = World::new();
    let url = world.url("PodTemplate/") + "?dryRun=All";
    for (seed, mut rng) in seeds() {
        for _ in 0..80 {
            let text = [
                pick(&mut rng, "||||||+|-| |--"),
                pick(&mut rng, "0|1|7|12|007|999|1.|.5|1.5|0.1|1.000|0.0000000015|8.123456789012|1.2.3|1_0|0x1"),
                pick(&mut rng, "|||n|u|m|k|M|G|T|P|E|Ki|Mi|Gi|Ti|Pi|Ei|e3|E+6|e-2|e-12|e-60|e0| |K|ki|MB|e|e1.5| Mi"),
            ]
            .concat();
            let volumes = json!([{"name": "v", "emptyDir": {"sizeLimit": text}}]);
            let pod = json!({"containers": [{"name": "c", "image": "i"}], "volumes": volumes});
            let (status, answer) =
                world.api.call("POST", &url, &json!({"metadata": {"name": "a"}, "template": {"spec": pod}}));
            let (ours, stored) =
                (Quantity::parse(&text), &answer["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"]);
            let agrees = match status {
                201 => ours.is_some() && ours == Quantity::parse(&format!("{}n", billionths(stored.text()))),
                // It is a quantity, but no size.
                422 => ours.is_some() && ours < Quantity::parse("0"),
                _ => status == 400 && ours.is_none(),
            };
            assert!(agrees, "seed {seed}: {text:?} is {ours:?}, and the server answers {status} {stored}");
        }
    }
}

#[test]
fn a_large_list_with_anchors_and_modes_is_rendered() {
    let world = World::new();
    let reconciler = world.reconciler("bundle", "dependents: [{apiVersion: v1, kind: Pod}]");
    world.write("reconciler.yaml", format!("{}{reconciler}", "# kind: Old\n".repeat(200)));
    let others = String::from_iter((0..1500).map(|n| format!("- {{<<: *other, metadata: {{name: c{n}}}}}\n")));
    world.write(
        "objects.yaml",
        format!(
            "kind: List\nitems:\n- &other {{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{{}}}}}\n{others}\
             - {{apiVersion: examples.trimtab.dev/v1, kind: Bundle, metadata: {{name: p, namespace: {}}}, spec: {{objects: [\
             {{apiVersion: v1, kind: Pod, metadata: {{name: web}}, spec: {{hostPID: yes, volumes: [{{name: v, secret: {{defaultMode: 0400}}}}]}}}}]}}}}",
            String::from_iter((0..100).map(|n| format!("k{n}: v, "))),
            world.namespace
        ),
    );
    let pod: Value =
        serde_json::from_str(&world.ask(&["render", "-f", "reconciler.yaml", "objects.yaml", "-o", "json"])).unwrap();
    assert_eq!(pod["spec"], json!({"hostPID": true, "volumes": [{"name": "v", "secret": {"defaultMode": 256}}]}));
}

#[test]
fn a_misspelt_kind_gets_a_suggestion() {
    let world = World::new();
    world.add("Bundle/parent", "spec.objects: [{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}]");
    let (dependent, reference) = ("[{apiVersion: apps/v1, kind: deployment}]", "[{apiVersion: v1, kind: configmaps}]");
    for (edits, words) in [
        ("resource.kind: bundle".into(), "does not serve bundle in examples.trimtab.dev/v1; did you mean `Bundle`?"),
        (format!("references: {reference}"), "does not serve configmaps in v1; did you mean `ConfigMap`?"),
        (format!("dependents: {dependent}"), "they have `deployment`; did you mean `Deployment`?"),
    ] {
        world.configure(&[world.reconciler("bundle", &edits)]);
        let output = world.trimtab(&["diff", "-f", "reconciler.yaml"]);
        assert!((output.stdout.clone() + &output.stderr).contains(words), "{}{}", output.stdout, output.stderr);
    }
    world.configure(&[world.reconciler("bundle", "resource.kind: BUNDLE")]);
    let crd = crate::harness::repository("examples/bundle/crd.yaml");
    let offline = world.trimtab(&["manifests", "-f", "reconciler.yaml", "--crd", crd.to_str().unwrap()]);
    assert!(offline.code == 1 && offline.stderr.contains("did you mean `Bundle`?"), "{}", offline.stderr);

    world.store(&world.stored_probe(&format!("dependents: {dependent}")));
    world.offer('a');
    world.start_in_cluster(&[]);
    world.expect_state("$ns", "Running", &["deployment.apps is not served yet; did you mean `Deployment`?"]);
}

#[test]
fn a_token_file_may_end_in_a_newline() {
    let world = World::new();
    let kubeconfig = world.yaml(&std::fs::read_to_string(world.api.plane.kubeconfig()).unwrap());
    let token = kubeconfig["users"][0]["user"]["token"].text();
    let user = json!([{"name": kubeconfig["users"][0]["name"], "user": {"tokenFile": "token"}}]);
    world.write("kubeconfig", edited(&kubeconfig, &json!({"users": user})).to_string());
    world.write("token", format!("{token}\r\n"));
    world.configure(&[world.reconciler("bundle", "{}")]);
    world.ask(&["diff", "-f", "reconciler.yaml"]);

    world.write("token", "\n");
    assert!(world.trimtab(&["diff", "-f", "reconciler.yaml"]).stderr.contains("token: it is empty"));
}
