//! Serving many clients over Streamable HTTP.

mod authentication;
mod body;
mod builder;
mod origin;
mod rejection;
mod request_ids;
mod service;
mod sessions;

pub use authentication::Authentication;
pub use body::ResponseBody;
pub use builder::HttpServiceBuilder;
pub use service::HttpService;
