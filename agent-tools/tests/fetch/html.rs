use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::*;

async fn read(html: &str) -> ToolOutput {
    fetch(Response::ok("text/html", html)).await.unwrap()
}

#[tokio::test]
async fn html_becomes_markdown_unless_raw_is_asked_for() {
    let html = "<style>p {}</style><script>track()</script><h1>Guide</h1><p>See <a href='/x'>this</a> &amp; \
                <img src='data:image/png;base64,AAAA' alt=that>.<ul><li>one</ul><pre><code>a &lt; b</code></pre>";
    assert_eq!(
        page(&read(html).await),
        "# Guide\n\nSee [this](/x) & that.\n\n- one\n\n```\na < b\n```"
    );
    let server = public().queue([Response::ok("text/html", html)]);
    let raw = call(
        &tool(patient()),
        json!({"url": server.url("/"), "raw": true}),
        ToolContext::default(),
    )
    .await;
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
    let data =
        "<table><caption>Sizes</caption><tr><th>Name<th>Bytes<tr><th>a|b<td><p>1<p>or 2</table>";
    assert_eq!(
        page(&read(data).await),
        "Sizes\n\n| Name | Bytes |\n|---|---|\n| a\\|b | 1 or 2 |"
    );
    let layout = "<table><tr><td>Menu<td><h1>Title</h1><p>Text</table>";
    assert_eq!(page(&read(layout).await), "Menu\n\n# Title\n\nText");
}

#[tokio::test]
async fn cells_stay_under_their_headers() {
    let spans = "<table><tr><th>OS<th>CPU<th>Tier<tr><td rowspan=2>Linux<td>x86<td>1<tr><td>Arm<td>2\
                 <tr><td colspan=2>Other<td rowspan=9>3<tr><td>A<td>B<td>C</table>";
    assert_eq!(
        page(&read(spans).await),
        "| OS | CPU | Tier | |\n|---|---|---|---|\n| Linux | x86 | 1 |\n| | Arm | 2 |\n| Other | | 3 |\n| A | B | | C |"
    );
    let code = "<table><tr><th>Example<tr><td><pre>if a:\n    b</pre></table>";
    assert_eq!(
        page(&read(code).await),
        "| Example |\n|---|\n| ```<br>if a:<br>    b<br>``` |"
    );
}

#[tokio::test]
async fn code_is_fenced_and_exact_whatever_highlights_it() {
    for html in [
        "<pre><span></span><span class=k># a_b</span>\n  c\\*\n</pre>",
        "<pre><code># <a href=/x title=y>a_b</a>\n  <b>c</b>\\*</code><button>Copy</button></pre>",
        "<pre><code><span># a_b<br></span><span>  c\\*<br></span></code></pre>",
        "<pre><div># a_b</div><div>  c\\*</div></pre>",
        "<code><pre># a_b\n  c\\*</pre></code>",
    ] {
        assert_eq!(page(&read(html).await), "```\n# a_b\n  c\\*\n```", "{html}");
    }
    for (html, markdown) in [
        (
            "<pre><code class='x language-md'>```\n</code></pre>",
            "````md\n```\n````",
        ),
        (
            "<pre><a href=#1>1</a>42\n<a href=#2>2</a>  a</pre>",
            "```\n1\t42\n2\t  a\n```",
        ),
        (
            "<code><a href=/x>a\\_b</a></code>, <code>`</code><code></code>",
            "`a\\_b`, `` ` ``",
        ),
    ] {
        assert_eq!(page(&read(html).await), markdown);
    }
}

#[tokio::test]
async fn prose_reads_as_it_was_written() {
    for (html, markdown) in [
        (
            r"as_ptr(&amp;mut a[0]) &lt;T> $5 C:\*\\x\",
            r"as_ptr(&mut a[0]) <T> $5 C:\*\\x\",
        ),
        (
            r"<span class='math math-inline'>\{a\,b\}</span>",
            r"\{a\,b\}",
        ),
        (
            "2<sup>10</sup> 2<sup>n+1</sup> fact<sup><a href=#n>[1]</a></sup>",
            "2^10 2^(n+1) fact[1]",
        ),
    ] {
        assert_eq!(page(&read(html).await), markdown);
    }
}

#[test]
fn no_punctuation_is_added_or_lost_in_any_element() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let tool = tool(patient());
    let elements = [
        "p",
        "h2",
        "b",
        "li",
        "blockquote",
        "a href=/",
        "code",
        "pre",
        "table><th",
        "sup",
    ];
    let config = Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let survives = |text: String| {
        let encoded: String = text.bytes().map(|byte| format!("&#{byte};")).collect();
        let server = public()
            .queue(elements.map(|tag| Response::ok("text/html", format!("<{tag}>{encoded}"))));
        for tag in elements {
            let output = runtime.block_on(get(&tool, &server.url("/"))).unwrap();
            prop_assert!(page(&output).contains(&text), "<{tag}>: {}", page(&output));
        }
        Ok(())
    };
    TestRunner::new(config)
        .run(&r"[\\\\a1_*`~#&<>!$.()\[\]=+-]{1,6}", survives)
        .unwrap();
}

