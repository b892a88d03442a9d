use agent_core::provider::{ErrorKind, ProviderError};

pub(super) fn unreadable(why: impl std::fmt::Display) -> ProviderError {
    let message = format!(
        "the reply does not follow the protocol, so check the base URL and the preset: {why}"
    );
    ProviderError::new(ErrorKind::Permanent, message)
}

pub(super) fn unsupported(message: impl Into<String>) -> ProviderError {
    ProviderError::new(ErrorKind::Unsupported, message)
}
