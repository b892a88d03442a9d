use std::collections::HashMap;
use std::time::Duration;

use url::Url;

use super::address::is_loopback;
use super::failure::causes;
use crate::model::BuildError;

/// HTTP clients, so that models built together share their certificates and connections.
#[derive(Default)]
pub(crate) struct Clients(HashMap<Route, reqwest::Client>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Route {
    loopback: bool,
    tls: bool,
    connect_timeout: Duration,
}

impl Clients {
    pub(super) fn get(
        &mut self,
        url: &Url,
        connect_timeout: Duration,
    ) -> Result<reqwest::Client, BuildError> {
        let route = Route {
            loopback: is_loopback(url),
            tls: url.scheme() == "https",
            connect_timeout,
        };
        if let Some(client) = self.0.get(&route) {
            return Ok(client.clone());
        }
        // A redirect would carry `x-api-key`, and the whole conversation, to wherever it points.
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(connect_timeout);
        if route.loopback {
            builder = builder.no_proxy();
        }
        if !route.tls {
            // Loading the system's certificates is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        let client = builder
            .build()
            .map_err(|error| BuildError::invalid("TLS set-up", causes(error)))?;
        self.0.insert(route, client.clone());
        Ok(client)
    }
}
