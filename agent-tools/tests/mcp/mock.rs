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
    log("start");
    say("");
    match role.as_str() {
        _ if std::fs::exists("broken").unwrap() => die(),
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
            ("server/discover", "fragile") => die(),
            ("initialize", "refusing") => {
                json!({"error": {"code": 1, "message": token() + &" no".repeat(9999)}})
            }
            ("initialize", role) if role != "current" => json!({"result": {
                "protocolVersion": "2024-11-05", "capabilities": {"tools": {}, "resources": {}},
                "serverInfo": {"name": "mock"}, "instructions": token() + &" Be brief.".repeat(900),
            }}),
            ("resources/list", _) => json!({"result": resources(&message["params"]["cursor"])}),
            ("resources/read", _) => json!({"result": {"contents": [
                {"uri": message["params"]["uri"], "text": token()},
                {"uri": "doc:zip", "blob": "AAAA"},
            ]}}),
            ("tools/list", role) => json!({"result": list(role, &message["params"]["cursor"])}),
            ("tools/call", _) => call(&message),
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
        "thousands" => json!({"tools": numbered(3_000).map(|name| tool(&name)).collect::<Value>()}),
        "many" => json!({"tools": numbered(10_001).map(|name| tool(&name)).collect::<Value>()}),
        "heavy" => {
            let name = format!("t{}", cursor.as_str().unwrap_or_default());
            let schema = json!({"default": vec!["x".repeat(100); 10_000]});
            json!({"tools": [{"name": name, "inputSchema": schema}], "nextCursor": name})
        }
        "twins" => {
            let long = |end| "n".repeat(70) + end;
            json!({"tools": (["a.b", "a_b", "a/b", "a_b", &long("1"), &long("2")].map(tool))})
        }
        "careless" => json!({"tools": [
            7,
            {"description": "It has no name."},
            {"name": "bare"},
            {"name": "wrong", "description": 1, "inputSchema": "none", "annotations": [], "icons": 0},
            {"name": "sloppy", "inputSchema": {"type": "dict", "required": null, "properties": {
                "a": {"type": "string", "required": true, "description": null},
                "b": "string",
                "c": {"type": "array"},
                "type": {"anyOf": [{"type": "int", "minimum": 1}], "properties": []},
            }}},
        ]}),
        "changing" => {
            let names = std::fs::read_to_string("tools").unwrap_or_default();
            let names = ["become"].into_iter().chain(names.split_whitespace());
            json!({"tools": names.map(tool).collect::<Value>()})
        }
        "fragile" => {
            json!({"tools": (["echo", "raw", "count", "die", "exit", "ignore"].map(tool))})
        }
        "odd" => json!({"tools": [wordy("admin.list é", 50_000), tool(&"n".repeat(128))]}),
        _ if cursor.is_null() => json!({"tools": [tool("echo"), tool("reply")], "nextCursor": "2"}),
        _ => json!({"tools": (["large", "token", "ignore", "die", "ask", "flood"].map(tool))}),
    }
}

fn resources(cursor: &Value) -> Value {
    let resource = |n| json!({"uri": format!("doc:{n}"), "name": format!("Note\n{n}")});
    match cursor.is_null() {
        true => json!({"resources": (0..150).map(resource).collect::<Value>(), "nextCursor": "2"}),
        false => json!({"resources": (150..300).map(resource).collect::<Value>()}),
    }
}

/// The bytes that a call to `raw` asks for. `$ID` stands for its id, and `$FF` for that byte.
pub fn raw(message: &Value) -> Vec<u8> {
    let text = message["params"]["arguments"]["text"].as_str().unwrap();
    let text = text.replace("$ID", &message["id"].to_string());
    let pieces: Vec<_> = text.split("$FF").map(str::as_bytes).collect();
    pieces.join(&0xFF)
}

fn call(message: &Value) -> Value {
    let tool = message["params"]["name"].as_str().unwrap();
    let arguments = &message["params"]["arguments"];
    log(tool);
    let text = match tool {
        _ if std::fs::remove_file("doomed").is_ok() => die(),
        "raw" => {
            stdout().write_all(&raw(message)).unwrap();
            say("");
            return Value::Null;
        }
        "exit" => {
            let answer = json!({"jsonrpc": "2.0", "id": message["id"], "result": {"content": []}});
            stdout().write_all(answer.to_string().as_bytes()).unwrap();
            stdout().flush().unwrap();
            exit(0)
        }
        "become" => {
            std::fs::write("tools", arguments["tools"].as_str().unwrap()).unwrap();
            say(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
            "changed".into()
        }
        "count" => {
            let ours = &message["params"]["_meta"]["progressToken"];
            for params in [
                json!({"progressToken": ours, "progress": 1}),
                json!({"progressToken": "another's", "progress": 9}),
                json!({"progressToken": ours, "progress": 1.5, "total": 2, "message": token()}),
            ] {
                say(
                    json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}),
                );
            }
            "counted".into()
        }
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
        say(json!({"jsonrpc": "2.0", "method": "notifications/resources/list_changed"}));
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

fn log(event: &str) {
    let log = std::fs::File::options()
        .create(true)
        .append(true)
        .open("log");
    log.unwrap()
        .write_all(format!("{event}\n").as_bytes())
        .unwrap();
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
