//! Reading a response's body within a limit.

use reqwest::Response;

use crate::guarded_http::root_cause;

#[derive(Debug, thiserror::Error)]
pub(in crate::mcp) enum BodyError {
    #[error("its body has more than {0} bytes")]
    TooLarge(usize),
    #[error("its body broke off: {0}")]
    Broken(String),
}

pub(in crate::mcp) async fn read_body(
    mut response: Response,
    max_bytes: usize,
) -> Result<Vec<u8>, BodyError> {
    let broken = |error| BodyError::Broken(root_cause(&error));
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if chunk.len() > max_bytes - body.len() {
            return Err(BodyError::TooLarge(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
