//! Addresses, namespaces and certificates.

use std::sync::Arc;

use agent_core::Status;
use agent_core::store::MemoryStore;
use agent_durable::temporal::{Client, Error, Server, Worker};
use test_support::Authority;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto};

use crate::support::{Count, Rig, beside, counting, log};

async fn connect(server: Server) -> Result<Client, Error> {
    Client::connect(server, Arc::new(MemoryStore::new())).await
}

/// Takes only clients with a certificate from `authority`.
fn acceptor(authority: &Authority) -> TlsAcceptor {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    let root = CertificateDer::from_pem_slice(authority.pem().as_bytes());
    roots.add(root.unwrap()).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let (certificate, key) = authority.issue(&["127.0.0.1"]);
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients.build().unwrap())
        .with_single_cert(vec![certificate.into()], key.into())
        .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec()];
    Arc::new(config).into()
}

/// Puts TLS in front of a port on loopback, and returns the address.
async fn tls_proxy(acceptor: TlsAcceptor, port: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let handshake = acceptor.accept(client);
            tokio::spawn(async move {
                let mut client = handshake.await?;
                let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    address
}

#[tokio::test]
#[ignore = "needs Temporal's server"]
async fn a_connection_needs_the_right_certificates_and_a_namespace_that_exists() {
    let rig = Rig::new().await;
    let authority = Authority::generate();
    let address = tls_proxy(acceptor(&authority), rig.server.port()).await;
    let (certificate, key) = authority.issue(&["worker"]);
    let as_from_a_file = |pem: String| format!("\u{feff}{}\r\n", pem.replace('\n', "\r\n"));
    let server = |namespace, root: &Authority| {
        Server::new(&address, namespace).with_root_certificate(as_from_a_file(root.pem()))
    };
    let with_certificate = |server: Server| {
        let key = as_from_a_file(key.serialize_pem());
        server.with_client_certificate(as_from_a_file(certificate.pem()), key)
    };

    let right = with_certificate(server("default", &authority));
    let client = connect(right.with_api_key("hunter2")).await.unwrap();
    let run = counting("run", 1, Count::default());
    let run = client.start(log("run"), run).await.unwrap();
    let worker = Worker::new(client, rig.desk.agent());
    let shown = format!("{worker:?} {run:?} {:?}", run.updates());
    assert!(!shown.contains("hunter2") && !shown.contains("PRIVATE"));
    let outcome = beside(worker, run.outcome()).await.unwrap();
    assert_eq!(outcome.status, Status::Ok);

    let stranger = Authority::generate();
    for (wrong, cause) in [
        (server("default", &authority), "cannot connect"),
        (
            with_certificate(server("default", &stranger)),
            "certificate",
        ),
        (with_certificate(server("absent", &authority)), "absent"),
    ] {
        let error = connect(wrong).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn an_address_that_is_no_url_is_refused() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for address in [
        "",
        &format!("localhost:{port}"),
        &format!("127.0.0.1:{port}"),
    ] {
        let refused = connect(Server::new(address, "default")).await;
        assert!(refused.unwrap_err().to_string().contains("must be a URL"));
    }
}
