//! Which entries of pull secrets apply to a repository, by the kubelet's rules.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use docker_credential::DockerCredential;
use serde_json::Value;
use trimtab_plan::Object;
use trimtab_spec::OciReference;
use wildmatch::WildMatch;

const DOCKER_HUB: [&str; 3] = ["docker.io", "index.docker.io", "registry-1.docker.io"];
/// Each may cost a request, and a failed login.
const MAX_CREDENTIALS: usize = 32;

/// The credentials to try, given the `auths` of each Secret. Longer paths go first, then names before globs, and then
/// the Secrets' order.
pub fn matching(secrets: &[Value], reference: &OciReference) -> Vec<DockerCredential> {
    let entries = secrets.iter().flat_map(Object::members).map(|(key, entry)| (host_and_path(key), entry));
    let mut entries = Vec::from_iter(
        entries.filter(|((host, path), _)| covers(host, &reference.registry) && reference.repository.starts_with(path)),
    );
    entries.sort_by_key(|(key, _)| std::cmp::Reverse(*key));
    entries.into_iter().filter_map(|(_, entry)| credential(entry)).take(MAX_CREDENTIALS).collect()
}

/// The scheme and the API's version are no part of a key.
fn host_and_path(key: &str) -> (&str, &str) {
    let key = key.strip_prefix("https://").or(key.strip_prefix("http://")).unwrap_or(key);
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    match path.split_once('/').unwrap_or((path, "")) {
        ("v1" | "v2", rest) => (host, rest),
        _ => (host, path),
    }
}

/// A `*` stays within one label of the name, and the port must be the same.
fn covers(glob: &str, registry: &str) -> bool {
    if DOCKER_HUB.contains(&glob) && DOCKER_HUB.contains(&registry) {
        return true;
    }
    let [(globs, glob_port), (labels, port)] = [glob, registry].map(|host| {
        let (name, port) = host.rsplit_once(':').unwrap_or((host, ""));
        (Vec::from_iter(name.split('.')), port)
    });
    glob_port == port
        && globs.len() == labels.len()
        && globs.iter().zip(labels).all(|(glob, label)| WildMatch::new(glob).matches(label))
}

fn credential(entry: &Value) -> Option<DockerCredential> {
    let field = |name: &str| Some(entry[name].text().to_owned()).filter(|text| !text.is_empty());
    if let Some(token) = field("identitytoken") {
        return Some(DockerCredential::IdentityToken(token));
    }
    let Some(mut auth) = field("auth") else {
        return Some(DockerCredential::UsernamePassword(field("username")?, field("password").unwrap_or_default()));
    };
    // `base64` breaks long lines.
    auth.retain(|c| !"=\r\n".contains(c));
    let auth = String::from_utf8(STANDARD_NO_PAD.decode(auth).ok()?).ok()?;
    auth.split_once(':').map(|(user, password)| DockerCredential::UsernamePassword(user.into(), password.into()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn users(secrets: &[Value], reference: &str) -> Vec<String> {
        let user = |credential| match credential {
            DockerCredential::UsernamePassword(user, _) | DockerCredential::IdentityToken(user) => user,
        };
        matching(secrets, &reference.parse().unwrap()).into_iter().map(user).collect()
    }

    #[test]
    fn a_key_applies_where_it_does_for_the_kubelet() {
        for (key, reference, applies) in [
            ("r.example", "r.example/team/p:1", true),
            ("https://r.example/v2/", "r.example/team/p", true),
            ("http://r.example/v1/team", "r.example/team/p", true),
            ("r.example/team/", "r.example/team/p", true),
            ("r.example/other", "r.example/team/p", false),
            ("https://r.example/other", "r.example/team/p", false),
            ("*.example", "r.example/p", true),
            ("r*.*", "r1.example/p", true),
            ("*.example", "a.r.example/p", false),
            ("r.*", "r.example.org/p", false),
            ("r.example", "r.example:5000/p", false),
            ("r.example:*", "r.example:5000/p", false),
            ("*.example:5000", "r.example:5000/p", true),
            ("[::1]:5000", "[::1]:5000/p", true),
            ("https://index.docker.io/v1/", "docker.io/team/p", true),
            ("https://index.docker.io/v1/", "r.example/p", false),
        ] {
            let found = users(&[json!({key: {"username": "u", "password": "p"}})], reference);
            assert_eq!(found.len(), usize::from(applies), "{key} for {reference}");
        }
    }

    #[test]
    fn the_most_specific_key_goes_first_and_a_damaged_entry_hides_no_other() {
        let secrets = [
            json!({"*.example": {"identitytoken": "glob"}, "r.example": {"username": "first"}}),
            json!({"r.example": {"auth": "!"}}),
            json!({"r.example": {"auth": "c2Vjb25k\nOnA", "username": "overridden"}, "r.example/team": {"username": "path"}}),
        ];
        assert_eq!(users(&secrets, "r.example/team/p"), ["path", "first", "second", "glob"]);
    }
}
