//! Keeps web pages out, also those whose name has been pointed at this server.
//!
//! rmcp has such a check, but it would come after authentication and the making of a session.

use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderValue, StatusCode};

use super::rejection::Rejection;

/// The names that the service answers to, and the other sites whose pages may call it.
#[derive(Debug)]
pub(super) struct Allowlist {
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
}

impl Default for Allowlist {
    fn default() -> Self {
        Self {
            hosts: vec!["localhost".into(), "127.0.0.1".into(), "[::1]".into()],
            origins: Vec::new(),
        }
    }
}

impl Allowlist {
    /// Finds the entries that could never match.
    pub fn validate(&self) -> Result<(), String> {
        if let Some(host) = self.hosts.iter().find(|host| authority(host).is_none()) {
            return Err(format!(
                "the host {host:?} must be a name and at most a port, such as \"tools.example.com\""
            ));
        }
        if let Some(origin) = self.origins.iter().find(|origin| site_of(origin).is_none()) {
            return Err(format!(
                "the origin {origin:?} must have a scheme and no path, such as \"https://app.example.com\""
            ));
        }
        Ok(())
    }

    pub fn check(&self, request: &Parts) -> Result<(), Rejection> {
        let forbidden = |message| Rejection::new(StatusCode::FORBIDDEN, message);
        let host = host_of(request).filter(|host| self.answers_to(host));
        let host = host.ok_or_else(|| {
            forbidden("This server does not answer to that Host. Its operator can allow the name.")
        })?;
        let mut origins = request.headers.get_all(ORIGIN).iter();
        if !origins.all(|origin| self.admits(origin, &host)) {
            return Err(forbidden(
                "Pages from that Origin may not call this server. Its operator can allow the origin.",
            ));
        }
        Ok(())
    }

    fn answers_to(&self, host: &Authority) -> bool {
        let spellings = [host.as_str(), host.host()];
        let is_named =
            |allowed: &String| spellings.iter().any(|it| it.eq_ignore_ascii_case(allowed));
        self.hosts.iter().any(is_named)
    }

    fn admits(&self, origin: &HeaderValue, host: &Authority) -> bool {
        let Ok(origin) = origin.to_str() else {
            return false;
        };
        let is_listed = self
            .origins
            .iter()
            .any(|allowed| allowed.eq_ignore_ascii_case(origin));
        is_listed || site_of(origin).as_ref() == Some(host)
    }
}

/// HTTP/2 has no `Host` header.
fn host_of(request: &Parts) -> Option<Authority> {
    let named: Vec<_> = request.headers.get_all(HOST).iter().collect();
    match named[..] {
        [] => authority(request.uri.authority()?.as_str()),
        [host] => authority(host.to_str().ok()?),
        _ => None,
    }
}

fn site_of(origin: &str) -> Option<Authority> {
    authority(origin.split_once("://")?.1)
}

fn authority(text: &str) -> Option<Authority> {
    text.parse().ok().filter(|_| !text.contains(['@', '*']))
}
