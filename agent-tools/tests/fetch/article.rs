//! What is taken for a page's article.

use std::path::Path;

use crate::*;

fn prose(topic: &str) -> String {
    let sentence = format!("This is about {topic}, at some length, as a writer would put it. ");
    format!("<p>{}</p>", sentence.repeat(6))
}

async fn read(html: &str, full: bool) -> ToolOutput {
    let server = public().queue([Response::ok("text/html", html)]);
    let arguments = json!({"url": server.url("/"), "full": full});
    let tool = tool(patient().with_max_chars(usize::MAX));
    call(&tool, arguments, ToolContext::default())
        .await
        .unwrap()
}

fn in_a_site(content: &str) -> String {
    let comments = prose("gossip").repeat(3);
    format!(
        "<title>Tides</title><nav><a href=/>Homeward</a></nav><div class=cookie-banner>Biscuits</div>{content}\
         <div id=comments>{comments}</div><footer>Imprint</footer>"
    )
}

#[tokio::test]
async fn the_article_comes_whole_and_alone_and_the_rest_on_request() {
    let html = in_a_site(&format!(
        "<main><p class=lead>The lead.</p><div>{}{}<h2 id=comments><a class=header href=#c>Comments</a></h2>\
         <div class='extra code-toolbar'><pre><span class=comment># why</span>\nrun()</pre></div>\
         <table><tr><th>Port<td><a href=/p>Brest</a></table><p><math><mi>h</mi></math></p>\
         <ul><li><a href=/more>Further reading</a></ul><div class=share>Tweet</div></div></main>",
        prose("the moon"),
        prose("the sea"),
    ));
    let article = read(&html, false).await;
    let full = read(&html, true).await;
    let text = page(&article);
    assert!(
        text.starts_with("# Tides\n\nThe lead.\n\nThis is about the moon"),
        "{text}"
    );
    for part in [
        "## Comments",
        "```\n# why\nrun()\n```",
        "| Port | [Brest](/p) |",
        "$h$",
        "(/more)",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    for furniture in ["Homeward", "Biscuits", "gossip", "Imprint", "Tweet"] {
        assert!(
            !text.contains(furniture) && page(&full).contains(furniture),
            "{furniture}"
        );
    }
    assert!(head(&article).contains("Set full=true"));
}

#[tokio::test]
async fn no_entry_of_an_index_or_a_reference_is_lost() {
    let entries = |entry: fn(usize) -> String| String::from_iter((0..30).map(entry));
    let links = entries(|n| format!("<li><a href=/{n}>The module entry{n}x</a>"));
    let posts = entries(|n| {
        format!(
            "<article><h2><a href=/{n}>entry{n}x</a></h2>{}</article>",
            prose("it")
        )
    });
    let methods = entries(|n| {
        let text = if n == 7 {
            prose("it").repeat(9)
        } else {
            "<p>Does it.</p>".into()
        };
        format!("<div class=item><h3>fn entry{n}x()</h3><div>{text}</div></div>")
    });
    for content in [
        format!("<div>{}</div><ul>{links}</ul>", prose("all")),
        posts,
        methods,
    ] {
        let output = read(&in_a_site(&content), false).await;
        assert!(
            (0..30).all(|n| page(&output).contains(&format!("entry{n}x"))),
            "{}",
            output.text
        );
    }
}

/// The words of Markdown, without the targets of its links.
fn words(markdown: &str) -> Vec<String> {
    let mut pieces = markdown.split("](");
    let first = pieces.next();
    let texts = pieces.map(|piece| piece.split_once(')').map_or(piece, |(_, rest)| rest));
    let words = first
        .into_iter()
        .chain(texts)
        .flat_map(|it| it.split(|c: char| !c.is_alphanumeric()));
    words
        .filter(|it| !it.is_empty())
        .map(str::to_lowercase)
        .collect()
}

#[tokio::test]
#[ignore = "needs ../shared"]
async fn real_pages_give_their_articles() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/pages");
    let mut shares = Vec::new();
    for file in std::fs::read_dir(&folder).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let Some(name) = name.strip_suffix(".expected.html") else {
            continue;
        };
        let html =
            |suffix| std::fs::read_to_string(folder.join(format!("{name}{suffix}"))).unwrap();
        let expected = words(page(&read(&html(".expected.html"), true).await));
        let returned = words(page(&read(&html(".html"), false).await));
        let mut supply = HashMap::<_, usize>::new();
        expected
            .iter()
            .for_each(|word| *supply.entry(word).or_default() += 1);
        let mut take = |word| {
            supply
                .get_mut(word)
                .filter(|left| **left > 0)
                .map(|left| *left -= 1)
        };
        let common = returned.iter().filter_map(&mut take).count() as f64;
        let share = common / returned.len() as f64;
        let found = common / expected.len() as f64;
        println!(
            "{name}: {share:.2} of the words are the article's, and {found:.2} of it is there"
        );
        assert!(found > 0.9, "{name}");
        let mut start = returned.iter().take(300);
        assert!(
            expected[..20].iter().all(|word| start.any(|it| it == word)),
            "{name}"
        );
        shares.push(share);
    }
    shares.sort_by(f64::total_cmp);
    assert!(shares.len() == 10 && shares[4] >= 0.85, "{shares:?}");
}
