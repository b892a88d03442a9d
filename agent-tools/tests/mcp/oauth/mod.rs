//! OAuth, against loopback servers.

mod guards;
mod issuer;
mod renewal;
mod resource;
mod sign_in;
mod storage;
mod tls;

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use agent_core::message::{ToolCall, ToolResult};
use agent_core::text::Secret;
use agent_core::{Toolbox, async_trait};
use agent_jail::net::{NetGuard, NetPolicy};
use agent_tools::mcp::oauth::{Browser, OAuth, SignIn, TokenStore};
use agent_tools::mcp::{Http, McpServer, McpServerBuilder};
use serde_json::{Value, json};
use tokio::sync::RwLock;

use crate::PATIENCE;
use issuer::Issuer;
use resource::Resource;

/// Nothing ever connects to it.
pub const REDIRECT_URI: &str = "http://127.0.0.1:8976/callback";
/// The policy admits only 127.0.0.1.
const FORBIDDEN: [u8; 4] = [127, 0, 0, 2];

/// Opens a page that approves at once, and gives the URL to which it redirects.
pub async fn approve(page: &str) -> io::Result<String> {
    let is_local = [
        "http://127.0.0.1:",
        "http://localhost:",
        "https://allowed.test:",
    ]
    .iter()
    .any(|start| page.starts_with(start));
    assert!(is_local, "the browser was sent to {page}");
    let root = reqwest::Certificate::from_pem(tls::ROOT.pem().as_bytes()).unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .resolve(tls::HOST, ([127, 0, 0, 1], 0).into())
        .tls_certs_only([root])
        .redirect(reqwest::redirect::Policy::none());
    let response = client.build().unwrap().get(page).send().await;
    let response = response.map_err(io::Error::other)?;
    Ok(response.headers()["location"].to_str().unwrap().into())
}

type Tamper = Box<dyn Fn(String) -> io::Result<String> + Send>;

#[derive(Clone, Default)]
struct Person {
    asked: Arc<Mutex<Vec<SignIn>>>,
    /// They do nothing while a test holds this for writing.
    away: Arc<RwLock<()>>,
    tamper: Arc<Mutex<Option<Tamper>>>,
}

impl Person {
    /// The scopes of each sign-in so far.
    fn sign_ins(&self) -> Vec<String> {
        let asked = self.asked.lock().unwrap();
        asked.iter().map(|page| page.scopes.join(" ")).collect()
    }

    fn comes_back_with(&self, tamper: impl Fn(String) -> io::Result<String> + Send + 'static) {
        *self.tamper.lock().unwrap() = Some(Box::new(tamper));
    }
}

#[async_trait]
impl Browser for Person {
    async fn sign_in(&self, request: SignIn) -> io::Result<String> {
        self.asked.lock().unwrap().push(request.clone());
        drop(self.away.read().await);
        let callback = approve(&request.url).await?;
        match &*self.tamper.lock().unwrap() {
            Some(tamper) => tamper(callback),
            None => Ok(callback),
        }
    }
}

/// A careless store, with one place for all servers.
#[derive(Clone, Default)]
struct Slot(Arc<Mutex<SlotState>>);

#[derive(Default)]
struct SlotState {
    record: Option<String>,
    is_full: bool,
    is_locked: bool,
    /// How many more loads and saves it answers, if it is going to hang.
    answers_left: Option<isize>,
}

impl Slot {
    fn record(&self) -> Option<String> {
        self.0.lock().unwrap().record.clone()
    }

    fn put(&self, record: Option<String>) {
        self.0.lock().unwrap().record = record;
    }

    fn hangs(&self) -> bool {
        self.0
            .lock()
            .unwrap()
            .answers_left
            .is_some_and(|left| left < 0)
    }

    async fn take_turn(&self) {
        if let Some(left) = &mut self.0.lock().unwrap().answers_left {
            *left -= 1;
        }
        if self.hangs() {
            std::future::pending().await
        }
    }
}

#[async_trait]
impl TokenStore for Slot {
    async fn load(&self, _: &str) -> io::Result<Option<Secret>> {
        self.take_turn().await;
        if self.0.lock().unwrap().is_locked {
            return Err(io::Error::other("the keychain is locked"));
        }
        Ok(self.record().map(Secret::new))
    }

    async fn save(&self, _: &str, record: Secret) -> io::Result<()> {
        self.take_turn().await;
        if self.0.lock().unwrap().is_full {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.put(Some(record.expose().into()));
        Ok(())
    }
}

struct World {
    issuer: Issuer,
    resource: Resource,
    person: Person,
    slot: Slot,
}

impl World {
    fn new() -> Self {
        let issuer = Issuer::start();
        let resource = Resource::start(&issuer);
        Self::of(issuer, resource)
    }

    fn of(issuer: Issuer, resource: Resource) -> Self {
        Self {
            resource,
            issuer,
            person: Person::default(),
            slot: Slot::default(),
        }
    }

    fn oauth(&self) -> OAuth {
        OAuth::browser(REDIRECT_URI, self.person.clone()).with_store(self.slot.clone())
    }

    fn builder(&self, oauth: OAuth) -> McpServerBuilder<Http> {
        McpServer::http("mock", self.resource.url())
            .oauth(oauth)
            .startup_timeout(PATIENCE)
    }

    async fn connect(&self) -> Client {
        self.connect_with(self.oauth()).await
    }

    async fn connect_with(&self, oauth: OAuth) -> Client {
        Client::connect(self.builder(oauth)).await.unwrap()
    }

    async fn failure(&self) -> String {
        self.failure_with(self.oauth()).await
    }

    async fn failure_with(&self, oauth: OAuth) -> String {
        Client::connect(self.builder(oauth)).await.err().unwrap()
    }

    fn expire_access_tokens(&self) {
        self.issuer.state().access_tokens.clear();
    }
}

#[derive(Clone)]
struct Client(Toolbox);

impl Client {
    async fn connect(builder: McpServerBuilder<Http>) -> Result<Self, String> {
        let policy = NetPolicy::default().exempt_range("127.0.0.1/32".parse().unwrap());
        let names = HashMap::from([
            ("allowed.test".to_owned(), IpAddr::from([127, 0, 0, 1])),
            ("forbidden.test".to_owned(), FORBIDDEN.into()),
        ]);
        let guard = NetGuard::new(policy).with_resolver(names);
        let toolbox = Toolbox::new();
        let server = builder.connect(guard, toolbox.redactor()).await;
        let server = server.map_err(|error| format!("{error} {error:?}"))?;
        Ok(Self(toolbox.with_tools(server.tools()).unwrap()))
    }

    async fn call(&self, arguments: Value) -> ToolResult {
        self.0.call(&ToolCall::new("mock__act", arguments)).await
    }

    async fn works(&self) {
        assert_eq!(self.call(json!({})).await.text(), "done");
    }

    async fn failure(&self, arguments: Value) -> String {
        let result = self.call(arguments).await;
        assert!(result.error().is_some(), "{result:?}");
        result.text().into()
    }
}
