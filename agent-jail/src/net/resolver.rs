//! Turning names into addresses.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};

use async_trait::async_trait;
use hickory_resolver::TokioResolver;
use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolverConfig};
use hickory_resolver::net::NetError;
use tokio::sync::OnceCell;

/// Looks up host names for a [`NetGuard`](super::NetGuard), which checks the answers.
#[async_trait]
pub trait Resolver: Send + Sync {
    /// The addresses of `name`, best first. The name is lower-case ASCII with no final dot.
    async fn lookup(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

/// A fixed table, which never asks the network.
#[async_trait]
impl Resolver for HashMap<String, IpAddr> {
    async fn lookup(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        Ok(self.get(name).copied().into_iter().collect())
    }
}

/// A caching DNS client that consults the hosts file first. It reads its configuration at the first lookup.
#[derive(Debug)]
pub struct DnsResolver {
    server: Option<SocketAddr>,
    client: OnceCell<TokioResolver>,
}

impl DnsResolver {
    /// Asks the servers that the system is configured with.
    pub fn system() -> Self {
        Self {
            server: None,
            client: OnceCell::new(),
        }
    }

    /// Asks only `server`.
    pub fn with_server(server: SocketAddr) -> Self {
        Self {
            server: Some(server),
            client: OnceCell::new(),
        }
    }
}

#[async_trait]
impl Resolver for DnsResolver {
    async fn lookup(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let server = self.server;
        let configure = || async move {
            let client = tokio::task::spawn_blocking(move || client(server)).await?;
            client.map_err(|error| {
                io::Error::other(format!("cannot read the DNS configuration: {error}"))
            })
        };
        match self
            .client
            .get_or_try_init(configure)
            .await?
            .lookup_ip(name)
            .await
        {
            Ok(answer) => Ok(answer.iter().collect()),
            Err(error) if error.is_no_records_found() => Ok(Vec::new()),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

fn client(server: Option<SocketAddr>) -> Result<TokioResolver, NetError> {
    let mut builder = match server {
        None => TokioResolver::builder_tokio()?,
        Some(server) => {
            let mut config = NameServerConfig::udp_and_tcp(server.ip());
            config
                .connections
                .iter_mut()
                .for_each(|connection| connection.port = server.port());
            TokioResolver::builder_with_config(
                ResolverConfig::from_name_servers(vec![config]),
                Default::default(),
            )
        }
    };
    // Many machines have an IPv6 address and no route, so IPv4 goes first.
    builder.options_mut().ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
    builder.build()
}
