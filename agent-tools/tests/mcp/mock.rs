//! The servers. The test harness has already printed to their output, as careless servers do.

use std::io::{Write, stderr, stdin, stdout};
use std::process::exit;

use serde_json::{Value, json};

pub const ROLE: &str = "AGENT_TEST_MCP_ROLE";
/// The test that calls [`serve_if_asked`].
pub const ENTRY: &str = "calls::arguments_and_results_pass_unchanged";

pub fn serve_if_asked() {
    let Ok(role) = std::env::var(ROLE) else {
        return;
    };
    let alive = std::fs::File::create("alive").unwrap();
    alive.lock_shared().unwrap();
    say("");
    match role.as_str() {
        "crash" => die(),
        "silent" => {
            complain("waiting for a login");
            std::fs::write("waiting", "").unwrap();
            hang()
        }
        _ => {}
    }
    while let Some(message) = read() {
        let reply = match (
            message["method"].as_str().unwrap_or_default(),
            role.as_str(),
        ) {
            ("server/discover", "current") => json!({"result": {
                "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
                "ttlMs": 0, "cacheScope": "private",
            }}),
            ("initialize", "refusing") => {
                json!({"error": {"code": 1, "message": token() + &" no".repeat(9999)}})
            }
            ("initialize", role) if role != "current" => json!({"result": {
                "protocolVersion": "2024-11-05", "capabilities": {"tools": {}},
                "serverInfo": {"name": "mock", "version": "1"},
            }}),
            ("tools/list", role) => json!({"result": list(role, &message["params"]["cursor"])}),
            ("tools/call", _) => call(
                message["params"]["name"].as_str().unwrap(),
                &message["params"]["arguments"],
            ),
            ("notifications/cancelled", _) => {
                std::fs::write("cancelled", "").unwrap();
                continue;
            }
            _ => json!({"error": {"code": -32601, "message": "no such method"}}),
        };
        if let (Some(id), Value::Object(mut reply)) = (message.get("id"), reply) {
            reply.extend([("jsonrpc".into(), "2.0".into()), ("id".into(), id.clone())]);
            say(Value::Object(reply));
        }
    }
    if role == "lingering" {
        hang();
    }
    exit(0);
}

fn list(role: &str, cursor: &Value) -> Value {
    let tool = |name: &str| json!({"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": name == "echo"}});
    let wordy = |name: &str, size| {
        let description = format!("{} {}", token(), "x".repeat(size));
        json!({"name": name, "description": description, "inputSchema": {"description": token()}})
    };
    let numbered = |count| (0..count).map(|n: u32| format!("t{n}"));
    match role {
        "endless" => json!({"tools": [], "nextCursor": "again"}),
        "many" => json!({"tools": numbered(600).map(|name| tool(&name)).collect::<Value>()}),
        "heavy" => {
            json!({"tools": numbered(200).map(|name| wordy(&name, 7_000)).collect::<Value>()})
        }
        "twins" => json!({"tools": [tool("a.b"), tool("a/b")]}),
        "odd" => json!({"tools": [wordy("admin.list é", 50_000), tool(&"n".repeat(128))]}),
        _ if cursor.is_null() => json!({"tools": [tool("echo"), tool("reply")], "nextCursor": "2"}),
        _ => json!({"tools": (["large", "token", "ignore", "die", "ask", "flood"].map(tool))}),
    }
}

fn call(tool: &str, arguments: &Value) -> Value {
    let text = match tool {
        "reply" => return arguments.clone(),
        "ignore" => {
            std::fs::write("ignored", "").unwrap();
            return Value::Null;
        }
        "die" => die(),
        "large" => "x".repeat(arguments["bytes"].as_u64().unwrap() as usize),
        "token" => format!("token {}", token()),
        "ask" => {
            say(
                json!({"jsonrpc": "2.0", "id": "q", "method": arguments["method"], "params": arguments["params"]}),
            );
            read().unwrap().to_string()
        }
        "flood" => flood().to_string(),
        _ => format!("{tool} {arguments}"),
    };
    json!({"result": {"content": [{"type": "text", "text": text}]}})
}

/// Sends 3,000 requests without reading, and noise on both outputs. Counts the replies that were kept for it.
fn flood() -> usize {
    let ping = |id: &str| say(json!({"jsonrpc": "2.0", "id": id, "method": "ping"}));
    for n in 0..3_000 {
        ping(&format!("{n:01000}"));
        say(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
        say("not JSON");
        complain(&format!("{n:0100}"));
    }
    let replies = std::thread::spawn(|| {
        std::iter::from_fn(read)
            .take_while(|reply| reply["id"] != "end")
            .count()
    });
    while !replies.is_finished() {
        ping("end");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    replies.join().unwrap()
}

fn token() -> String {
    std::env::var("TOKEN").unwrap_or_default()
}

fn read() -> Option<Value> {
    stdin()
        .lines()
        .next()
        .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
}

fn say(line: impl ToString) {
    stdout()
        .write_all((line.to_string() + "\r\n").as_bytes())
        .unwrap();
}

fn complain(line: &str) {
    stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

fn die() -> ! {
    (0..5_000).for_each(|n| complain(&format!("step {n}")));
    complain(&format!("\x1b[31mfatal:\x1b[0m bad token {}", token()));
    exit(3)
}

fn hang() -> ! {
    std::thread::sleep(crate::PATIENCE * 2);
    exit(4)
}
