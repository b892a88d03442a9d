//! What a toolbox's sources have at the moment, checked and read once.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde_json::json;

use super::words::Vocabulary;
use crate::stored::sha256;
use crate::text::{Keep, Limit, Redactor, truncate};
use crate::tool::{Revision, ToolExecutor, ToolSource, ToolSpec};

/// The tool that finds and loads the tools of a toolbox's sources, when those are too many to offer at once.
pub const SEARCH_TOOL: &str = "search_tools";

/// A tool that is not one of the fixed ones.
pub(super) struct Entry {
    pub spec: ToolSpec,
    pub executor: Arc<dyn ToolExecutor>,
    bytes: OnceLock<usize>,
    vocabulary: OnceLock<Vocabulary>,
}

/// The sources of a toolbox and its clones.
pub(super) struct Catalog {
    pub sources: Vec<Arc<dyn ToolSource>>,
    /// [`SEARCH_TOOL`], unless a fixed tool has that name.
    pub search_name: String,
    /// The names that no source may use.
    reserved: HashSet<String>,
    redactor: Redactor,
    last: Mutex<Reading>,
}

#[derive(Default)]
struct Reading {
    /// What each source returned.
    given: Vec<Vec<Arc<dyn ToolExecutor>>>,
    usable: Arc<[Arc<Entry>]>,
}

impl Entry {
    pub fn new(spec: ToolSpec, executor: Arc<dyn ToolExecutor>) -> Self {
        Self {
            spec,
            executor,
            bytes: OnceLock::new(),
            vocabulary: OnceLock::new(),
        }
    }

    /// About what its definition adds to a request.
    pub fn bytes(&self) -> usize {
        let measure = || self.spec.description.len() + self.spec.parameters.to_string().len();
        *self.bytes.get_or_init(measure)
    }

    pub fn vocabulary(&self) -> &Vocabulary {
        self.vocabulary.get_or_init(|| Vocabulary::of(&self.spec))
    }
}

impl Catalog {
    pub fn new(sources: Vec<Arc<dyn ToolSource>>, fixed: &[ToolSpec], redactor: &Redactor) -> Self {
        let mut reserved: HashSet<_> = fixed.iter().map(|spec| spec.name.clone()).collect();
        let mut search_name = SEARCH_TOOL.to_owned();
        while !reserved.insert(search_name.clone()) {
            search_name.push('_');
        }
        for source in &sources {
            source.register_secrets(redactor);
        }
        Self {
            sources,
            search_name,
            reserved,
            redactor: redactor.clone(),
            last: Mutex::default(),
        }
    }

    /// The usable tools, in the order of their sources.
    pub fn entries(&self) -> Arc<[Arc<Entry>]> {
        let tools_of = |source: &Arc<dyn ToolSource>| unless_panic(|| source.tools());
        let given = self.sources.iter().map(tools_of);
        let given: Vec<_> = given.map(Option::unwrap_or_default).collect();
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if !addresses(&last.given).eq(addresses(&given)) {
            last.usable = self.read(&given, &last.usable);
            last.given = given;
        }
        last.usable.clone()
    }

    fn read(
        &self,
        given: &[Vec<Arc<dyn ToolExecutor>>],
        earlier: &[Arc<Entry>],
    ) -> Arc<[Arc<Entry>]> {
        let known: HashMap<_, _> = earlier
            .iter()
            .map(|entry| (address(&entry.executor), entry))
            .collect();
        let mut taken = self.reserved.clone();
        let mut usable = Vec::new();
        for (source, tools) in given.iter().enumerate() {
            for tool in tools {
                let known = known.get(&address(tool)).map(|entry| Arc::clone(entry));
                let Some(entry) = known.or_else(|| unless_panic(|| self.entry(source, tool)))
                else {
                    continue;
                };
                match claim(&entry.spec, &mut taken) {
                    Ok(()) => usable.push(entry),
                    Err(fault) => self.warn(&entry.spec.name, fault),
                }
            }
        }
        usable.into()
    }

    fn entry(&self, source: usize, tool: &Arc<dyn ToolExecutor>) -> Arc<Entry> {
        tool.register_secrets(&self.redactor);
        let mut spec = tool.spec();
        spec.revision = Some(revision(source, &spec));
        Arc::new(Entry::new(spec, tool.clone()))
    }

    fn warn(&self, name: &str, fault: &str) {
        let name = self.redactor.redact(name);
        let name = truncate(&name, Limit::Bytes(200), Keep::Head).text;
        tracing::warn!("the tool {name:?} of a source is left out: {fault}");
    }
}

/// Takes the tool's name, or says why it cannot be offered.
fn claim(spec: &ToolSpec, taken: &mut HashSet<String>) -> Result<(), &'static str> {
    if !spec.has_portable_name() {
        Err("a name must be 1 to 64 letters, digits, `_` or `-`")
    } else if !spec.parameters.is_object() {
        Err("its schema is not an object")
    } else if !taken.insert(spec.name.clone()) {
        Err("another tool has that name")
    } else {
        Ok(())
    }
}

/// A hash of a tool's definition and its source, since the same definition from another source is another tool. The
/// order of a schema's keys makes no difference.
fn revision(source: usize, spec: &ToolSpec) -> Revision {
    let mut definition = json!([source, spec]);
    definition.sort_all_objects();
    Revision(sha256(definition.to_string())[..32].into())
}

fn addresses(given: &[Vec<Arc<dyn ToolExecutor>>]) -> impl Iterator<Item = *const ()> {
    given.iter().flatten().map(address)
}

fn address(tool: &Arc<dyn ToolExecutor>) -> *const () {
    Arc::as_ptr(tool).cast()
}

fn unless_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}
