//! Making HTML readable at a bounded cost.
//!
//! The Markdown converter recurses and cannot be interrupted, and some small pages parse in quadratic time
//! or into huge trees. So a page is first parsed without building anything. One that proves too costly is
//! reduced to its plain text, which needs no tree.

mod article;
mod boilerplate;
mod code;
mod cut;
mod dry_run;
mod limits;
mod markdown;
mod markup;
mod math;
mod plain;
mod table;

use std::time::Instant;

use dom_query::Document;

pub(super) use dry_run::declared_charset;

/// How many parses of a dense page the search for its article can cost.
const SEARCH_COST: u32 = 16;

const ONLY_ARTICLE: &str = "Article only. Set full=true for the full page.";
const NO_TEXT: &str =
    "The page shows no text, and may need JavaScript. Set raw to true for the HTML.";
const TOO_COMPLEX: &str = "The page is too complex for Markdown, so this is its plain text. Set raw to true for the HTML.";

/// A page's text, and what to say of it.
pub(super) struct Readable {
    pub text: String,
    pub remark: Option<&'static str>,
    /// The URL, perhaps relative, to which a `<meta>` sends a browser.
    pub forwards_to: Option<String>,
}

/// The article or the `whole` page as Markdown, or else the plain text. `None` if time runs out.
pub(super) fn readable(html: &str, whole: bool, deadline: Instant) -> Option<Readable> {
    // The later parses and the conversion each take about as long again.
    let now = Instant::now();
    let affordable =
        dry_run::is_affordable(html, now + deadline.saturating_duration_since(now) / 8);
    let has_time_to_search = Instant::now() + now.elapsed() * SEARCH_COST < deadline;
    let page = affordable.then(|| Document::from(html));
    let forwards_to = page.as_ref().and_then(refresh_target);
    let article = page
        .filter(|_| !whole && has_time_to_search)
        .and_then(|page| article_of(&page));
    let (text, remark) = match article {
        Some(article) => (article, Some(ONLY_ARTICLE)),
        None => match affordable.then(|| markdown::convert(html)).flatten() {
            Some(markdown) if !markdown.trim().is_empty() => (markdown, None),
            Some(_) => (
                plain::text(html, deadline)?,
                forwards_to.is_none().then_some(NO_TEXT),
            ),
            None => (plain::text(html, deadline)?, Some(TOO_COMPLEX)),
        },
    };
    Some(Readable {
        text,
        remark,
        forwards_to,
    })
}

fn article_of(page: &Document) -> Option<String> {
    let article = article::find(page)?;
    let title = article.title.map(|title| format!("# {title}\n\n"));
    Some(title.unwrap_or_default() + &markdown::convert(&article.html)?)
}

/// From a content such as `0; url='/new'`.
fn refresh_target(page: &Document) -> Option<String> {
    let content = page
        .select("meta[http-equiv='refresh' i]")
        .attr("content")?;
    let target = content.split_once([';', ','])?.1.trim();
    let target = match target.split_once('=') {
        Some((name, url)) if name.trim().eq_ignore_ascii_case("url") => url,
        _ => target,
    };
    Some(target.trim().trim_matches(['"', '\'']).to_owned()).filter(|url| !url.is_empty())
}
