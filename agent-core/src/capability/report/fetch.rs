//! Reads from a web tool's call which page it got.

use serde_json::Value;

/// Whether the call with this `input` and `output` got the page at `url`.
///
/// `web_fetch` returns an error page as a success, and follows redirects. So its first two lines count too: they give
/// the final URL and the status.
pub(super) fn got_page(input: &Value, output: &str, url: &str) -> bool {
    let header = |name| {
        output
            .lines()
            .take(2)
            .find_map(|line| line.strip_prefix(name))
    };
    let status = header("Status: ");
    let requested_url = input["url"].as_str();
    let final_url = status.and(header("URL: "));
    let mut urls = requested_url.into_iter().chain(final_url);
    urls.any(|fetched| page(fetched) == page(url))
        && status.is_none_or(|code| code.starts_with('2'))
}

/// `url` without its fragment or final slash, as those name the same page.
pub(super) fn page(url: &str) -> &str {
    url.split('#').next().unwrap_or(url).trim_end_matches('/')
}
