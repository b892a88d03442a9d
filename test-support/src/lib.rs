//! Loopback servers and helpers for tests.
//!
//! ```
//! use test_support::{Response, Server};
//!
//! let server = Server::queue([Response::new(429), Response::text("hello").split(1)]);
//! assert!(server.url("/v1").starts_with("http://127.0.0.1:"));
//! assert_eq!(server.connections(), 0);
//! ```

mod authority;
mod disk;
mod own_process;
mod request;
mod response;
mod server;

use std::path::{Path, PathBuf};

pub use authority::Authority;
pub use disk::small_disk;
pub use own_process::in_own_process;
pub use request::Request;
pub use response::Response;
pub use server::{Server, ServerBuilder};

/// The `shared` folder of public data beside the checkout.
///
/// # Panics
///
/// If there is no such folder.
pub fn shared_dir() -> PathBuf {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    assert!(
        dir.is_dir(),
        "this test needs the `shared` folder beside the checkout, at {}",
        dir.display()
    );
    dir
}
