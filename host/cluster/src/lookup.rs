//! A query for objects of one kind, answered from a cache or, when it must be current, by the API server.

use std::sync::Arc;

use trimtab_plan::{KindInfo, Selector};

use crate::{Api, ApiError, Cached, Url};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lookup {
    /// `None` means all watched namespaces.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub selector: Selector,
}

/// The objects that a lookup finds, as of a resource version.
#[derive(Default)]
pub struct Listed {
    pub objects: Vec<Arc<Cached>>,
    pub version: u64,
}

impl Lookup {
    pub fn named(namespace: &str, name: &str) -> Self {
        Self { namespace: Some(namespace.into()), name: Some(name.into()), ..Self::default() }
    }

    pub(crate) fn matches(&self, object: &Cached) -> bool {
        self.name.as_ref().is_none_or(|name| **name == *object.key.name)
            && self.selector.matches(|key| object.label(key))
    }

    /// Uses a list even for one name, since an account that may watch may also list.
    pub(crate) async fn ask(
        &self,
        api: &Api,
        info: &KindInfo,
        namespace: &str,
        bodies: bool,
    ) -> Result<Listed, ApiError> {
        let escaped = |name: &String| name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        let by_name = self.name.as_ref().map(|name| format!("metadata.name={}", escaped(name))).unwrap_or_default();
        let url = Url::collection(info, namespace).query("fieldSelector", &by_name);
        let mut objects = Vec::new();
        let mut take = |item: &str| {
            let object = Cached::parse(item, info, bodies).map_err(ApiError::unreadable)?;
            objects.extend(self.matches(&object).then(|| Arc::new(object)));
            Ok(())
        };
        let selected = url.clone().query("labelSelector", &self.selector.to_text().unwrap_or_default());
        let version = match api.pages(&selected, !bodies, &mut take).await {
            // The server rejects a selector with an invalid label value, for which a cache just finds nothing.
            Err(error) if error.code() == Some(400) => api.pages(&url, !bodies, &mut take).await?,
            version => version?,
        };
        Ok(Listed { objects, version: version.parse().unwrap_or(0) })
    }
}
