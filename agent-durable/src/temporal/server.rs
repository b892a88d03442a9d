//! Where Temporal is, and how to connect to it.

use std::fmt;
use std::time::Duration;

use agent_core::text::Secret;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::IntoRequest;
use temporalio_client::{
    ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, TlsOptions, Url,
};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;

use super::error::{Error, Result, root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A Temporal server and a namespace on it, for [`Client::connect`](super::Client::connect).
///
/// An API key or a certificate needs an `https` address.
#[derive(Clone)]
pub struct Server {
    /// It may hold a password, so no error quotes it.
    address: Secret,
    namespace: String,
    identity: String,
    api_key: Option<Secret>,
    root_certificates: Vec<String>,
    client_certificate: Option<ClientCertificate>,
}

#[derive(Clone)]
struct ClientCertificate {
    pem: String,
    key: Secret,
}

impl Server {
    /// The server at a URL such as `http://localhost:7233`. With `https`, the system's roots must vouch for it.
    pub fn new(address: impl Into<String>, namespace: impl Into<String>) -> Self {
        Self {
            address: Secret::new(address),
            namespace: namespace.into(),
            identity: String::new(),
            api_key: None,
            root_certificates: Vec::new(),
            client_certificate: None,
        }
    }

    /// Sends this key with every request, as Temporal Cloud asks.
    #[must_use]
    pub fn with_api_key(mut self, key: impl Into<Secret>) -> Self {
        self.api_key = Some(key.into());
        self
    }

    /// Trusts the certificates in this PEM text, in place of the system's. Each call adds to them.
    #[must_use]
    pub fn with_root_certificate(mut self, pem: impl Into<String>) -> Self {
        self.root_certificates.push(pem.into());
        self
    }

    /// Presents this certificate, for mutual TLS. Both it and its private key are PEM text.
    #[must_use]
    pub fn with_client_certificate(
        mut self,
        pem: impl Into<String>,
        key: impl Into<Secret>,
    ) -> Self {
        self.client_certificate = Some(ClientCertificate {
            pem: pem.into(),
            key: key.into(),
        });
        self
    }

    /// Sets the name of this process in Temporal's histories. A worker's default is `PID@HOST`, and a client has none.
    #[must_use]
    pub fn with_identity(mut self, identity: impl Into<String>) -> Self {
        self.identity = identity.into();
        self
    }

    pub(super) async fn connect(&self) -> Result<temporalio_client::Client> {
        let options = self.options()?;
        let origin = options.target.origin().ascii_serialization();
        let failure =
            |cause: &str| Error::Temporal(format!("cannot connect to {origin} ({cause})"));
        let connection = Connection::connect(options).await;
        let connection = connection.map_err(|error| failure(&root_cause(&error)))?;
        let options = ClientOptions::new(&self.namespace).build();
        let mut client =
            temporalio_client::Client::new(connection, options).map_err(Error::temporal)?;

        // Later requests would take a missing namespace for a missing workflow.
        let request = DescribeNamespaceRequest {
            namespace: self.namespace.clone(),
            ..Default::default()
        };
        let described = client.describe_namespace(request.into_request()).await;
        described.map_err(|status| failure(status.message()))?;
        Ok(client)
    }

    fn options(&self) -> Result<ConnectionOptions> {
        let url = self.url()?;
        let has_credentials = self.api_key.is_some() || self.client_certificate.is_some();
        let needs_tls = has_credentials || !self.root_certificates.is_empty();
        let is_tls = url.scheme() == "https";
        if needs_tls && !is_tls {
            return Err(Error::invalid(
                "an API key or a certificate needs TLS; begin Temporal's address with `https://`",
            ));
        }
        let options = ConnectionOptions::new(url)
            .identity(&self.identity)
            .maybe_api_key(self.api_key.as_ref().map(header_value).transpose()?)
            .maybe_tls_options(is_tls.then(|| self.tls_options()))
            .connect_timeout(CONNECT_TIMEOUT);
        Ok(options.build())
    }

    fn url(&self) -> Result<Url> {
        match Url::parse(trimmed(self.address.expose())) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
            _ => Err(Error::invalid(
                "Temporal's address must be a URL such as `http://localhost:7233`",
            )),
        }
    }

    fn tls_options(&self) -> TlsOptions {
        let roots: Vec<_> = self
            .root_certificates
            .iter()
            .map(|pem| trimmed(pem))
            .collect();
        let roots = (!roots.is_empty()).then(|| roots.join("\n").into_bytes());
        let client = self.client_certificate.as_ref().map(|certificate| {
            ClientTlsOptions::builder()
                .client_cert(trimmed(&certificate.pem).into())
                .client_private_key(trimmed(certificate.key.expose()).into())
                .build()
        });
        TlsOptions::builder()
            .maybe_server_root_ca_cert(roots)
            .maybe_client_tls_options(client)
            .build()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.url().map(|url| url.origin().ascii_serialization());
        f.debug_struct("Server")
            .field("address", &origin.unwrap_or_default())
            .field("namespace", &self.namespace)
            .finish_non_exhaustive()
    }
}

/// The SDK would silently send no key in place of one that does not fit in a header.
fn header_value(api_key: &Secret) -> Result<String> {
    let key = trimmed(api_key.expose());
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::invalid(
            "Temporal's API key must be one word of ASCII; check where it was read from",
        ));
    }
    Ok(key.to_owned())
}

/// Text that was read from a file may have a byte order mark and a line break.
fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_api_key_is_taken_from_a_file_and_never_shown_or_sent_in_plain_text() {
        let server = |address, key| Server::new(address, "default").with_api_key(key);
        let secure = server("https://me:hunter2@localhost:7233\n", "\u{feff}hunter2\r\n");
        assert_eq!(secure.options().unwrap().api_key.unwrap(), "hunter2");
        assert!(!format!("{secure:?}").contains("hunter2"));

        for (server, cause) in [
            (server("http://localhost:7233", "hunter2"), "needs TLS"),
            (server("https://localhost:7233", "hunter2\nx"), "one word"),
            (server("https://localhost:7233", " "), "one word"),
        ] {
            let error = server.options().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
