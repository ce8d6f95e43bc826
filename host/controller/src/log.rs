//! Log lines whose level is known only at run time.

/// Logs at a level that a plugin chose.
#[macro_export]
macro_rules! at_level {
    ($level:expr, $($fields:tt)*) => {
        match $level {
            trimtab_contract::Level::Debug => tracing::debug!($($fields)*),
            trimtab_contract::Level::Info => tracing::info!($($fields)*),
            trimtab_contract::Level::Warning => tracing::warn!($($fields)*),
            trimtab_contract::Level::Error => tracing::error!($($fields)*),
        }
    };
}
