//! Reads the command lines of Whitebox Controller, whose flags take one dash or two.

use std::ffi::OsString;

const LONG: [&str; 7] = ["kubeconfig", "master", "version", "name", "namespace", "image", "signing-key"];

pub fn translate(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let respell = |argument: OsString| {
        let Some(text) = argument.to_str() else { return argument };
        match text.split('=').next().unwrap_or_default() {
            "--c" => text[1..].into(),
            flag if flag.strip_prefix('-').is_some_and(|name| LONG.contains(&name)) => format!("-{text}").into(),
            _ => argument,
        }
    };
    let mut arguments: Vec<OsString> = arguments.map(respell).collect();
    // Whitebox has no subcommands. Accepting its flags alone lets an image replace just the binary.
    let first = arguments.get(1).and_then(|first| first.to_str()?.split('=').next());
    if matches!(first, Some("-c" | "--kubeconfig" | "--master"))
        && arguments.iter().any(|flag| flag.as_encoded_bytes().starts_with(b"-c"))
    {
        arguments.insert(1, "run".into());
    }
    arguments
}
