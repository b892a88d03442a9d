//! The file jail on real files. Every test runs with `openat2` and again on the portable walk.

mod changes;
mod deny;
mod exact;
mod guards;
mod paths;
mod properties;
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
mod race;
mod writes;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use agent_jail::fs::Jail;

const CANARY: &str = "canary";

/// A jail at `root`, beside `root-OTHER`, which holds a canary in `file`.
struct Site {
    jail: Jail,
    root: PathBuf,
    outside: PathBuf,
}

fn on_both_paths(test: impl Fn(&Site)) {
    for portable in [false, true] {
        println!("portable: {portable}");
        let dir = tempfile::tempdir().unwrap();
        let base = dir.path().canonicalize().unwrap();
        let root = base.join("root");
        let outside = base.join("root-OTHER");
        fs::create_dir(&root).unwrap();
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("file"), CANARY).unwrap();
        let jail = Jail::open(&root).unwrap();
        let site = Site {
            jail: if portable {
                jail.without_openat2()
            } else {
                jail
            },
            root,
            outside,
        };
        test(&site);
        assert_eq!(names_in(&base), ["root", "root-OTHER"]);
        assert_eq!(names_in(&site.outside), ["file"]);
        assert_eq!(
            fs::read_to_string(site.outside.join("file")).unwrap(),
            CANARY
        );
    }
}

fn names_in(dir: &Path) -> Vec<String> {
    let names = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

impl Site {
    fn put(&self, path: &str, content: &str) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) {
        symlink(target, self.root.join(name)).unwrap();
    }

    /// The content, or the code of the refusal.
    fn read(&self, path: impl AsRef<Path>) -> Result<String, &'static str> {
        self.jail
            .open_file(path)
            .map(|file| std::io::read_to_string(file).unwrap())
            .map_err(|error| error.code())
    }

    /// Asserts that reading and writing both fail with `code`, and report the path as it was given.
    #[track_caller]
    fn refuses(&self, path: impl AsRef<Path>, code: &str) {
        let path = path.as_ref();
        for error in [
            self.jail.open_file(path).unwrap_err(),
            self.jail.write(path, "x").unwrap_err(),
        ] {
            assert_eq!((error.code(), error.path()), (code, path), "{error}");
        }
    }
}
