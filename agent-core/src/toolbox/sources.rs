//! A toolbox's sources, and which of their tools a model is offered.

use std::sync::Arc;

use futures_util::future::select_all;

use super::Toolbox;
use super::catalog::{Catalog, Entry};
use super::{loaded, search};
use crate::tool::{ToolSource, ToolSpec, ToolState};

const DEFAULT_MAX_OFFERED: usize = 50;
/// Some 25,000 tokens in every request.
const DEFAULT_MAX_OFFERED_BYTES: usize = 100_000;
/// Some providers refuse a request with more.
const MAX_TOOLS_IN_REQUEST: usize = 128;

pub(super) type Filter = Arc<dyn Fn(&ToolSpec) -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Sources {
    pub catalog: Option<Arc<Catalog>>,
    /// What each sub-agent on the way to this toolbox keeps.
    pub filters: Vec<Filter>,
    search_threshold: Option<usize>,
    max_loaded: Option<usize>,
}

impl Toolbox {
    /// Adds tools that can change between turns. The model sees them after the fixed ones, source by source.
    ///
    /// A tool is left out, with a `tracing` warning, if its name is not valid or is that of a fixed tool or an earlier
    /// one. A call fails as `tool_changed` if its tool is no longer what the model was shown or what was reviewed.
    #[must_use]
    pub fn with_source(mut self, source: impl ToolSource + 'static) -> Self {
        let mut sources = self.sources().to_vec();
        sources.push(Arc::new(source));
        self.catalog(sources);
        self.with_new_identity()
    }

    /// Sets how many tools the sources may have before the model is offered [a search](super::SEARCH_TOOL) in their
    /// place. The default is 50, or fewer if a request would have over 128 tools or their definitions over 100,000 bytes.
    #[must_use]
    pub fn with_search_threshold(mut self, tools: usize) -> Self {
        self.sources.search_threshold = Some(tools);
        self
    }

    /// Sets how many tools a run keeps of those that it has found or called, at least 1. The one unused for longest
    /// goes first. The default is 50, or fewer if a request would have over 128 tools.
    #[must_use]
    pub fn with_max_loaded_tools(mut self, tools: usize) -> Self {
        self.sources.max_loaded = Some(tools);
        self
    }

    /// The [fixed tools](Self::specs) and all that the sources have now. Any of them can be called.
    ///
    /// This is the list for a client outside a run. A run's model gets [`Run::offered_specs`](crate::run::Run::offered_specs).
    pub fn all_specs(&self) -> Arc<Vec<ToolSpec>> {
        self.specs_with(&self.sourced())
    }

    /// Completes when a source first [tells of a change](ToolSource::changed) after this call.
    pub fn tools_changed(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut changes: Vec<_> = self.sources().iter().map(|it| it.changed()).collect();
        changes.push(Box::pin(std::future::pending()));
        async {
            select_all(changes).await;
        }
    }

    /// The tools to offer a run's model. `state` is called only if the search tool is in use.
    pub(crate) fn offer(&self, state: impl FnOnce() -> ToolState) -> Arc<Vec<ToolSpec>> {
        let sourced = self.sourced();
        let Some(search) = self.search_among(&sourced) else {
            return self.specs_with(&sourced);
        };
        let find = |name: String| sourced.iter().find(|it| it.spec.name == name).cloned();
        let loaded = loaded::names(&state(), self.max_loaded());
        let mut offered = vec![search];
        offered.extend(loaded.into_iter().filter_map(find));
        self.specs_with(&offered)
    }

    /// The tools of the sources that this toolbox may use.
    pub(super) fn sourced(&self) -> Vec<Arc<Entry>> {
        let Sources {
            catalog: Some(catalog),
            filters,
            ..
        } = &self.sources
        else {
            return Vec::new();
        };
        let is_kept = |entry: &&Arc<Entry>| filters.iter().all(|keep| keep(&entry.spec));
        catalog.entries().iter().filter(is_kept).cloned().collect()
    }

    /// The search tool, if the model is to have it in place of `sourced`.
    pub(super) fn search_among(&self, sourced: &[Arc<Entry>]) -> Option<Arc<Entry>> {
        let catalog = self.sources.catalog.as_ref()?;
        self.are_too_many(sourced)
            .then(|| search::tool(&catalog.search_name, sourced.to_vec(), self.max_loaded()).into())
    }

    fn are_too_many(&self, sourced: &[Arc<Entry>]) -> bool {
        let bytes = || sourced.iter().map(|entry| entry.bytes()).sum::<usize>();
        match self.sources.search_threshold {
            Some(threshold) => sourced.len() > threshold,
            None => sourced.len() > self.room() || bytes() > DEFAULT_MAX_OFFERED_BYTES,
        }
    }

    pub(super) fn max_loaded(&self) -> usize {
        self.sources.max_loaded.unwrap_or(self.room()).max(1)
    }

    pub(super) fn sources(&self) -> &[Arc<dyn ToolSource>] {
        self.sources.catalog.as_ref().map_or(&[], |it| &it.sources)
    }

    /// A catalog depends on the fixed tools and the redactor, so it is made anew when they change.
    pub(super) fn renew_catalog(&mut self) {
        if self.sources.catalog.is_some() {
            self.catalog(self.sources().to_vec());
        }
    }

    fn catalog(&mut self, sources: Vec<Arc<dyn ToolSource>>) {
        let catalog = Catalog::new(sources, &self.specs, &self.redactor);
        self.sources.catalog = Some(Arc::new(catalog));
    }

    /// How many tools fit beside the fixed ones and the search.
    fn room(&self) -> usize {
        let room = MAX_TOOLS_IN_REQUEST.saturating_sub(self.specs.len() + 1);
        room.min(DEFAULT_MAX_OFFERED)
    }

    fn specs_with(&self, others: &[Arc<Entry>]) -> Arc<Vec<ToolSpec>> {
        if others.is_empty() {
            return self.specs.clone();
        }
        let others = others.iter().map(|entry| &entry.spec);
        Arc::new(self.specs.iter().chain(others).cloned().collect())
    }
}
