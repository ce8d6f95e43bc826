//! Keeps the credentials in a source's URL out of the status, where they would outlast the spec.

use serde_json::Value;
use trimtab_plan::Object;
use url::Url;

const SOURCES: [&str; 5] =
    ["/acceptedSpec/plugin", "/rollout/spec/plugin", "/plugin/source", "/previous/source", "/candidate/source"];
/// Parts of the names of query parameters that sign or authorise a request.
const SECRET_PARAMETERS: [&str; 7] = ["auth", "credential", "key", "pass", "secret", "sig", "token"];

/// The pointers to the URLs that a plugin's spec may have.
fn urls(plugin: &Value) -> Vec<String> {
    let assets = plugin["assets"].members().map(|(name, _)| name);
    let assets = assets.flat_map(|name| [format!("/assets/{name}/url"), format!("/assets/{name}/helm/repository")]);
    ["/url".into(), "/http/url".into()].into_iter().chain(assets).collect()
}

fn edit_urls(status: &mut Value, edit: impl Fn(&str, Url) -> Option<String>) {
    for source in SOURCES {
        let Some(plugin) = status.pointer_mut(source) else { continue };
        for pointer in urls(plugin) {
            if let Some(Value::String(text)) = plugin.pointer_mut(&pointer)
                && let Some(edited) = text.parse().ok().and_then(|url| edit(&pointer, url))
            {
                *text = edited;
            }
        }
    }
}

/// `None` if the URL has no credentials.
fn without_credentials(url: &Url) -> Option<Url> {
    let is_secret = |name: &str| SECRET_PARAMETERS.iter().any(|part| name.to_lowercase().contains(part));
    let pairs = url.query().into_iter().flat_map(|query| query.split('&'));
    let kept = Vec::from_iter(pairs.filter(|pair| !is_secret(pair.split('=').next().unwrap_or_default())));
    let mut bare = url.clone();
    bare.set_query(Some(kept.join("&")).filter(|_| !kept.is_empty()).as_deref());
    bare.set_username("").and(bare.set_password(None)).ok()?;
    Some(bare).filter(|bare| bare != url)
}

pub(crate) fn remove(status: &mut Value) {
    edit_urls(status, |_, url| without_credentials(&url).map(String::from));
}

/// Gives each URL the credentials that the spec has for the same server.
pub(crate) fn restore(status: &mut Value, spec: &Value) {
    edit_urls(status, |pointer, mut stored| {
        let text = spec["plugin"].pointer(pointer)?.as_str()?;
        let given: Url = text.parse().ok()?;
        if without_credentials(&given)? == stored {
            return Some(text.to_owned());
        }
        (given.origin() == stored.origin() && stored.username().is_empty()).then_some(())?;
        stored.set_username(given.username()).and(stored.set_password(given.password())).ok().map(|()| stored.into())
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_spec_gives_back_only_what_is_for_the_same_server() {
        let spec = "https://me:pw@a.example/2.wasm?v=2&X-Amz-Signature=s";
        for (url, stored, restored) in [
            (spec, "https://a.example/2.wasm?v=2", spec),
            ("https://me:old@a.example/1.wasm", "https://a.example/1.wasm", "https://me:pw@a.example/1.wasm"),
            ("https://token@b.example/1.wasm?token=t", "https://b.example/1.wasm", "https://b.example/1.wasm"),
            ("https://b.example", "https://b.example", "https://b.example"),
        ] {
            let mut status = json!({"previous": {"source": {"url": url}}});
            remove(&mut status);
            assert_eq!(status["previous"]["source"]["url"], stored);
            restore(&mut status, &json!({"plugin": {"url": spec}}));
            assert_eq!(status["previous"]["source"]["url"], restored);
        }
    }
}
