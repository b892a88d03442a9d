//! A child borrows the host's memory until it executes, so using the allocator there could deadlock the host.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicUsize};

use agent_jail::process::{Limit, Network, SandboxSpec};
use rustix::process::getpid;

use crate::support::*;

/// 0 except during the test, as a system call for each allocation slows every other test.
static HOST: AtomicI32 = AtomicI32::new(0);
static CALLS_FROM_CHILDREN: AtomicUsize = AtomicUsize::new(0);

struct Watchful;

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

fn note_caller() {
    let host = HOST.load(Relaxed);
    if host != 0 && host != getpid().as_raw_pid() {
        CALLS_FROM_CHILDREN.fetch_add(1, Relaxed);
    }
}

// SAFETY: every call goes on to the system's allocator unchanged.
#[allow(unsafe_code, reason = "an allocator cannot be watched without it")]
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note_caller();
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        note_caller();
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[tokio::test]
async fn no_child_uses_the_allocator() {
    HOST.store(getpid().as_raw_pid(), Relaxed);
    // Long paths are what a library would copy to the heap.
    let fixture = Fixture::new();
    let long = ["n".repeat(255), "m".repeat(255)].join("/");
    fixture.write(&format!("work/{long}/.env"), CANARY);
    let grant = fixture.write(&format!("outside/{long}/{}", "f".repeat(255)), "");
    let spec = SandboxSpec::new()
        .with_read_grant(grant)
        .with_limit(Limit::CpuSeconds, 60);
    let proxied = fixture.full(
        spec.clone()
            .with_network(Network::Allowlist(vec!["a.test".parse().unwrap()])),
    );
    for sandbox in fixture.both_tiers(spec).into_iter().chain([proxied]) {
        assert!(
            finish(&sandbox, bash(&sandbox, "true").current_dir(&long))
                .await
                .exit
                .success()
        );
        sandbox
            .spawn(bash(&sandbox, "true").current_dir(format!("{long}/missing")))
            .await
            .unwrap_err();
    }
    HOST.store(0, Relaxed);
    assert_eq!(CALLS_FROM_CHILDREN.load(Relaxed), 0);
}
