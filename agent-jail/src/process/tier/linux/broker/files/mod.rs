//! Calls on files.
//!
//! A path is first given its one name: absolute, and free of links and dots. That name is judged, and then opened in
//! a way that follows no link. So whatever a command changes meanwhile, it gets the file that has the judged name, or
//! an error.

mod attributes;
mod entries;
mod look;
mod lookouts;
mod name;
mod open;
mod own_folder;
mod proc;
mod sensitive;
mod state;
mod terminals;
mod view;

pub use self::lookouts::Lookouts;
pub use self::own_folder::OwnFolder;
pub use self::state::Files;
pub use self::view::View;
