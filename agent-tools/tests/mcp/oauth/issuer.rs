//! An authorization server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use test_support::{Request, Response, Server, ServerBuilder};

pub type Form = HashMap<String, String>;

pub fn form(encoded: &[u8]) -> Form {
    url::form_urlencoded::parse(encoded).into_owned().collect()
}

pub struct Issuer {
    pub server: Server,
    pub state: Arc<Mutex<IssuerState>>,
}

/// Every secret that it makes up has `made-up` in it.
#[derive(Default)]
pub struct IssuerState {
    pub metadata: Value,
    /// Answers that take the place of the usual one at a path.
    pub answers: HashMap<&'static str, Response>,
    /// Each with its secret.
    pub clients: HashMap<String, String>,
    /// Each token with its scopes.
    pub access_tokens: HashMap<String, String>,
    pub refresh_tokens: HashMap<String, String>,
    pub expires_in: Option<u64>,
    pub keeps_refresh_tokens: bool,
    /// Changes each answer that has tokens.
    pub quirk: Option<fn(&mut Value)>,
    /// A scope that it never grants.
    pub withheld: &'static str,
    /// Each with the request that it answered.
    codes: HashMap<String, Form>,
    issued: usize,
}

impl Issuer {
    pub fn start() -> Self {
        Self::on(Server::builder())
    }

    pub fn on(server: ServerBuilder) -> Self {
        let state = Arc::<Mutex<IssuerState>>::default();
        let shared = state.clone();
        let server = server.start(move |request| shared.lock().unwrap().answer(request));
        state.lock().unwrap().metadata = json!({
            "issuer": server.url(""),
            "authorization_endpoint": server.url("/authorize"),
            "token_endpoint": server.url("/token"),
            "registration_endpoint": server.url("/register"),
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
        });
        Self { server, state }
    }

    pub fn state(&self) -> MutexGuard<'_, IssuerState> {
        self.state.lock().unwrap()
    }

    pub fn requests_to(&self, path: &str) -> Vec<Request> {
        let mut requests = self.server.requests();
        requests.retain(|request| request.path.starts_with(path));
        requests
    }

    /// The `grant_type` of each request for a token.
    pub fn grants(&self) -> Vec<String> {
        let kind = |request: &Request| form(&request.body)["grant_type"].clone();
        self.requests_to("/token").iter().map(kind).collect()
    }
}

impl IssuerState {
    fn answer(&mut self, request: &Request) -> Response {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        if let Some(answer) = self.answers.get(path) {
            return answer.clone();
        }
        match path {
            "/.well-known/oauth-authorization-server" => Response::json(&self.metadata),
            "/register" | "/register/" => self.register(request.json()),
            "/authorize" => self.authorize(form(query.as_bytes())),
            "/token" => self.token(request).unwrap_or_else(|error| {
                // As a careless server does, it repeats all that it was sent.
                let said = format!(
                    "{:?} {:?} {} {:?}",
                    form(&request.body),
                    client_of(request),
                    String::from_utf8_lossy(&request.body),
                    request.header("authorization"),
                );
                Response::json(&json!({"error": error, "error_description": said})).status(400)
            }),
            _ => Response::new(404),
        }
    }

    /// Each starts with the port, so that no two issuers make the same, and has a slash, which a form must encode.
    fn make_up(&mut self, kind: &str) -> String {
        self.issued += 1;
        let endpoint = self.metadata["issuer"].as_str().unwrap();
        let port = endpoint.rsplit(':').next().unwrap();
        format!("{port}/{}-made-up-{kind}", self.issued)
    }

    fn register(&mut self, mut client: Value) -> Response {
        let id = format!("client-{}", self.clients.len());
        let secret = self.make_up("secret");
        client["client_id"] = json!(id);
        client["client_secret"] = json!(secret);
        self.clients.insert(id, secret);
        Response::json(&client).status(201)
    }

    fn authorize(&mut self, asked: Form) -> Response {
        let code = self.make_up("code");
        let mut back = url::Url::parse(&asked["redirect_uri"]).unwrap();
        back.query_pairs_mut()
            .append_pair("code", &code)
            .append_pair("state", &asked["state"])
            .append_pair("iss", self.metadata["issuer"].as_str().unwrap());
        self.codes.insert(code, asked);
        Response::redirect(302, back.as_str())
    }

    fn token(&mut self, request: &Request) -> Result<Response, &'static str> {
        let (id, secret) = client_of(request);
        if self.clients.get(&id) != Some(&secret) {
            return Err("invalid_client");
        }
        let sent = form(&request.body);
        let scope = match sent["grant_type"].as_str() {
            "authorization_code" => self.redeem(&sent),
            "refresh_token" if self.keeps_refresh_tokens => {
                self.refresh_tokens.get(&sent["refresh_token"]).cloned()
            }
            "refresh_token" => self.refresh_tokens.remove(&sent["refresh_token"]),
            _ => Some(sent.get("scope").cloned().unwrap_or_default()),
        };
        let scope = scope.ok_or("invalid_grant")?.replace(self.withheld, "");
        let access_token = self.make_up("access");
        self.access_tokens
            .insert(access_token.clone(), scope.clone());
        let mut tokens = json!({"access_token": access_token, "token_type": "Bearer", "expires_in": self.expires_in});
        if !self.keeps_refresh_tokens && sent["grant_type"] != "client_credentials" {
            let refresh_token = self.make_up("refresh");
            tokens["refresh_token"] = json!(refresh_token);
            self.refresh_tokens.insert(refresh_token, scope);
        }
        if let Some(quirk) = self.quirk {
            quirk(&mut tokens);
        }
        Ok(Response::json(&tokens))
    }

    pub fn secrets(&self) -> String {
        let tokens = self.access_tokens.keys().chain(self.refresh_tokens.keys());
        let secrets: Vec<_> = tokens.chain(self.clients.values()).cloned().collect();
        secrets.join(" ")
    }

    fn redeem(&mut self, sent: &Form) -> Option<String> {
        let asked = self.codes.remove(&sent["code"])?;
        let proof = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&sent["code_verifier"]));
        let matches = proof == asked["code_challenge"]
            && sent["redirect_uri"] == asked["redirect_uri"]
            && sent["resource"] == asked["resource"];
        matches.then(|| asked.get("scope").cloned().unwrap_or_default())
    }
}

/// The id and the secret, which is empty for a public client.
fn client_of(request: &Request) -> (String, String) {
    let Some(basic) = request.header("authorization") else {
        let mut sent = form(&request.body);
        let secret = sent.remove("client_secret").unwrap_or_default();
        return (sent["client_id"].clone(), secret);
    };
    let pair = String::from_utf8(BASE64_STANDARD.decode(&basic[6..]).unwrap()).unwrap();
    let (id, secret) = pair.split_once(':').unwrap();
    (id.into(), secret.replace("%2F", "/"))
}
