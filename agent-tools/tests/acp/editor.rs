//! An editor that keeps all that it is sent.

use std::path::Path;
use std::time::Duration;

use agent_tools::acp::AcpAgent;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines, duplex};
use tokio::task::JoinHandle;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Editor {
    pub session: Value,
    pub seen: Vec<Value>,
    to_agent: DuplexStream,
    from_agent: Lines<BufReader<DuplexStream>>,
    serving: JoinHandle<std::io::Result<()>>,
    last_id: u64,
}

impl Editor {
    pub async fn connect(agent: AcpAgent) -> Self {
        let (to_agent, input) = duplex(1 << 16);
        let (output, from_agent) = duplex(1 << 16);
        let mut editor = Self {
            session: Value::Null,
            seen: Vec::new(),
            to_agent,
            from_agent: BufReader::new(from_agent).lines(),
            serving: tokio::spawn(async move { agent.serve(input, output).await }),
            last_id: 0,
        };
        let hello = editor
            .call("initialize", json!({"protocolVersion": 1}))
            .await;
        assert_eq!(hello["result"]["protocolVersion"], 1, "{hello}");
        editor
    }

    pub async fn write(&mut self, bytes: &[u8]) {
        self.to_agent.write_all(bytes).await.unwrap();
    }

    pub async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(format!("{message}\n").as_bytes()).await;
    }

    /// Sends a request, and gives its id.
    pub async fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}))
            .await;
        self.last_id
    }

    /// Reads up to the next message that `is_wanted`.
    pub async fn next(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = tokio::time::timeout(PATIENCE, self.from_agent.next_line()).await;
            let line = line.unwrap_or_else(|_| panic!("nothing after {:#?}", self.seen));
            let message: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
            self.seen.push(message.clone());
            if is_wanted(&message) {
                return message;
            }
        }
    }

    /// The response to `id`. The agent must ask nothing meanwhile.
    pub async fn response(&mut self, id: u64) -> Value {
        let is_it = |message: &Value| message["id"] == id && message["method"].is_null();
        if let Some(response) = self.seen.iter().find(|message| is_it(message)) {
            return response.clone();
        }
        let message = self
            .next(|message| is_it(message) || is_question(message))
            .await;
        assert!(is_it(&message), "{message:#}");
        message
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params).await;
        self.response(id).await
    }

    pub async fn new_session(&mut self, cwd: &Path) -> Value {
        let response = self
            .call("session/new", json!({"cwd": cwd, "mcpServers": []}))
            .await;
        self.session = response["result"]["sessionId"].clone();
        assert!(self.session.is_string(), "{response}");
        self.session.clone()
    }

    pub async fn load(&mut self, session: &Value, cwd: &Path) -> Value {
        self.session = session.clone();
        self.call(
            "session/load",
            json!({"sessionId": session, "cwd": cwd, "mcpServers": []}),
        )
        .await
    }

    pub async fn begin_blocks(&mut self, blocks: Value) -> u64 {
        self.request(
            "session/prompt",
            json!({"sessionId": self.session, "prompt": blocks}),
        )
        .await
    }

    pub async fn begin(&mut self, text: &str) -> u64 {
        self.begin_blocks(json!([{"type": "text", "text": text}]))
            .await
    }

    pub async fn stop_reason(&mut self, id: u64) -> String {
        let response = self.response(id).await;
        let reason = response["result"]["stopReason"].as_str();
        reason.unwrap_or_else(|| panic!("{response}")).into()
    }

    /// Runs a prompt that needs no approval, to a good end.
    pub async fn prompt(&mut self, text: &str) {
        let id = self.begin(text).await;
        assert_eq!(self.stop_reason(id).await, "end_turn");
    }

    pub async fn cancel(&mut self) {
        self.send(json!({"method": "session/cancel", "params": {"sessionId": self.session}}))
            .await;
    }

    pub async fn set_mode(&mut self, mode: &str) -> Value {
        self.call(
            "session/set_mode",
            json!({"sessionId": self.session, "modeId": mode}),
        )
        .await
    }

    pub async fn question(&mut self) -> Value {
        let is_last =
            |it: &Value| it["result"]["stopReason"].is_string() || it["error"].is_object();
        let message = self.next(|it| is_question(it) || is_last(it)).await;
        assert!(is_question(&message), "{:#?}", self.seen);
        message
    }

    pub async fn choose(&mut self, question: &Value, option: &str) {
        let outcome = json!({"outcome": "selected", "optionId": option});
        self.send(json!({"id": question["id"], "result": {"outcome": outcome}}))
            .await;
    }

    pub fn updates(&self, kind: &str) -> Vec<Value> {
        let updates = self.seen.iter().map(|message| &message["params"]["update"]);
        updates
            .filter(|update| update["sessionUpdate"] == kind)
            .cloned()
            .collect()
    }

    pub fn text(&self, kind: &str) -> String {
        let chunks = self.updates(kind);
        chunks
            .iter()
            .filter_map(|chunk| chunk["content"]["text"].as_str())
            .collect()
    }

    /// Each call, with its updates applied.
    pub fn calls(&self) -> Vec<Value> {
        let mut calls = self.updates("tool_call");
        for update in self.updates("tool_call_update") {
            let call = calls
                .iter_mut()
                .find(|call| call["toolCallId"] == update["toolCallId"]);
            let call = call.unwrap().as_object_mut().unwrap();
            call.extend(update.as_object().unwrap().clone());
        }
        calls
    }

    /// Ends the input, and gives all that was ever sent.
    pub async fn leave(mut self) -> Vec<Value> {
        drop(self.to_agent);
        let rest = async {
            while let Some(line) = self.from_agent.next_line().await.unwrap() {
                self.seen.push(serde_json::from_str(&line).unwrap());
            }
            self.serving.await.unwrap().unwrap();
        };
        tokio::time::timeout(PATIENCE, rest).await.unwrap();
        self.seen
    }

    /// Sends `line` up to `times` times and reads nothing. Gives how the agent ended.
    pub async fn flood(mut self, line: &str, times: usize) -> std::io::Result<()> {
        for _ in 0..times {
            if self.to_agent.write_all(line.as_bytes()).await.is_err() {
                let served = tokio::time::timeout(PATIENCE, self.serving).await;
                return served.unwrap().unwrap();
            }
        }
        panic!("the agent read all {times} lines");
    }

    /// Stops reading, and leaves the input open.
    pub async fn stop_reading(self) {
        let Self {
            mut to_agent,
            from_agent,
            serving,
            ..
        } = self;
        drop(from_agent);
        to_agent.write_all(b"this gets a reply\n").await.unwrap();
        let served = tokio::time::timeout(PATIENCE, serving).await;
        served.unwrap().unwrap().unwrap();
    }
}

fn is_question(message: &Value) -> bool {
    message["method"] == "session/request_permission"
}
