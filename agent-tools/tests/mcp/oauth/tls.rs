//! OAuth as a hosted server has it: under a host name, over TLS.

use std::sync::LazyLock;

use agent_tools::mcp::McpServer;
use serde_json::{Value, json};
use test_support::{Authority, Server, ServerBuilder};

use super::issuer::Issuer;
use super::resource::Resource;
use super::{Client, World};
use crate::{PATIENCE, assert_says};

pub const HOST: &str = "allowed.test";
pub static ROOT: LazyLock<Authority> = LazyLock::new(Authority::generate);

fn certified(authority: &Authority, name: &str) -> ServerBuilder {
    Server::builder().tls(authority, &[name])
}

fn by_name(text: impl ToString) -> String {
    text.to_string().replace("127.0.0.1", HOST)
}

fn rename(metadata: &mut Value) {
    *metadata = by_name(&metadata).parse().unwrap();
}

fn hosted() -> World {
    let issuer = Issuer::on(certified(&ROOT, HOST));
    let resource = Resource::on(certified(&ROOT, HOST), &issuer);
    rename(&mut issuer.state().metadata);
    rename(&mut resource.state().metadata);
    resource.state().metadata_url = by_name(resource.server.url("/metadata"));
    World::of(issuer, resource)
}

async fn connect(world: &World) -> Result<Client, String> {
    let builder = McpServer::http("mock", by_name(world.resource.url()))
        .root_certificate(ROOT.pem())
        .oauth(world.oauth())
        .startup_timeout(PATIENCE);
    Client::connect(builder).await
}

#[tokio::test]
async fn a_person_signs_in_and_the_token_is_refreshed_and_widened() {
    let world = hosted();
    let client = connect(&world).await.unwrap();
    world.expire_access_tokens();
    client.works().await;
    assert_eq!(client.call(json!({"needs": "write"})).await.text(), "done");
    connect(&world).await.unwrap().works().await;

    assert_eq!(
        world.issuer.grants(),
        ["authorization_code", "refresh_token", "authorization_code"]
    );
}

#[tokio::test]
async fn a_token_endpoint_with_a_bad_certificate_is_sent_nothing() {
    let unknown_root = certified(&Authority::generate(), HOST);
    let wrong_name = certified(&ROOT, "other.test");
    for impostor in [unknown_root.queue([]), wrong_name.queue([])] {
        let world = hosted();
        let endpoint = impostor.url_as(HOST, "/token");
        world.issuer.state().metadata["token_endpoint"] = json!(endpoint);

        let failure = connect(&world).await.err().unwrap();
        assert_says(&failure, &[&endpoint, "certificate"]);
        assert_eq!(impostor.request_count(), 0);
    }
}
