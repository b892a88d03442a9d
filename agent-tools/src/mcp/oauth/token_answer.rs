//! A token endpoint's answer, as servers really write it.

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use serde_json::{Value, json};

/// Rewrites `answer` in the standard form. rmcp reads no other, and by now the code or refresh token is spent.
pub(super) fn standardize(answer: &mut Response<Vec<u8>>) {
    let Ok(said) = serde_json::from_slice::<Value>(answer.body()) else {
        return;
    };
    let json = HeaderValue::from_static("application/json");
    answer.headers_mut().insert(CONTENT_TYPE, json);
    if !answer.status().is_success() {
        return;
    }
    if let Some(access_token) = text(&said["access_token"]) {
        let tokens = json!({
            "token_type": "Bearer",
            "access_token": access_token,
            "refresh_token": text(&said["refresh_token"]),
            "expires_in": seconds(&said["expires_in"]),
        });
        *answer.body_mut() = tokens.to_string().into();
    } else {
        *answer.status_mut() = StatusCode::BAD_REQUEST;
    }
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

/// A negative life is a server's way to say that there is no end to it.
fn seconds(value: &Value) -> Option<u64> {
    let seconds = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (seconds >= 0.0).then_some(seconds as u64)
}
