//! Real clients in a sandbox with an allowlist: 127.0.0.2 plays the public internet, 127.0.0.1 the private network.

use std::collections::HashMap;
use std::fs;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_jail::fs::Jail;
use agent_jail::net::{NetGuard, NetPolicy};
use agent_jail::process::{
    Command, Network, Sandbox, SandboxBuilder, SandboxError, SandboxSpec, Trust,
};
use tempfile::TempDir;
use test_support::{Authority, Response, Server, ServerBuilder};

const PUBLIC: [u8; 4] = [127, 0, 0, 2];
const PRIVATE: [u8; 4] = [127, 0, 0, 1];
const WITHOUT_PROXY: &str = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY;";

fn public() -> ServerBuilder {
    Server::builder().ip(PUBLIC)
}

fn builder(dir: &TempDir, listed: &[&str]) -> SandboxBuilder {
    let names = [
        ("listed.test", PUBLIC),
        ("unlisted.test", PUBLIC),
        ("denied.test", PUBLIC),
        ("private.test", PRIVATE),
    ];
    let policy = NetPolicy::default()
        .exempt_range(IpAddr::from(PUBLIC).into())
        .deny_host("denied.test".parse().unwrap());
    let resolver = HashMap::from(names.map(|(name, ip)| (name.to_owned(), IpAddr::from(ip))));
    let hosts = listed.iter().map(|host| host.parse().unwrap()).collect();
    Sandbox::builder(&Jail::open(dir.path()).unwrap())
        .spec(SandboxSpec::new().with_network(Network::Allowlist(hosts)))
        .net_guard(NetGuard::new(policy).with_resolver(resolver))
}

struct Client {
    dir: TempDir,
    sandbox: Sandbox,
    /// What the host was told, as `host code`.
    refusals: Arc<Mutex<Vec<String>>>,
}

impl Client {
    fn new(listed: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let refusals = Arc::<Mutex<Vec<String>>>::default();
        let log = refusals.clone();
        let builder = builder(&dir, listed).on_refusal(move |refusal| {
            log.lock()
                .unwrap()
                .push(format!("{} {}", refusal.host, refusal.reason.code()));
        });
        Self {
            dir,
            sandbox: builder.build().unwrap(),
            refusals,
        }
    }

    /// The output, as an error if the script failed.
    async fn run(&self, script: &str) -> Result<String, String> {
        let sh = self.sandbox.program("sh", Trust::System).unwrap();
        let mut child = self
            .sandbox
            .spawn(Command::new(&sh).args(["-c", script]))
            .await
            .unwrap();
        let patience = tokio::time::sleep(Duration::from_secs(120));
        let mut output = Vec::new();
        let exit = child
            .communicate(patience, |_, bytes| output.extend(bytes))
            .await
            .unwrap();
        let output = String::from_utf8(output).unwrap();
        assert!(!exit.stopped, "{output}");
        if exit.success() {
            Ok(output)
        } else {
            Err(output)
        }
    }

    async fn assert_fails(&self, script: &str, saying: &str, refusals: &[&str]) {
        let output = self.run(script).await.unwrap_err();
        assert!(output.contains(saying), "{script}: {output}");
        assert_eq!(
            std::mem::take(&mut *self.refusals.lock().unwrap()),
            refusals,
            "{script}"
        );
    }
}

#[tokio::test]
#[ignore = "needs the sandbox with namespaces, and curl"]
async fn curl_reaches_a_listed_host_over_http_and_https() {
    let client = Client::new(&["listed.test"]);
    let authority = Authority::generate();
    fs::write(client.dir.path().join("roots"), authority.pem()).unwrap();
    for builder in [public(), public().tls(&authority, &["listed.test"])] {
        let server = builder.queue([Response::text("hello")]);
        let script = format!(
            "curl -fsS --cacert roots -d sent {}",
            server.url_as("listed.test", "/a")
        );
        assert_eq!(client.run(&script).await, Ok("hello".into()));
        assert_eq!(server.requests()[0].body, b"sent");
    }
    assert!(client.refusals.lock().unwrap().is_empty());
}

