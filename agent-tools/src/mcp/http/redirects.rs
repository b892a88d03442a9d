//! Follows the redirects that keep a request's method and body.

use reqwest::Response;
use reqwest::header::LOCATION;
use url::Url;

use crate::mcp::failure::Failure;

const MAX_REDIRECTS: usize = 5;

/// Has `send` make each hop from `url` on, and gives the first response that is no redirect.
pub(in crate::mcp) async fn follow<F: Future<Output = Result<Response, Failure>>>(
    mut url: Url,
    mut send: impl FnMut(Url) -> F,
) -> Result<Response, Failure> {
    for _ in 0..=MAX_REDIRECTS {
        let response = send(url.clone()).await?;
        match next_url(&response, &url)? {
            Some(next) => url = next,
            None => return Ok(response),
        }
    }
    let reason = format!("it redirects more than {MAX_REDIRECTS} times");
    Err(Failure::Rejected(reason))
}

/// Where to send the same request. Only 307 and 308 promise that it has not been acted on.
fn next_url(response: &Response, from: &Url) -> Result<Option<Url>, Failure> {
    let status = response.status();
    let location = response.headers().get(LOCATION);
    let Some(location) = location.filter(|_| status.is_redirection()) else {
        return Ok(None);
    };
    let next = from
        .join(&String::from_utf8_lossy(location.as_bytes()))
        .map_err(|cause| Failure::Rejected(format!("it redirects to an invalid URL ({cause})")))?;
    let obstacle = if !matches!(status.as_u16(), 307 | 308) {
        "only 307 and 308 are followed"
    } else if next.scheme() != from.scheme() && next.scheme() != "https" {
        "a redirect may change the scheme only to https"
    } else {
        return Ok(Some(next));
    };
    let place = format!("{}{}", next.origin().ascii_serialization(), next.path());
    let reason = format!("it redirects to {place} with HTTP {status}, and {obstacle}");
    Err(match status.as_u16() {
        // The request was acted on, and its answer is elsewhere.
        303 => Failure::Unreadable(reason),
        _ => Failure::Rejected(reason),
    })
}
