//! From `plugin new` to a run, and then the conformance suite, in each language.

use super::{build, conformance, edit};
use crate::harness::{Finish, World, repository, yaml};

fn from_nothing_to_conformance(language: &str, source: &str) {
    let (world, name) = (World::new(), format!("in-{language}"));
    let file = |path: &str| format!("{name}/{path}");
    world.ask(&["plugin", "new", &name, "--lang", language]);
    build(&world, &name);
    let rendered = world.ask(&["render", "-f", &file("reconciler.yaml"), &file("parent.yaml")]);
    assert!(rendered.contains("+ create ConfigMap default/sample") && rendered.contains("Hello, world!"), "{rendered}");
    assert!(world.ask(&["test", &name]).ends_with("1 passed, 0 failed\n"));

    let read = |path: &str| yaml(&std::fs::read_to_string(world.path(&file(path))).unwrap());
    world.api.install(&read("crd.yaml"));
    edit(&world, &file("reconciler.yaml"), "resource: {", &format!("resource: {{namespaces: [{}], ", world.namespace));
    world.spawn(&mut world.command(&["run", "-f", &file("reconciler.yaml")]));
    let parent = format!("{}/sample", world.create(&read("parent.yaml"))["kind"].as_str().unwrap());
    world.expect("ConfigMap/sample", "data.greeting: Hello, world!");
    world.expect(&parent, "{status.greeting: 'Hello, world!', 'status.conditions[type=Ready].status': 'True'}");
    world.kill();

    std::fs::copy(repository(&format!("tests/conformance/{language}/{source}")), world.path(&file(source))).unwrap();
    build(&world, &name);
    conformance::check(&world.path(&file(&format!("{name}.wasm"))), language);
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
        [("rust", "rustup target add"), ("python", "pip install -r"), ("typescript", "Node.js 20"), ("go", "Go 1.21")]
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

#[test]
fn new_overwrites_nothing_and_takes_no_bad_name() {
    let world = World::new();
    world.ask(&["plugin", "new", "taken"]);
    for (name, words) in
        [("taken", "exists already"), ("kubeconfig", "exists already"), ("Up", "cannot name"), ("1st", "cannot name")]
    {
        let output = world.trimtab(&["plugin", "new", name]);
        assert!(output.code == 1 && output.stderr.contains(words), "{}", output.stderr);
    }
    assert!(world.ask(&["completions", "fish"]).contains("render"));
}
