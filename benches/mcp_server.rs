//! `read_file` over MCP on stdio, beside the reference filesystem server. One client drives both in turn.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use agent_core::Toolbox;
use agent_jail::fs::Jail;
use agent_tools::files::FileTools;
use agent_tools::mcp_server::Server;
use benches::{SCALES, Target, peak_memory_of, report, side_by_side};
use serde_json::{Value, json};

const REFERENCE: &str = "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js";
const SERVE: &str = "--serve";
const USUAL_LINES: usize = 80;
const FILES: usize = 100;
/// Enough for Node to compile its hot code.
const WARM_UP: usize = 2_000;
const ROUNDS: usize = 31;

fn main() {
    if std::env::args().any(|argument| argument == SERVE) {
        return serve();
    }
    let prefix = std::env::var_os("AGENT_TEST_NPM").expect(
        "set AGENT_TEST_NPM to an npm prefix that has @modelcontextprotocol/server-filesystem",
    );
    for scale in SCALES {
        compare(&Path::new(&prefix).join(REFERENCE), USUAL_LINES * scale);
    }
}

/// As `tool_call --mcp` does.
fn serve() {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .without_time()
        .init();
    let files = FileTools::new(Jail::open(".").unwrap());
    let toolbox = Toolbox::new().with_tools(files.all()).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let server = Server::new("bench", "0");
    runtime.block_on(server.serve_stdio(toolbox)).unwrap();
}

fn compare(reference: &Path, lines: usize) {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().canonicalize().unwrap();
    let line = |n| format!("    let tide_{n:04} = height(\"Brest\", now + {n:04});\n");
    let text: String = (0..lines).map(line).collect();
    let paths: Vec<_> = (0..FILES).map(|n| root.join(format!("{n}.rs"))).collect();
    for path in &paths {
        std::fs::write(path, &text).unwrap();
    }

    let this = std::env::current_exe().unwrap();
    let mut ours = Client::start(Command::new(this).arg(SERVE).current_dir(&root));
    let mut theirs = Client::start(Command::new("node").arg(reference).arg(&root));
    let last_line = line(lines - 1);
    for client in [&mut ours, &mut theirs] {
        for _ in 0..WARM_UP / FILES {
            client.read_all(&paths);
        }
        client.check_replies(&last_line);
    }
    let (our_time, their_time) =
        side_by_side(ROUNDS, || ours.read_all(&paths), || theirs.read_all(&paths));
    ours.check_replies(&last_line);
    theirs.check_replies(&last_line);

    let size = format!("{} kB", text.len().div_ceil(1_000));
    let per_call = [our_time, their_time].map(|time| time / FILES as u32);
    report(
        "`read_file` over MCP, time against the reference server",
        &size,
        our_time.div_duration_f64(their_time),
        "×",
        Target::AtMost(0.5),
        &format!("{:.0?} against {:.0?}", per_call[0], per_call[1]),
    );
    let our_memory = ours.stop() as f64 / 1e6;
    let their_memory = theirs.stop() as f64 / 1e6;
    report(
        "The MCP server, peak memory against the reference server",
        &size,
        our_memory / their_memory,
        "×",
        Target::AtMost(0.25),
        &format!("{our_memory:.1} MB against {their_memory:.1} MB"),
    );
}

struct Client {
    server: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    last_id: u64,
    /// Parsed only after the clock has stopped, as the reference server sends each text twice. Each round
    /// reuses the buffer, or the client's page faults would be timed too.
    replies: Vec<u8>,
}

impl Client {
    fn start(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = piped
            .stderr(Stdio::null())
            .spawn()
            .expect("start the server");
        let mut client = Self {
            input: server.stdin.take().unwrap(),
            output: BufReader::with_capacity(64 << 10, server.stdout.take().unwrap()),
            server,
            last_id: 0,
            replies: Vec::new(),
        };
        let info = json!({"name": "bench", "version": "0"});
        let greeting =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
        client.request("initialize", greeting);
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, message: Value) {
        self.input
            .write_all(format!("{message}\n").as_bytes())
            .unwrap();
    }

    fn request(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.send(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.output.read_until(b'\n', &mut self.replies).unwrap();
    }

    fn read_all(&mut self, paths: &[PathBuf]) {
        self.replies.clear();
        for path in paths {
            let call = json!({"name": "read_file", "arguments": {"path": path}});
            self.request("tools/call", call);
        }
    }

    fn check_replies(&self, last_line: &str) {
        let replies = str::from_utf8(&self.replies).unwrap();
        assert_eq!(replies.lines().count(), FILES);
        for reply in replies.lines() {
            let reply: Value = serde_json::from_str(reply).unwrap();
            let text = reply["result"]["content"][0]["text"].as_str();
            assert!(
                text.is_some_and(|text| text.contains(last_line.trim())),
                "{reply}"
            );
        }
    }

    /// Returns the server's peak memory.
    fn stop(mut self) -> u64 {
        let peak = peak_memory_of(self.server.id());
        drop(self.input);
        self.server.wait().unwrap();
        peak
    }
}
