//! Turns the server's list of tools into specs that are safe to put in a prompt.

use std::collections::BTreeSet;
use std::sync::Arc;

use agent_core::text::{Keep, Limit, Redactor, truncate};
use agent_core::tool::ToolSpec;
use rmcp::ServiceError;
use rmcp::model::{ListToolsRequest, PaginatedRequestParams, ServerResult, Tool};
use serde_json::{Value, json};

use super::connection::{Client, listing_failure};

const MAX_PAGES: usize = 1_000;
/// Of all offered names, descriptions and schemas together.
const MAX_OFFERED_BYTES: usize = 1 << 20;
const MAX_OFFERED_TOOLS: usize = 512;
const MAX_DESCRIPTION: Limit = Limit::Bytes(8_000);
/// What model servers accept.
const MAX_NAME_CHARS: usize = 64;
/// Of the names shown when `only` asks for a tool that is not there.
const MAX_HINT_BYTES: usize = 2_000;

/// One tool, as the model and as the server know it.
pub(super) struct Offer {
    pub spec: ToolSpec,
    pub remote_name: String,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Selection {
    pub only: Option<BTreeSet<String>>,
    pub trust_hints: bool,
}

impl Selection {
    pub async fn list(
        &self,
        client: &Client,
        server: &str,
        redactor: &Redactor,
    ) -> Result<Vec<Offer>, String> {
        let (mut offers, mut bytes, mut others, mut cursor) = (Vec::new(), 0, String::new(), None);
        for _ in 0..MAX_PAGES {
            let (tools, next) = page(client, cursor).await.map_err(listing_failure)?;
            for tool in tools {
                if self
                    .only
                    .as_ref()
                    .is_none_or(|only| only.contains(&*tool.name))
                {
                    let offer = self.offer(tool, server, redactor);
                    bytes += offer.size();
                    admit(&offer, &offers, bytes)?;
                    offers.push(offer);
                } else if others.len() < MAX_HINT_BYTES {
                    others += &format!(" {:?}", tool.name);
                }
            }
            cursor = next.filter(|cursor| !cursor.is_empty());
            if cursor.is_none() {
                let is_missing =
                    |name: &&String| offers.iter().all(|offer| offer.remote_name != **name);
                return match self.only.iter().flatten().find(is_missing) {
                    Some(name) => Err(format!(
                        "it has no tool {name:?}; its other tools are:{others}"
                    )),
                    None => Ok(offers),
                };
            }
        }
        Err(format!(
            "its list of tools did not end within {MAX_PAGES} pages"
        ))
    }

    fn offer(&self, tool: Tool, server: &str, redactor: &Redactor) -> Offer {
        let portable = |c: char| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        };
        let name = format!("{server}__{}", redactor.redact(&tool.name));
        let name: String = name.chars().map(portable).take(MAX_NAME_CHARS).collect();

        let description = redactor.redact(
            tool.description
                .as_deref()
                .or(tool.title.as_deref())
                .unwrap_or(""),
        );
        let description = truncate(&description, MAX_DESCRIPTION, Keep::Head).text;

        // Model servers refuse a whole request over one schema that lacks these.
        let mut schema = Arc::unwrap_or_clone(tool.input_schema);
        schema.insert("type".into(), "object".into());
        schema.entry("properties").or_insert(json!({}));
        let mut schema = Value::Object(schema);
        redactor.redact_json(&mut schema);

        let mut spec = ToolSpec::new(name, description, schema);
        spec.read_only = self.trust_hints
            && tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true);
        Offer {
            spec,
            remote_name: tool.name.into_owned(),
        }
    }
}

/// Not rmcp's `list_tools`, whose cache would keep every page.
async fn page(
    client: &Client,
    cursor: Option<String>,
) -> Result<(Vec<Tool>, Option<String>), ServiceError> {
    let request =
        ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
    match client.send_request(request.into()).await? {
        ServerResult::ListToolsResult(page) => Ok((page.tools, page.next_cursor)),
        _ => Err(ServiceError::UnexpectedResponse),
    }
}

fn admit(offer: &Offer, earlier: &[Offer], bytes: usize) -> Result<(), String> {
    if earlier.len() == MAX_OFFERED_TOOLS || bytes > MAX_OFFERED_BYTES {
        return Err(format!(
            "it offers more than {MAX_OFFERED_TOOLS} tools or {MAX_OFFERED_BYTES} bytes of definitions; \
             choose some with `only`"
        ));
    }
    match earlier
        .iter()
        .find(|twin| twin.spec.name == offer.spec.name)
    {
        Some(twin) => Err(format!(
            "its tools {:?} and {:?} would both be named {:?}; leave one out with `only`",
            twin.remote_name, offer.remote_name, offer.spec.name
        )),
        None => Ok(()),
    }
}

impl Offer {
    fn size(&self) -> usize {
        self.remote_name.len()
            + self.spec.description.len()
            + self.spec.parameters.to_string().len()
    }
}
