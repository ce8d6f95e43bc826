//! What the commands do to a project's files.

use super::{build, edit, text};
use crate::harness::{World, repository};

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

#[test]
fn an_update_of_the_sdk_keeps_the_old_copy() {
    let world = World::new();
    world.ask(&["plugin", "new", "p", "--lang", "python"]);
    let update = || world.ask(&["plugin", "sdk", "update", "p"]);
    assert!(update().contains("up to date"));
    let current = text(&world, "p/sdk/trimtab/context.py");
    world.write("p/sdk/trimtab/context.py", "# edited");
    world.write("p/sdk/mine.py", "# mine");
    let told = update();
    let old = told.trim_end().trim_end_matches('.').rsplit(' ').next().unwrap();
    assert_eq!(
        ["trimtab/context.py", "mine.py"].map(|file| text(&world, &format!("{old}/{file}"))),
        ["# edited", "# mine"]
    );
    assert!(text(&world, "p/sdk/trimtab/context.py") == current && !world.path("p/sdk/mine.py").exists());
}

#[test]
fn a_build_writes_only_the_file_that_says_it_is_generated() {
    let (world, awkward) = (World::new(), repository("tests/conformance/awkward-crd.yaml"));
    world.ask(&["plugin", "new", "typed"]);
    edit(&world, "typed/crd.yaml", "plural: typeds}", "plural: typeds, shortNames: [ty]}");
    edit(&world, "typed/src/lib.rs", "    who: String,", "    who: String,\n    _times: Option<u8>,");
    build(&world, "typed");
    let crd = text(&world, "typed/crd.yaml");
    assert!(crd.starts_with("# Generated") && crd.contains("_times") && crd.contains("shortNames"), "{crd}");
    let taken_over = crd.split_once('\n').unwrap().1.replace("_times", "mine");
    world.write("typed/crd.yaml", &taken_over);
    build(&world, "typed");
    assert_eq!(text(&world, "typed/crd.yaml"), taken_over);

    world.ask(&["plugin", "new", "given", "--crd", awkward.to_str().unwrap()]);
    assert_eq!(text(&world, "given/crd.yaml"), std::fs::read_to_string(awkward).unwrap());
    edit(&world, "given/crd.yaml", "größe:", "newField:");
    let crd = text(&world, "given/crd.yaml");
    build(&world, "given");
    assert!(
        text(&world, "given/src/api.rs").contains("pub new_field: Option<i64>")
            && text(&world, "given/crd.yaml") == crd
    );
    assert!(world.ask(&["test", "given"]).ends_with("1 passed, 0 failed\n"));
    world.api.install(&crate::harness::yaml(&crd));
    assert!(world.kubectl_apply(&crate::harness::yaml(&text(&world, "given/parent.yaml")), &["--dry-run=server"]).0);
}

#[test]
fn a_go_handler_is_still_built_as_a_command() {
    let world = World::new();
    world.ask(&["plugin", "new", "handler", "--lang", "go"]);
    ["main_test.go", "types.go"]
        .iter()
        .for_each(|file| std::fs::remove_file(world.path("handler").join(file)).unwrap());
    std::fs::copy(repository("tests/conformance/go/handler/main.go"), world.path("handler/main.go")).unwrap();
    build(&world, "handler");
    assert!(world.ask(&["plugin", "inspect", "handler"]).contains("WASI preview 1 command"));
    assert!(world.ask(&["test", "handler"]).ends_with("1 passed, 0 failed\n"));
}
