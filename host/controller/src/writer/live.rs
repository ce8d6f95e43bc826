//! Sends writes to the API server, and puts their results into the caches.

use futures::future::BoxFuture;
use trimtab_cluster::{ApiError, Response, Url, WriteRequest};
use trimtab_plan::ObjectId;

use super::write::{ObjectWrite, Verb, Writer};
use crate::bound_spec::BoundSpec;
use crate::metrics::Metrics;

pub struct Live<'a> {
    pub bound: &'a BoundSpec,
    pub metrics: &'a Metrics,
}

impl Writer for Live<'_> {
    fn send<'a>(&'a self, write: ObjectWrite<'a>) -> BoxFuture<'a, Result<Response, ApiError>> {
        let (ObjectWrite { info, id, subresource, request, .. }, cluster) = (write, &self.bound.cluster);
        let verb = match request {
            _ if request.is_dry_run() => "dry-run",
            WriteRequest::MergePatch(_) | WriteRequest::JsonPatch(_) => "patch",
            WriteRequest::Delete { .. } => "delete",
            WriteRequest::Evict(_) => "evict",
            _ => "apply",
        };
        self.metrics.count_write(verb);
        let url = match request {
            WriteRequest::Create { .. } => Url::collection(info, &id.namespace),
            _ => Url::object(info, &id.namespace, &id.name).segment(subresource),
        };
        Box::pin(async move {
            let _span = tracing::trace_span!("write", verb, object = %id, subresource);
            let manager = write.manager.unwrap_or(&self.bound.policy.manager);
            let response = cluster.api.write(url, manager, request).await?;
            write.inform(cluster, &response);
            Ok(response)
        })
    }

    fn permits(&self, _: &ObjectId, _: Verb) -> bool {
        self.metrics.count_write("external");
        true
    }

    fn is_live(&self) -> bool {
        true
    }
}
