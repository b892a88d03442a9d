//! Calls on files.
//!
//! A path is first given its canonical name: absolute, and free of links and dots. That name is judged, and then opened
//! in a way that follows no link. So whatever a command changes meanwhile, it gets the file that has the judged name,
//! or an error.

mod attributes;
mod entries;
mod name;
mod open;
mod proc;
mod query;
mod sensitive;
mod stand_in_folder;
mod state;
mod terminals;
mod tmp_links;
mod view;

pub use self::stand_in_folder::StandInFolder;
pub use self::state::Files;
pub use self::tmp_links::TmpLinks;
pub use self::view::View;
