//! The latest long pages, so that their parts are of one version and cost one download.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use agent_core::TenantScope;

use super::page::{Form, Page};
use crate::lock::lock;

const MOST_PAGES: usize = 16;
const LIFETIME: Duration = Duration::from_secs(30 * 60);

/// What was asked for, and for whom.
#[derive(PartialEq)]
pub(super) struct Key {
    pub url: String,
    pub form: Form,
    pub scope: Option<TenantScope>,
}

type Pages = VecDeque<(Key, Instant, Arc<Page>)>;

#[derive(Default)]
pub(super) struct Cache(Mutex<Pages>);

impl Cache {
    pub fn get(&self, key: &Key) -> Option<Arc<Page>> {
        let pages = self.fresh_pages();
        let (_, _, page) = pages.iter().find(|(kept, _, _)| kept == key)?;
        Some(page.clone())
    }

    /// Replaces any earlier version. A page that fits in one result is not kept.
    pub fn update(&self, key: Key, long_page: Option<Arc<Page>>) {
        let mut pages = self.fresh_pages();
        pages.retain(|(kept, _, _)| *kept != key);
        if let Some(page) = long_page {
            pages.push_front((key, Instant::now(), page));
            pages.truncate(MOST_PAGES);
        }
    }

    fn fresh_pages(&self) -> MutexGuard<'_, Pages> {
        let mut pages = lock(&self.0);
        pages.retain(|(_, fetched, _)| fetched.elapsed() < LIFETIME);
        pages
    }
}
