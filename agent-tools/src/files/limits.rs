//! Every bound of the file tools.

use serde::{Deserialize, Serialize};

const MIB: usize = 1 << 20;

/// The bounds of the file tools. In a configuration file, absent keys keep their defaults.
///
/// ```
/// let mut limits = agent_tools::files::FileLimits::default();
/// limits.read_lines = 500;
/// assert_eq!(limits, toml::from_str("read_lines = 500")?);
/// # Ok::<(), toml::de::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct FileLimits {
    /// The largest file that is written, moved, deleted or found by a search with `all`, the longest line
    /// that is searched, and all the files of one `multi_edit` together. 50 MiB.
    pub file_bytes: usize,
    /// The lines in one page of `read_file`. 2,000.
    pub read_lines: usize,
    /// The characters in one page of `read_file`, line numbers aside. 64,000.
    pub read_chars: usize,
    /// The largest file that is edited, before or after the edit. 5 MiB.
    pub edit_bytes: usize,
    /// The edits in one call of `multi_edit`. 200.
    pub batch_edits: usize,
    /// The lines of diff that an edit shows for each file. 40.
    pub diff_lines: usize,
    /// The characters shown of one line in a search, a diff or a hint. 400.
    pub line_chars: usize,
    /// The size past which a search skips a file that it only came across. 5 MiB.
    pub search_file_bytes: usize,
    /// The matching lines that a search shows. 200.
    pub search_matches: usize,
    /// The bytes of lines that a search shows. 32,000.
    pub search_output_bytes: usize,
    /// The threads of one search, if there are that many cores. 8.
    pub search_threads: usize,
    /// The entries that `list_dir` shows. 500.
    pub list_entries: usize,
    /// The old content that all live checkpoints hold together. A write that needs more is refused. 256 MiB.
    pub undo_bytes: usize,
}

impl Default for FileLimits {
    fn default() -> Self {
        Self {
            file_bytes: 50 * MIB,
            read_lines: 2_000,
            read_chars: 64_000,
            edit_bytes: 5 * MIB,
            batch_edits: 200,
            diff_lines: 40,
            line_chars: 400,
            search_file_bytes: 5 * MIB,
            search_matches: 200,
            search_output_bytes: 32_000,
            search_threads: 8,
            list_entries: 500,
            undo_bytes: 256 * MIB,
        }
    }
}
