//! What commands may reach, as plain data. Nothing here enforces it.

mod checks;
mod environment;
mod layout;
mod restrictions;
mod system;
mod toolchains;

pub(super) use self::checks::{check_command, check_spec};
pub(super) use self::environment::{PROXY_PORT, for_commands, search_path};
#[allow(unused_imports)]
pub(super) use self::layout::{Layout, PRIVATE};
pub(super) use self::restrictions::{PrivateFile, Restriction, Restrictions, check_count};
pub(super) use self::system::{DEVICES, System};
pub(super) use self::toolchains::Toolchains;
