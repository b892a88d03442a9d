//! The URL of a request, for the protocols in which that names the model.

use agent_core::provider::ProviderError;
use url::Url;

use super::Call;
use super::error::unsupported;
use crate::model::Protocol;

impl Call<'_> {
    pub fn url(&self) -> Result<Url, ProviderError> {
        let stream = self.options.stream;
        match self.protocol {
            Protocol::Anthropic if self.is_at_vertex() => self.at_vertex(
                "v1",
                "anthropic",
                if stream {
                    "streamRawPredict"
                } else {
                    "rawPredict"
                },
            ),
            #[cfg(feature = "gemini")]
            Protocol::Gemini => {
                let method = if stream {
                    "streamGenerateContent"
                } else {
                    "generateContent"
                };
                let mut url = match self.is_at_vertex() {
                    true => self.at_vertex("v1beta1", "google", method)?,
                    false => self.under_base(&format!(
                        "{}:{method}",
                        segment(self.model.trim_start_matches("models/"), "")?
                    )),
                };
                if stream {
                    url.query_pairs_mut().append_pair("alt", "sse");
                }
                Ok(url)
            }
            #[cfg(feature = "bedrock")]
            Protocol::Bedrock => {
                let method = if stream {
                    "converse-stream"
                } else {
                    "converse"
                };
                Ok(self.under_base(&format!("{}/{method}", segment(self.model, "")?)))
            }
            _ => Ok(self.endpoint.url.clone()),
        }
    }

    fn at_vertex(
        &self,
        version: &str,
        publisher: &str,
        method: &str,
    ) -> Result<Url, ProviderError> {
        let location = &self.endpoint.location;
        let project = segment(location.project.as_deref().unwrap_or_default(), ":")?;
        let model = segment(self.model.rsplit('/').next().unwrap_or_default(), "@")?;
        let mut url = self.endpoint.url.clone();
        let base = url
            .path()
            .trim_end_matches('/')
            .trim_end_matches("/v1beta1")
            .trim_end_matches("/v1");
        let region = location.region();
        url.set_path(&format!("{base}/{version}/projects/{project}/locations/{region}/publishers/{publisher}/models/{model}:{method}"));
        Ok(url)
    }

    #[cfg(any(feature = "gemini", feature = "bedrock"))]
    fn under_base(&self, path: &str) -> Url {
        let mut url = self.endpoint.url.clone();
        url.set_path(&format!("{}/{path}", url.path()));
        url
    }
}

/// `name` as one segment of a path, whatever it holds. The marks in `kept` stay as they are.
fn segment(name: &str, kept: &str) -> Result<String, ProviderError> {
    if matches!(name, "" | "." | "..") {
        return Err(unsupported(format!(
            "`{name}` cannot be the name of a model or a project"
        )));
    }
    let mut encoded = String::new();
    for byte in name.bytes() {
        match byte.is_ascii_alphanumeric()
            || b"-._~".contains(&byte)
            || kept.as_bytes().contains(&byte)
        {
            true => encoded.push(byte.into()),
            false => encoded += &format!("%{byte:02X}"),
        }
    }
    Ok(encoded)
}
