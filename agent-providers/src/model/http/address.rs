//! The URL of an endpoint.

use url::{Host, Url};

use super::HttpSettings;
use crate::model::cloud::Cloud;
use crate::model::{BuildError, Preset};

/// The host's base URL, or the preset's, or that of a cloud's region, with the protocol's path.
pub(super) fn address(preset: &Preset, settings: &HttpSettings) -> Result<Url, BuildError> {
    let given = settings
        .base_url
        .as_deref()
        .or(preset.base_url())
        .filter(|url| !url.trim().is_empty());
    let Some(cloud) = preset.dialect.cloud else {
        return join(
            given.ok_or(BuildError::MissingUrl)?,
            preset.protocol().path(),
        );
    };
    cloud.check(&settings.location, given.is_none())?;
    // At Vertex even the version depends on the model.
    let path = if cloud == Cloud::Vertex {
        ""
    } else {
        preset.protocol().path()
    };
    join(
        given.unwrap_or(&cloud.base_url(settings.location.region())),
        path,
    )
}

/// Appends `path` to `base`, less any part of it that `base` already ends with.
fn join(base: &str, path: &str) -> Result<Url, BuildError> {
    let invalid = |reason: &str| {
        BuildError::invalid(
            "base URL",
            format!("{reason}; write it like https://host/v1"),
        )
    };
    let mut url = Url::parse(base).map_err(|error| invalid(&error.to_string()))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(invalid("it must start with http:// or https://"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(invalid(
            "credentials belong in the key or an `authorization` header",
        ));
    }
    let head = url.path().trim_end_matches('/');
    let mut cuts = std::iter::once(path.len()).chain(path.rmatch_indices('/').map(|(at, _)| at));
    let shared = cuts.find(|&cut| head.ends_with(&path[..cut])).unwrap_or(0);
    url.set_path(&format!("{head}{}", &path[shared..]));
    Ok(url)
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        // Local servers announce the unspecified address, and connecting to it reaches loopback.
        Some(Host::Ipv4(ip)) => ip.is_loopback() || ip.is_unspecified(),
        Some(Host::Ipv6(ip)) => ip.to_canonical().is_loopback() || ip.is_unspecified(),
        None => false,
    }
}
