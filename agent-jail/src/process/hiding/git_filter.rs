//! The git settings that keep a command from committing a stand-in.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::git_settings::HIDING_CONFIG;
use crate::process::plan::Restrictions;

/// Git runs this on a file before it stores it. It prints the stored copy for a stand-in, and any other file as it is.
const FILTER: &str = r#"case $(stat -c %d:%a -- "$1") in
    "$(stat -c %d /.sandbox)":[45]00) ;;
    *) exec cat ;;
esac
for original in /.sandbox/stand-ins/*.original; do
    [ "./$1" -ef "${original%.original}" ] && exec cat "$original"
done
git cat-file blob ":0:$1" 2>/dev/null && exit
echo "The sandbox hides $1, so git cannot store it. Leave it out with the pathspec ':!$1'." >&2
exit 1
"#;
const CONFIG: &str = "[core]
excludesFile = /.sandbox/git/ignore
attributesFile = /.sandbox/git/attributes
[filter \"hidden\"]
clean = sh /.sandbox/git/filter %f
smudge = cat
required = true
";
/// A stand-in cannot have the inode or the change time of the file.
const LENIENT_STAT: &str = "[core]\ncheckStat = minimal\ntrustCtime = false\n";

/// Adds the filter, git's settings for it and the two files of patterns, and points git at them.
///
/// `has_tracked` says whether any stand-in takes the place of a tracked file.
pub(super) fn install(
    restrictions: &mut Restrictions,
    ignore: Vec<u8>,
    attributes: Vec<u8>,
    has_tracked: bool,
) {
    let config = [CONFIG, if has_tracked { LENIENT_STAT } else { "" }].concat();

    let Restrictions { files, env, .. } = restrictions;
    let path = |name| Path::new(HIDING_CONFIG).with_file_name(name);
    files.insert(path("config"), config.into_bytes().into());
    files.insert(path("filter"), FILTER.as_bytes().to_vec().into());
    files.insert(path("ignore"), ignore.into());
    files.insert(path("attributes"), attributes.into());
    env.set("GIT_CONFIG_COUNT", "1");
    env.set("GIT_CONFIG_KEY_0", "include.path");
    env.set("GIT_CONFIG_VALUE_0", HIDING_CONFIG);
}

/// A pattern for one path, in which `?` stands for each byte that would need quoting.
pub(super) fn pattern(path: &OsStr) -> Vec<u8> {
    let is_literal = |byte: u8| byte > b' ' && !b"\"#!*[\\".contains(&byte);
    let bytes = path.as_bytes().iter();
    bytes
        .map(|&byte| if is_literal(byte) { byte } else { b'?' })
        .collect()
}
