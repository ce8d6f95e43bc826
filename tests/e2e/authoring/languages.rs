//! From `plugin new` to a run, and then the conformance suite, in each language.

use super::{build, conformance, copy, edit, text, unit_test};
use crate::external::rest_api;
use crate::harness::{Finish, World, repository, yaml};

fn from_nothing_to_conformance(language: &str, source: &str) {
    let (world, name) = (World::new(), format!("in-{language}"));
    let file = |path: &str| format!("{name}/{path}");
    world.ask(&["plugin", "new", &name, "--lang", language]);
    edit(&world, &file("crd.yaml"), "who: {", "outdated: {");
    build(&world, &name);
    let crd = yaml(&text(&world, &file("crd.yaml")));
    let fields = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    assert_eq!(*fields, yaml("who: {type: string, description: Whom to greet.}"));
    unit_test(&world, &name, language);
    let rendered = world.ask(&["render", "-f", &file("reconciler.yaml"), &file("parent.yaml")]);
    assert!(rendered.contains("+ create ConfigMap default/sample") && rendered.contains("Hello, world!"), "{rendered}");

    world.api.install(&crd);
    edit(&world, &file("reconciler.yaml"), "resource: {", &format!("resource: {{namespaces: [{}], ", world.namespace));
    world.spawn(&mut world.command(&["run", "-f", &file("reconciler.yaml")]));
    let parent =
        format!("{}/sample", world.create(&yaml(&text(&world, &file("parent.yaml"))))["kind"].as_str().unwrap());
    world.expect("ConfigMap/sample", "data.greeting: Hello, world!");
    world.expect(&parent, "{status.greeting: 'Hello, world!', 'status.conditions[type=Ready].status': 'True'}");
    world.kill();

    world.set(&parent, "spec.who: recorded");
    world.ask(&["record", &parent, "-f", &file("reconciler.yaml"), "--to", &file("tests/live")]);
    let expected = text(&world, &file("tests/live/expected.yaml"));
    assert!(expected.contains("update: ConfigMap") && expected.contains("Hello, recorded!"), "{expected}");
    edit(&world, &file("reconciler.yaml"), &format!("namespaces: [{}], ", world.namespace), "");
    assert!(world.ask(&["test", &name]).ends_with("2 passed, 0 failed\n"));

    let build_from = |path: &str| {
        std::fs::copy(repository(&format!("tests/conformance/{language}/{path}")), world.path(&file(source))).unwrap();
        build(&world, &name);
        world.path(&file(&format!("{name}.wasm")))
    };
    conformance::check(&build_from(source), language);
    if language == "python" {
        build_from("stdlib/plugin.py");
        assert!(world.ask(&["render", "-f", &file("reconciler.yaml"), &file("parent.yaml")]).contains(": Synced"));
    }
    // In Rust it is the example itself.
    if language != "rust" {
        rest_api::check(&build_from(&format!("external/{source}")));
    }

    // The packages are installed already in the first project's folder.
    let awkward = repository("tests/conformance/awkward-crd.yaml");
    world.ask(&["plugin", "new", &format!("from-crd/{name}"), "--lang", language, "--crd", awkward.to_str().unwrap()]);
    copy(&world.path(&format!("from-crd/{name}")), &world.path(&name));
    unit_test(&world, &name, language);
}

#[test]
fn rust() {
    from_nothing_to_conformance("rust", "src/lib.rs");
}

#[test]
fn python() {
    from_nothing_to_conformance("python", "plugin.py");
}

#[test]
fn typescript() {
    from_nothing_to_conformance("typescript", "plugin.ts");
}

#[test]
fn go() {
    from_nothing_to_conformance("go", "main.go");
}

#[test]
fn a_missing_toolchain_is_named_with_how_to_get_it() {
    let world = World::new();
    for (language, words) in
        [("rust", "rustup target add"), ("python", "pip install -r"), ("typescript", "Node.js 20"), ("go", "Go 1.26")]
    {
        world.ask(&["plugin", "new", language, "--lang", language]);
        let output = world.command(&["plugin", "build", language]).env("PATH", "").finish();
        let told = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && told.contains("is not installed") && told.contains(words), "{told}");
    }
    let output = world
        .command(&["dev", "go"])
        .env("PATH", "")
        .env("XDG_CACHE_HOME", world.path(""))
        .env_remove("KUBEBUILDER_ASSETS")
        .finish();
    assert!(String::from_utf8_lossy(&output.stderr).contains("micromamba create"));
}
