//! Sending the request, with every hop under the guard.

use agent_core::tool::{Effect, ToolContext};
use agent_jail::net::NetGuard;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, HeaderValue, LOCATION};
use reqwest::{Method, Response};
use url::Url;

use super::body;
use super::failure::Failure;
use super::settings::{FetchSettings, FetchSetupError};
use crate::guarded_http::{
    ClientSettings, GuardedClient, SendError, SetupError, without_credentials,
};

const MAX_URL_BYTES: usize = 16 * 1024;
const ACCEPTED: &str = "text/markdown, text/*;q=0.9, application/json;q=0.9, */*;q=0.5";
const PROXY_HINT: &str =
    " Any HTTPS_PROXY or HTTP_PROXY was ignored; the user can turn on proxy_from_env.";

pub(super) struct Client {
    http: GuardedClient,
    /// Added to failures that a needed proxy would explain.
    pub(super) proxy_hint: &'static str,
}

impl Client {
    pub(super) fn new(guard: NetGuard, settings: &FetchSettings) -> Result<Self, FetchSetupError> {
        let settings = ClientSettings {
            user_agent: &settings.user_agent,
            root_certificates: &settings.root_certificates,
            proxy_from_env: settings.proxy_from_env,
        };
        let http = GuardedClient::new(guard, &settings).map_err(|error| match error {
            SetupError::Setting(rule) => FetchSetupError::Setting(rule.into()),
            SetupError::Client(cause) => FetchSetupError::Client(cause),
        })?;
        let proxy_hint = if settings.proxy_from_env {
            ""
        } else {
            PROXY_HINT
        };
        Ok(Self { http, proxy_hint })
    }

    /// The first response that is not a redirect, with its body unread.
    ///
    /// The only credentials are those inside the URL, which only a relative redirect inherits.
    pub(super) async fn get(
        &self,
        url: &str,
        settings: &FetchSettings,
        cx: &ToolContext,
        status: &mut Option<u16>,
    ) -> Result<Response, Failure> {
        let mut url = parse(url, None).map_err(Failure::InvalidUrl)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Failure::Scheme(url.scheme().into()));
        }
        let mut redirects = 0;
        loop {
            let response = self.send(&url).await;
            let response = response.map_err(|error| Failure::sending(error, self.proxy_hint))?;
            let code = *status.insert(response.status().as_u16());
            let (301..=303 | 307 | 308, Some(location)) = (code, response.headers().get(LOCATION))
            else {
                return Ok(response);
            };
            let next = parse(&String::from_utf8_lossy(location.as_bytes()), Some(&url)).map_err(
                |cause| Failure::BadResponse(format!("it redirects to an invalid URL ({cause})")),
            )?;
            if next.scheme() != url.scheme()
                && !(next.scheme() == "https" && settings.https_upgrade)
            {
                return Err(Failure::SchemeChange {
                    from: url.scheme().into(),
                    to: shown(&next),
                });
            }
            if redirects == settings.max_redirects {
                return Err(Failure::TooManyRedirects {
                    limit: redirects,
                    next: shown(&next),
                });
            }
            if effect(&next).is_some_and(|effect| !cx.permits(&effect)) {
                return Err(Failure::Unreviewed { next: shown(&next) });
            }
            url = next;
            redirects += 1;
        }
    }

    async fn send(&self, url: &Url) -> Result<Response, SendError> {
        let mut request = self.http.request(Method::GET, url.clone())?;
        let headers = request.headers_mut();
        headers.insert(ACCEPT, HeaderValue::from_static(ACCEPTED));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static(body::ENCODINGS));
        self.http.execute(request).await
    }
}

pub(super) fn parse(text: &str, base: Option<&Url>) -> Result<Url, String> {
    let url = Url::options()
        .base_url(base)
        .parse(text)
        .map_err(|error| error.to_string())?;
    if url.as_str().len() > MAX_URL_BYTES {
        return Err(format!("longer than {MAX_URL_BYTES} bytes"));
    }
    Ok(url)
}

/// What a request for `url` touches. A final dot names the same host.
pub(super) fn effect(url: &Url) -> Option<Effect> {
    let host = url.host_str()?.trim_end_matches('.');
    Some(Effect::Connect(host.into()))
}

/// The URL without its credentials.
pub(super) fn shown(url: &Url) -> String {
    without_credentials(url).into()
}
