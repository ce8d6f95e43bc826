//! Times as objects have them.

/// To the second, as the API server keeps them.
pub fn now_rfc3339() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
