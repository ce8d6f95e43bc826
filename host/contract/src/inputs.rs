//! What a plugin may ask the host for. Objects are JSON text.

use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use crate::{Answering, Cause, Request, no_requests};

pub trait Inputs: Send + Sync {
    fn object(&self) -> String;
    fn cause(&self) -> Cause;
    fn managed(&self) -> String;
    fn config(&self) -> String;
    fn write_errors(&self) -> String {
        "[]".into()
    }
    fn assets(&self) -> Assets {
        Assets::default()
    }
    fn keeps_dependents(&self) -> bool {
        false
    }
    fn read(&self, kind: Kind, query: Query) -> Reading;

    fn discover(&self, _: Served) -> Reading {
        Box::pin(std::future::ready(Err(ReadErrorReason::NotDeclared.because("this call can read nothing"))))
    }

    fn request(&self, _: Request) -> Answering {
        no_requests()
    }
}

/// The contents of `plugin.assets`, by name.
pub type Assets = Arc<BTreeMap<String, Vec<u8>>>;

/// A question about what the API server serves.
#[derive(Clone, Debug)]
pub enum Served {
    Version,
    ApiVersions,
    /// Those in this API version.
    Kinds(String),
}

pub type Reading = Pin<Box<dyn Future<Output = Result<Vec<String>, ReadError>> + Send>>;

#[derive(Clone, Debug)]
pub struct Kind {
    pub api_version: String,
    pub kind: String,
}

#[derive(Clone, Debug)]
pub enum Query {
    Dependents,
    References,
    Get { namespace: Option<String>, name: String },
    Find { namespace: Option<String>, selector: String },
}

#[derive(Debug)]
pub struct ReadError {
    pub reason: ReadErrorReason,
    pub message: String,
}

/// Plugins see these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadErrorReason {
    NotDeclared,
    NotServed,
    InvalidQuery,
    Forbidden,
    Unavailable,
}

impl ReadErrorReason {
    pub fn because(self, message: impl Into<String>) -> ReadError {
        ReadError { reason: self, message: message.into() }
    }
}

impl fmt::Display for ReadErrorReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