#[tokio::test]
async fn only_links_that_lead_somewhere_are_kept() {
    for (html, markdown) in [
        (
            r"a<a href='/b\_?c&amp;d e' title=tip> b </a>c",
            r"a [b](/b\_?c&d%20e) c",
        ),
        (
            "<a href=#a>a</a> <a href='DATA:,AAAA'>b</a> <a href=javascript:c()>c</a><a href=/icon></a>",
            "a b c",
        ),
        (
            "<a href=/card><h2>Title</h2><p>Text</p></a>",
            "## Title\n\nText\n\n</card>",
        ),
    ] {
        assert_eq!(page(&read(html).await), markdown);
    }
}

#[tokio::test]
async fn markdown_is_never_far_longer_than_its_page() {
    let quotes = "<blockquote>".repeat(150);
    let lines = ".\n".repeat(5000);
    for html in [
        "<table><th>".repeat(40) + &"|".repeat(10_000),
        format!("{quotes}<img src=data:, alt='{lines}'>"),
        format!("{quotes}<a href='{lines}'>a</a>"),
        "<code><ul><li>".repeat(20) + r"\",
        format!(
            "<table><th colspan=999999999 rowspan=9999>{}",
            "<tr><td colspan=1000>x<td>y".repeat(1000)
        ),
    ] {
        let server = public().queue([Response::ok("text/html", &*html)]);
        let output = get(
            &tool(patient().with_max_chars(usize::MAX)),
            &server.url("/"),
        )
        .await
        .unwrap();
        assert!(
            page(&output).len() < 8 * html.len(),
            "{} bytes from {html:.40}",
            page(&output).len()
        );
    }
}

#[tokio::test]
async fn nesting_up_to_the_limit_is_converted() {
    for (level, levels) in [
        ("<div>", 190),
        ("<blockquote>", 190),
        ("<ul><li>", 95),
        ("<table><td>", 47),
        ("<b>", 190),
    ] {
        let output = read(&format!("{}deep", level.repeat(levels))).await;
        assert!(
            page(&output).contains("deep") && !head(&output).contains("too complex"),
            "{level}"
        );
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
        format!(
            "<p><a href={}>{}",
            "x".repeat(100_000),
            "<p>.".repeat(20_000)
        ),
        format!(
            "{}<pre>{}",
            "<blockquote>".repeat(150),
            ".\n".repeat(20_000)
        ),
    ] {
        let output = read(&format!(
            "<p>fir<b>st</b></p><script>a<b</script>{costly}<p>last"
        ))
        .await;
        assert!(head(&output).contains("plain text"), "{costly:.40}");
        assert!(
            page(&output).starts_with("first\n") && page(&output).ends_with("\nlast"),
            "{costly:.40}"
        );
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
        let outcome = tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(get(&tool, &server.url("/")));
        done.send(outcome)
    });
    assert_fails(
        finished.recv_timeout(Duration::from_secs(60)).unwrap(),
        "timeout",
        "1s",
    );
}

#[tokio::test]
async fn the_meaning_of_markup_survives() {
    let katex = r"<span><span><math><semantics><mi>x</mi><annotation encoding='application/x-tex'>\alpha_1</annotation></semantics></math></span><span aria-hidden=true>α1</span></span>";
    for (html, markdown) in [
        ("Limit: <del>10</del><ins>50</ins>", "Limit: ~~10~~50"),
        (
            "<math><mfrac><msup><mi>x</mi><mn>10</mn></msup><msqrt><mn>2</mn></msqrt></mfrac></math>",
            r"$\frac{x^{10}}{\sqrt{2}}$",
        ),
        (katex, r"$\alpha_1$"),
        (
            "<p>So <script type='math/tex'>a_b</script> is",
            "So $a_b$ is",
        ),
        ("<code>a</code><code>b</code>", "`a` `b`"),
        ("<pre><code>a</code><code>b</code></pre>", "```\na\nb\n```"),
        ("<pre>a</pre><pre>b</pre>", "```\na\n```\n\n```\nb\n```"),
        ("<div><code>a\n b</code></div>", "```\na\n b\n```"),
    ] {
        assert_eq!(page(&read(html).await), markdown);
    }
    let forward = read("<meta http-equiv=Refresh content=\"0; URL='/new?a=b'\">").await;
    assert!(
        head(&forward).contains("/new?a=b; fetch that."),
        "{}",
        forward.text
    );
}
