//! Sends a span for each reconcile over OTLP. Spans hold names, and never a value or a log line.

use anyhow::{Context, Result};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

pub struct Traces(SdkTracerProvider);

impl Traces {
    /// `None` unless OpenTelemetry's variables name a collector. Call it outside the runtime.
    pub fn start() -> Result<Option<Self>> {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        if ![OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT].into_iter().any(is_set) {
            return Ok(None);
        }
        let _ = trimtab_plugins::cryptography().install_default();
        let exporter = SpanExporter::builder().with_http().build().context("cannot send traces")?;
        let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or("trimtab".into());
        let resource = Resource::builder().with_service_name(name).build();
        Ok(Some(Self(SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource).build())))
    }

    pub fn layer<S: Subscriber + for<'s> LookupSpan<'s>>(&self) -> impl Layer<S> + use<S> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("trimtab"));
        let layer = layer.with_location(false).with_threads(false).with_tracked_inactivity(false);
        layer.with_filter(filter_fn(|what| what.is_span() && what.target().starts_with("trimtab")))
    }
}

impl Drop for Traces {
    fn drop(&mut self) {
        let _ = self.0.shutdown();
    }
}
