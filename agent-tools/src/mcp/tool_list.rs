//! Turns the server's list of tools into specs that are safe to put in a prompt.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use agent_core::text::{Keep, Limit, Progress, Redactor, truncate};
use agent_core::tool::ToolSpec;
use rmcp::model::{ListToolsRequest, ListToolsResult, PaginatedRequestParams, ServerResult, Tool};

use super::failure::Failure;
use super::name_hash::name_hash;
use super::schema;
use super::session::Session;
use super::settings::Settings;

const MAX_PAGES: usize = 1_000;
/// Of all offered names, descriptions and schemas together.
const MAX_OFFERED_BYTES: usize = 16 << 20;
const MAX_OFFERED_TOOLS: usize = 10_000;
const MAX_DESCRIPTION: Limit = Limit::Bytes(8_000);
/// What model servers accept.
const MAX_NAME_CHARS: usize = 64;
/// Of the names shown when `only` asks for a tool that is not there.
const MAX_HINT_BYTES: usize = 2_000;

/// One tool, as the model and as the server know it.
#[derive(PartialEq)]
pub(super) struct RemoteTool {
    pub spec: ToolSpec,
    pub remote_name: String,
}

#[derive(Default)]
pub(super) struct ToolList {
    pub remote_tools: Vec<RemoteTool>,
    remote_names: HashSet<String>,
    bytes: usize,
    /// Some of the names that `only` left out.
    others: String,
}

impl ToolList {
    pub async fn read(
        session: &Session,
        settings: &Settings,
        redactor: &Redactor,
    ) -> Result<Self, Failure> {
        let mut list = Self::default();
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let page = page(session, cursor).await?;
            for tool in page.tools {
                list.add(tool, settings, redactor)?;
            }
            cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            if cursor.is_none() {
                list.make_names_unique(&settings.name);
                return Ok(list);
            }
        }
        let reason = format!("its list of tools did not end within {MAX_PAGES} pages");
        Err(Failure::Rejected(reason))
    }

    /// Fails if `only` names a tool that is not there.
    pub fn complete(self, settings: &Settings) -> Result<Self, Failure> {
        let mut wanted = settings.only.iter().flatten();
        match wanted.find(|name| !self.remote_names.contains(*name)) {
            Some(name) => Err(Failure::Rejected(format!(
                "it has no tool {name:?}; its other tools are:{}",
                self.others
            ))),
            None => Ok(self),
        }
    }

    fn add(&mut self, tool: Tool, settings: &Settings, redactor: &Redactor) -> Result<(), Failure> {
        let only = settings.only.as_ref();
        if only.is_some_and(|only| !only.contains(&*tool.name)) {
            if self.others.len() < MAX_HINT_BYTES {
                self.others += &format!(" {:?}", tool.name);
            }
        } else if !settings.except.contains(&*tool.name)
            && self.remote_names.insert(tool.name.to_string())
        {
            let remote = RemoteTool::new(tool, settings, redactor);
            self.bytes += remote.size();
            self.remote_tools.push(remote);
        }
        if self.remote_tools.len() > MAX_OFFERED_TOOLS || self.bytes > MAX_OFFERED_BYTES {
            return Err(Failure::Rejected(format!(
                "it offers more than {MAX_OFFERED_TOOLS} tools or {MAX_OFFERED_BYTES} bytes of definitions; \
                 choose some with `only`"
            )));
        }
        Ok(())
    }

    /// Where names collide, each that had to be respelled gets a suffix, which does not depend on the list's order.
    fn make_names_unique(&mut self, server: &str) {
        let mut uses = HashMap::<String, usize>::new();
        for remote in &self.remote_tools {
            *uses.entry(remote.spec.name.clone()).or_default() += 1;
        }
        for RemoteTool { spec, remote_name } in &mut self.remote_tools {
            if uses[&spec.name] > 1 && spec.name != format!("{server}__{remote_name}") {
                let suffix = format!("_{}", name_hash(remote_name));
                spec.name.truncate(MAX_NAME_CHARS - suffix.len());
                spec.name += &suffix;
            }
        }
        let mut taken = HashSet::new();
        self.remote_tools
            .retain(|it| taken.insert(it.spec.name.clone()));
    }
}

impl RemoteTool {
    fn new(tool: Tool, settings: &Settings, redactor: &Redactor) -> Self {
        let portable = |c: char| match c.is_ascii_alphanumeric() || c == '-' {
            true => c,
            false => '_',
        };
        let name = format!("{}__{}", settings.name, redactor.redact(&tool.name));
        let name: String = name.chars().map(portable).take(MAX_NAME_CHARS).collect();

        let description = tool.description.as_deref().or(tool.title.as_deref());
        let description = redactor.redact(description.unwrap_or_default());
        let description = truncate(&description, MAX_DESCRIPTION, Keep::Head).text;

        let mut schema = schema::acceptable(Arc::unwrap_or_clone(tool.input_schema));
        redactor.redact_json(&mut schema);

        let claim = tool.annotations.and_then(|hints| hints.read_only_hint);
        let mut spec = ToolSpec::new(name, description, schema);
        spec.read_only = settings.trusts_hints && claim == Some(true);
        Self {
            spec,
            remote_name: tool.name.into_owned(),
        }
    }

    fn size(&self) -> usize {
        self.remote_name.len()
            + self.spec.description.len()
            + self.spec.parameters.to_string().len()
    }
}

/// Not rmcp's `list_tools`, whose cache would keep every page.
async fn page(session: &Session, cursor: Option<String>) -> Result<ListToolsResult, Failure> {
    let request =
        ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
    match session.request(request.into(), &Progress::default()).await {
        Ok(ServerResult::ListToolsResult(page)) => Ok(page),
        Ok(_) => Err(Failure::Unreadable("it holds no list of tools".into())),
        Err(failure) if failure.is_unknown_method() && !session.profile().has_tools => {
            Ok(ListToolsResult::default())
        }
        Err(failure) => Err(failure),
    }
}
