//! The tools as a JSON protocol or an MCP server on standard input and output, jailed to the working directory.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use agent_tools::mcp_server::Server;
use agent_tools::protocol::{self, Requests};
use examples::ToolFlags;
use lexopt::prelude::*;

const USAGE: &str = r#"usage: tool_call [FLAGS]

Answers each {"tool": NAME, "args": {...}} on standard input with one line of JSON.

  --mcp             serve the tools by the Model Context Protocol instead
  --schema          print the tools in OpenAI's function-calling format, and stop"#;

fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .without_time()
        .init();
    serve().map_or_else(examples::fail, |()| ExitCode::SUCCESS)
}

fn serve() -> examples::Result<()> {
    let mut schema = false;
    let mut mcp = false;
    let mut tools = ToolFlags::default();
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("mcp") => mcp = true,
            Long("schema") => schema = true,
            Long("help") | Short('h') => {
                return Ok(writeln!(io::stdout(), "{USAGE}\n{}", ToolFlags::USAGE)?);
            }
            Long(name) => tools.parse(&String::from(name), &mut parser)?,
            _ => return Err(argument.unexpected().into()),
        }
    }

    // Reading blocks, so it stays on this thread and only the calls enter the runtime.
    let runtime = tokio::runtime::Runtime::new()?;
    let toolbox = runtime.block_on(async { tools.toolbox(Path::new(".")) })?;
    if schema {
        return Ok(writeln!(io::stdout(), "{:#}", protocol::schemas(&toolbox))?);
    }
    if mcp {
        let server = Server::new("tool_call", env!("CARGO_PKG_VERSION"));
        return Ok(runtime.block_on(server.serve_stdio(toolbox))?);
    }
    for request in Requests::new(io::stdin().lock()) {
        let reply = runtime.block_on(protocol::respond(&toolbox, request?));
        writeln!(io::stdout(), "{reply}")?;
    }
    Ok(())
}
