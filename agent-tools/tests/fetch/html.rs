use std::time::Duration;

use crate::*;

async fn read(html: &str) -> ToolOutput {
    fetch(Response::ok("text/html", html)).await.unwrap()
}

#[tokio::test]
async fn html_becomes_markdown_unless_raw_is_asked_for() {
    let html = "<style>p {}</style><script>track()</script><h1>Guide</h1><p>See <a href='/x'>this</a> &amp; \
                <img src='data:image/png;base64,AAAA' alt=that>.<ul><li>one</ul><pre><code>a &lt; b</code></pre>";
    assert_eq!(page(&read(html).await), "# Guide\n\nSee [this](/x) \\& that.\n\n- one\n\n```\na < b\n```");
    let server = public().queue([Response::ok("text/html", html)]);
    let raw =
        call(&tool(patient()), json!({"url": server.url("/"), "raw": true}), ToolContext::default()).await;
    assert_eq!(page(&raw.unwrap()), html);
}

#[tokio::test]
async fn text_that_a_browser_would_hide_is_kept() {
    for html in [
        "<div hidden>All of it</div>",
        "<noscript><p>All of it</p></noscript>",
        "<template>All of it</template>",
    ] {
        assert_eq!(page(&read(html).await), "All of it", "{html}");
    }
    assert!(head(&read("<div id=app></div><script>start()</script>").await).contains("JavaScript"));
}

#[tokio::test]
async fn tables_keep_every_cell_and_are_not_padded() {
    let data = "<table><caption>Sizes</caption><tr><th>Name<th>Bytes<tr><th>a|b<td><p>1<p>or 2</table>";
    assert_eq!(page(&read(data).await), "Sizes\n\n| Name | Bytes |\n|---|---|\n| a\\|b | 1 or 2 |");
    let layout = "<table><tr><td>Menu<td><h1>Title</h1><p>Text</table>";
    assert_eq!(page(&read(layout).await), "Menu\n\n# Title\n\nText");
}

#[tokio::test]
async fn nesting_up_to_the_limit_is_converted() {
    for (level, levels) in
        [("<div>", 190), ("<blockquote>", 190), ("<ul><li>", 95), ("<table><td>", 47), ("<b>", 190)]
    {
        let output = read(&format!("{}deep", level.repeat(levels))).await;
        assert!(page(&output).contains("deep") && !head(&output).contains("too complex"), "{level}");
    }
}

#[tokio::test]
async fn costly_pages_fall_back_to_plain_text() {
    let reopened: String = (0..90).map(|n| format!("<b id={n}>")).collect();
    for costly in [
        "<div>".repeat(100_000),
        "<span>".repeat(300),
        (0..1000).map(|n| format!("<body a{n}>")).collect(),
        "<table><td>".repeat(20_000),
        format!("<p>{reopened}{}", "<p>.".repeat(20_000)),
        format!("<p><a href={}>{}", "x".repeat(100_000), "<p>.".repeat(20_000)),
        format!("{}<pre>{}", "<blockquote>".repeat(150), ".\n".repeat(20_000)),
    ] {
        let output = read(&format!("<p>fir<b>st</b></p><script>a<b</script>{costly}<p>last")).await;
        assert!(head(&output).contains("plain text"), "{costly:.40}");
        assert!(page(&output).starts_with("first\n") && page(&output).ends_with("\nlast"), "{costly:.40}");
    }
}

/// Dropping a runtime waits for its blocking work, so this ends only if the parser stops too.
#[test]
fn a_page_that_parses_in_quadratic_time_is_given_up() {
    let attributes: String = (0..250_000).map(|n| format!(" a{n}")).collect();
    let server = public().queue([Response::ok("text/html", format!("<p{attributes}>"))]);
    let tool = tool(FetchSettings::default().with_timeout(Duration::from_secs(1)));
    let (done, finished) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let outcome = tokio::runtime::Runtime::new().unwrap().block_on(get(&tool, &server.url("/")));
        done.send(outcome)
    });
    assert_fails(finished.recv_timeout(Duration::from_secs(60)).unwrap(), "timeout", "1s");
}
