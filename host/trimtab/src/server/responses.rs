//! HTTP responses.

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};

pub fn plain(status: StatusCode, text: &str) -> Response<String> {
    respond(status, "text/plain", format!("{text}\n"))
}

pub fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