#[tokio::test]
#[ignore = "needs the sandbox with namespaces, and curl"]
async fn curl_reaches_no_other_host_or_port_and_no_private_address() {
    let other = public().queue([]);
    let private = Server::queue([]);
    let listed = public().queue([Response::redirect(
        302,
        &private.url_as("private.test", "/"),
    )]);
    let port = format!("listed.test:{}", listed.addr().port());
    let client = Client::new(&[&port, "denied.test", "private.test", "127.0.0.1"]);
    for (options, url, refusal) in [
        (
            "",
            other.url_as("unlisted.test", "/"),
            "unlisted.test host_not_allowed",
        ),
        (
            "--proxytunnel",
            other.url_as("unlisted.test", "/"),
            "unlisted.test host_not_allowed",
        ),
        (
            "",
            other.url_as("listed.test", "/"),
            "listed.test host_not_allowed",
        ),
        ("", listed.url("/"), "127.0.0.2 host_not_allowed"),
        (
            "",
            other.url_as("denied.test", "/"),
            "denied.test host_denied",
        ),
        (
            "",
            private.url_as("private.test", "/"),
            "private.test blocked_loopback",
        ),
        (
            "--noproxy ''",
            private.url("/"),
            "127.0.0.1 blocked_loopback",
        ),
        (
            "--location",
            listed.url_as("listed.test", "/"),
            "private.test blocked_loopback",
        ),
    ] {
        client
            .assert_fails(&format!("curl -fsS {options} {url}"), "403", &[refusal])
            .await;
    }
    assert_eq!(
        (
            listed.connections(),
            other.connections(),
            private.connections()
        ),
        (1, 0, 0)
    );
}

#[tokio::test]
#[ignore = "needs the sandbox with namespaces, curl and git"]
async fn a_client_that_ignores_the_proxy_reaches_nothing() {
    let client = Client::new(&["127.0.0.2"]);
    let listed = public().queue([Response::text("hello")]);
    let private = Server::queue([]);
    for server in [&listed, &private] {
        for program in ["curl -fsS", "git clone"] {
            client
                .assert_fails(
                    &format!("{WITHOUT_PROXY} {program} {}", server.url("/r")),
                    "connect",
                    &[],
                )
                .await;
        }
        // Git's own protocol knows of no proxy variable.
        client
            .assert_fails(
                &format!("git clone git://{}/r", server.addr()),
                "connect",
                &[],
            )
            .await;
        assert_eq!(server.connections(), 0);
    }
    assert_eq!(
        client.run(&format!("curl -fsS {}", listed.url("/r"))).await,
        Ok("hello".into())
    );
}

#[tokio::test]
#[ignore = "needs the sandbox with namespaces, and git"]
async fn git_clones_from_a_listed_host_and_from_no_other() {
    let origin = Client::new(&[]);
    let commit =
        "git init -q made && cd made && echo hello >a && git add a && git commit -qm first";
    origin
        .run(&format!(
            "({commit}) && git clone -q --bare made r && git -C r update-server-info"
        ))
        .await
        .unwrap();
    let serve = |builder: ServerBuilder| {
        let root = origin.dir.path().to_owned();
        builder.start(move |request| {
            match fs::read(root.join(request.path[1..].split('?').next().unwrap())) {
                Ok(content) => Response::ok("application/octet-stream", content),
                Err(_) => Response::new(404),
            }
        })
    };

    let client = Client::new(&["listed.test", "private.test"]);
    let authority = Authority::generate();
    fs::write(client.dir.path().join("roots"), authority.pem()).unwrap();
    let clone = |url: String| {
        format!(
            "export GIT_SSL_CAINFO=$PWD/roots; cd $(mktemp -dp .) && git clone -q {url} . && cat a"
        )
    };
    for builder in [
        public(),
        public().tls(&authority, &["listed.test", "unlisted.test"]),
    ] {
        let server = serve(builder);
        let unlisted = clone(server.url_as("unlisted.test", "/r"));
        client
            .assert_fails(&unlisted, "403", &["unlisted.test host_not_allowed"])
            .await;
        assert_eq!(server.connections(), 0);
        assert_eq!(
            client.run(&clone(server.url_as("listed.test", "/r"))).await,
            Ok("hello\n".into())
        );
    }
    let private = serve(Server::builder());
    client
        .assert_fails(
            &clone(private.url_as("private.test", "/r")),
            "403",
            &["private.test blocked_loopback"],
        )
        .await;
    assert_eq!(private.connections(), 0);
}

#[test]
fn an_allowlist_that_cannot_be_enforced_fails_construction() {
    let dir = TempDir::new().unwrap();
    let builder = builder(&dir, &["listed.test"])
        .without_namespaces()
        .accept_baseline();
    for built in [
        builder.clone().build(),
        builder.dangerously_build_unconfined(),
    ] {
        assert!(
            matches!(built, Err(SandboxError::AllowlistUnenforceable(_))),
            "{built:?}"
        );
    }
}
