//! `web_fetch` on a page from a loopback server, beside the same page at a tenth of the size.

use std::net::Ipv4Addr;

use agent_core::Toolbox;
use agent_core::message::ToolCall;
use agent_jail::net::NetPolicy;
use agent_tools::fetch::{FetchSettings, web_fetch};
use benches::{Target, report, side_by_side};
use serde_json::json;
use test_support::{Response, Server};

const SMALL_BYTES: usize = 200_000;
const PROSE: &str = "<p>The tide comes in twice a day, <a href=/moon>as the moon</a> pulls at the sea, and goes \
    <em>out</em> again, which leaves the boats on the sand until the evening.</p>";

fn main() {
    let section = format!(
        "<section><h2>Tides</h2>{PROSE}{PROSE}<pre><code>let height = tide(now);</code></pre>\
         <table><tr><th>Port<th>Range<tr><td>Brest<td>7 m</table></section>"
    );
    let entry = "<div class=entry><h3><a href=/port>A port</a></h3><div>Its tides, by the hour.</div></div>";
    let shapes = [
        ("sections", &*section),
        ("paragraphs", PROSE),
        ("an index", entry),
    ];

    let policy =
        NetPolicy::default().exempt_range(std::net::IpAddr::from(Ipv4Addr::LOCALHOST).into());
    let tool = web_fetch(policy, FetchSettings::default()).unwrap();
    let toolbox = Toolbox::new().with_tool(tool).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for (shape, piece) in shapes {
        let [large, small] = [10 * SMALL_BYTES, SMALL_BYTES].map(|bytes| {
            let content = piece.repeat(bytes / piece.len());
            let html =
                format!("<title>Tides</title><nav><a href=/>Home</a></nav><main>{content}</main>");
            Server::builder().start(move |_| Response::ok("text/html", &*html))
        });
        let fetch = |server: &Server| {
            let call = ToolCall::new("web_fetch", json!({"url": server.url("/")}));
            let result = runtime.block_on(toolbox.call(&call));
            assert!(result.text().contains("](/"), "{:.300}", result.text());
        };
        let (ours, baseline) = side_by_side(7, || fetch(&large), || fetch(&small));
        report(
            &format!("Converting a page ({shape}), time against 200 kB"),
            "2 MB",
            ours.div_duration_f64(baseline),
            "×",
            Target::AtMost(13.0),
            &format!("{ours:.1?} against {baseline:.1?}"),
        );
    }
}
