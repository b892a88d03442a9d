//! A jail beside a canary. The first three lines are the targets of links in it. Each further line is an
//! operation's letter and a path. A leading `/` stands for the folder that holds both.
#![no_main]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use agent_jail::fs::Jail;

/// The jail lies this deep in its temporary folder, and no input may climb further. So even a broken jail
/// could touch nothing else.
const DEPTH: usize = 8;
const LINKS: [&str; 3] = ["root/x", "root/a/y", "root/a/b/z"];
const FILES: [&str; 3] = ["root/file", "root/a/file", "root/a/b/file"];
const CANARIES: [&str; 5] = [
    "file",
    "root-other/file",
    "root/.git/file",
    "root/.env",
    "root/a/.ssh/file",
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let lines: Vec<_> = data.split(|byte| *byte == b'\n').take(12).collect();
    let Some((targets, operations)) = lines.split_at_checked(LINKS.len()) else {
        return;
    };
    if data.windows(2).filter(|pair| pair == b"..").count() > DEPTH {
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    let site = Site::new(dir.path().canonicalize().unwrap().join("d/".repeat(DEPTH)));
    for (link, target) in LINKS.iter().zip(targets) {
        // The system refuses some targets, such as an empty one.
        let _ = std::os::unix::fs::symlink(site.path(target), site.home.join(link));
    }

    let quick = Jail::open(&site.root).unwrap();
    let portable = quick.clone().without_openat2();
    let protected = site.protected(dir.path());
    for (letter, path) in operations.iter().filter_map(|line| line.split_first()) {
        let (jail, path) = (
            if letter.is_ascii_uppercase() {
                &portable
            } else {
                &quick
            },
            site.path(path),
        );
        assert_eq!(
            site.read(&quick, &path),
            site.read(&portable, &path),
            "the two resolvers differ"
        );
        match letter.to_ascii_lowercase() {
            b'w' => site.write(jail, &path),
            b'l' => site.list(jail, &path),
            b'x' => drop(jail.slot(&path).and_then(|slot| slot.remove())),
            b'd' => drop(jail.remove_dir(&path)),
            _ => {}
        }
    }
    assert_eq!(
        site.protected(dir.path()),
        protected,
        "something outside the jail or denied in it changed"
    );
});

struct Site {
    home: PathBuf,
    root: PathBuf,
}

impl Site {
    fn new(home: PathBuf) -> Self {
        for (name, content) in FILES
            .map(|name| (name, name))
            .into_iter()
            .chain(CANARIES.map(|it| (it, "canary")))
        {
            fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
            fs::write(home.join(name), content).unwrap();
        }
        Self {
            root: home.join("root"),
            home,
        }
    }

    fn path(&self, text: &[u8]) -> PathBuf {
        let start = if text.starts_with(b"/") {
            self.home.as_os_str().as_bytes()
        } else {
            b""
        };
        OsStr::from_bytes(&[start, text].concat()).into()
    }

    /// Where the jail says that `path` leads, which must be allowed and where the system says too.
    fn place(&self, jail: &Jail, path: &Path) -> PathBuf {
        let found = self.root.join(jail.entry(path).unwrap().path());
        assert!(!self.is_protected(&found), "{path:?} reached {found:?}");
        assert_eq!(found.canonicalize().unwrap(), found);
        match self.root.join(path).canonicalize() {
            Ok(real) => assert_eq!(real, found),
            // The jail reads `file/` and `file/.` as `file`, in a path and in a link.
            Err(error) => assert!(error.kind() == io::ErrorKind::NotADirectory && found.is_file()),
        }
        found
    }

    fn is_protected(&self, path: &Path) -> bool {
        let is_denied = |name: &OsStr| {
            let name = name.as_bytes().to_ascii_lowercase();
            name == b".git" || name == b".ssh" || name.starts_with(b".env")
        };
        path.strip_prefix(&self.root)
            .map_or(true, |inside| inside.iter().any(is_denied))
    }

    fn read(&self, jail: &Jail, path: &Path) -> Result<String, &'static str> {
        let content =
            io::read_to_string(jail.open_file(path).map_err(|error| error.code())?).unwrap();
        assert_ne!(content, "canary");
        assert_eq!(content, fs::read_to_string(self.place(jail, path)).unwrap());
        Ok(content)
    }

    fn write(&self, jail: &Jail, path: &Path) {
        let content = format!("{path:?}");
        if jail.write(path, &content).is_ok() {
            assert_eq!(self.read(jail, path), Ok(content));
        }
    }

    fn list(&self, jail: &Jail, path: &Path) {
        if let Ok(entry) = jail.entry(path) {
            self.place(jail, path);
            for child in entry
                .read_dir()
                .into_iter()
                .flat_map(|listing| listing.entries)
            {
                assert!(!self.is_protected(&self.root.join(child.path())));
            }
        }
    }

    /// Everything under `dir` that the jail must leave alone, with its content.
    fn protected(&self, dir: &Path) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let mut found = Vec::new();
        for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
            let (path, kind) = (entry.path(), entry.file_type().unwrap());
            if kind.is_dir() {
                found.extend(self.protected(&path));
            }
            if self.is_protected(&path) {
                found.push((
                    path.clone(),
                    kind.is_file().then(|| fs::read(&path).unwrap()),
                ));
            }
        }
        found.sort();
        found
    }
}
