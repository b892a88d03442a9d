//! Puts a credential on a request.

use agent_core::credential::{Credential, Proof};
use agent_core::provider::{ErrorKind, ProviderError};
use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};

use super::{Endpoint, Payload};

pub(super) fn authorize(
    request: &mut Request,
    #[cfg_attr(not(feature = "sigv4"), expect(unused_variables))] body: &Payload,
    credential: &Credential,
    endpoint: &Endpoint,
) -> Result<(), ProviderError> {
    match credential.proof() {
        Proof::Bearer(token) => set(
            request,
            AUTHORIZATION,
            &format!("Bearer {}", token.expose().trim()),
        ),
        #[cfg(feature = "sigv4")]
        Proof::AccessKey {
            id,
            secret,
            session_token,
            ..
        } if endpoint.protocol == crate::model::Protocol::Bedrock => {
            let token = session_token
                .as_ref()
                .map(|token| token.expose().to_owned());
            let key =
                aws_credential_types::Credentials::new(id, secret.expose(), token, None, "host");
            sign(request, body, key, endpoint.location.region.as_deref())
        }
        _ => Err(ProviderError::new(
            ErrorKind::Unsupported,
            format!(
                "{} takes a bearer token; an access key is for Bedrock, with the cargo feature `sigv4`",
                endpoint.shown_url
            ),
        )),
    }
}

/// Whether a fresh credential could mend `error`. AWS answers 403 to one that has expired.
pub(super) fn is_stale(error: &ProviderError) -> bool {
    error.status == Some(401)
        || (error.status == Some(403) && error.message.to_lowercase().contains("expired"))
}

fn set(request: &mut Request, name: HeaderName, text: &str) -> Result<(), ProviderError> {
    let invalid = |_| {
        ProviderError::new(
            ErrorKind::Authentication,
            "the credential holds a line break or a control character",
        )
    };
    let mut value = HeaderValue::from_str(text).map_err(invalid)?;
    value.set_sensitive(true);
    request.headers_mut().insert(name, value);
    Ok(())
}

#[cfg(feature = "sigv4")]
fn sign(
    request: &mut Request,
    body: &Payload,
    key: aws_credential_types::Credentials,
    region: Option<&str>,
) -> Result<(), ProviderError> {
    use aws_sigv4::http_request::{self, SignableBody, SignableRequest, SigningSettings};
    use aws_sigv4::sign::v4::SigningParams;
    use sha2::{Digest, Sha256};

    fn unsigned(cause: impl std::fmt::Display) -> ProviderError {
        ProviderError::new(
            ErrorKind::Unsupported,
            format!("the request cannot be signed: {cause}"),
        )
    }

    let identity = key.into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(region.ok_or_else(|| unsigned("give a `region`, or set AWS_REGION"))?)
        .name("bedrock")
        .time(std::time::SystemTime::now())
        .settings(SigningSettings::default())
        .build()
        .map_err(unsigned)?;
    let headers = request
        .headers()
        .iter()
        .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let hash = body.pieces().fold(Sha256::new(), Sha256::chain_update);
    let body = SignableBody::Precomputed(hex::encode(hash.finalize()));
    let signable =
        SignableRequest::new("POST", request.url().as_str(), headers, body).map_err(unsigned)?;
    let (instructions, _) = http_request::sign(signable, &parameters.into())
        .map_err(unsigned)?
        .into_parts();
    instructions
        .headers()
        .try_for_each(|(name, value)| set(request, name.parse().map_err(unsigned)?, value))
}
