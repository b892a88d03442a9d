//! The protocol's errors, each with its cause in the message, which is all that an editor shows.

use std::fmt::Display;

use agent_client_protocol::{Error, ErrorCode};
use agent_core::conversation::ConversationError;
use agent_core::text::{Keep, Limit, printable, truncate};

const MAX_MESSAGE: Limit = Limit::Bytes(4_000);

pub(super) type Result<T> = std::result::Result<T, Error>;

pub(super) fn error(code: ErrorCode, cause: impl Display) -> Error {
    let cause = cause.to_string();
    let cause = truncate(&cause, MAX_MESSAGE, Keep::Middle).text;
    Error::new(code, printable(&cause))
}

pub(super) fn invalid(cause: impl Display) -> Error {
    error(ErrorCode::INVALID_PARAMS, cause)
}

pub(super) fn failed(cause: impl Display) -> Error {
    error(ErrorCode::INTERNAL_ERROR, cause)
}

pub(super) fn busy() -> Error {
    let cause = "a prompt is running in this session; cancel it, or wait for its end";
    error(ErrorCode::INVALID_REQUEST, cause)
}

pub(super) fn unknown_session() -> Error {
    let cause = "no such session is open; load it, or start a new one";
    error(ErrorCode::RESOURCE_NOT_FOUND, cause)
}

pub(super) fn of_conversation(error: ConversationError) -> Error {
    match error {
        ConversationError::Invalid(cause) => invalid(cause),
        other => failed(other),
    }
}
