//! The change tracker, with watches and without.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use agent_jail::changes::{Author, Moment, Tracker, Tracking};
use agent_jail::fs::{FileKind, Jail};

fn trackers(root: &Path) -> [Tracker; 2] {
    let new = || Tracker::new(&Jail::open(root).unwrap(), |_, _| Tracking::Tree);
    let mut trackers = [new(), new().without_watches()];
    trackers
        .iter_mut()
        .for_each(|it| it.update(Author::Other).unwrap());
    trackers
}

fn described(moment: &Moment) -> Vec<String> {
    let changes = moment.changes().into_iter();
    let described = changes.map(|it| {
        let sign = match (it.before, it.after) {
            (None, _) => '+',
            (_, None) => '-',
            _ => '~',
        };
        format!("{sign}{} {:?}", it.path.display(), it.author)
    });
    described.collect()
}

#[test]
fn each_moment_has_the_changes_since_then_with_their_last_author() {
    for at in 0..2 {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(root.path().join(name), text).unwrap();
        write("edited", "1");
        write("removed", "");
        let tracker = &mut trackers(root.path())[at];
        let first = tracker.now();
        write("edited", "2");
        write("passing", "");
        tracker.update(Author::Agent).unwrap();
        let second = tracker.now();
        fs::remove_file(root.path().join("passing")).unwrap();
        fs::remove_file(root.path().join("removed")).unwrap();
        tracker.update(Author::Other).unwrap();
        assert_eq!(described(&first), ["~edited Agent", "-removed Other"]);
        assert_eq!(described(&second), ["-passing Other", "-removed Other"]);
    }
}

/// The mode and the size of everything beneath `folder`.
fn on_disk(root: &Path, folder: &Path, all: &mut BTreeMap<PathBuf, (u32, u64)>) {
    for entry in fs::read_dir(root.join(folder)).unwrap().map(Result::unwrap) {
        let path = folder.join(entry.file_name());
        let metadata = entry.metadata().unwrap();
        let size = if metadata.is_dir() { 0 } else { metadata.len() };
        all.insert(path.clone(), (metadata.mode() & 0o7777, size));
        if metadata.is_dir() {
            on_disk(root, &path, all);
        }
    }
}

#[test]
fn after_any_changes_the_picture_equals_the_disk() {
    let mut random = fastrand::Rng::with_seed(5);
    let root = tempfile::tempdir().unwrap();
    let mut trackers = trackers(root.path());
    for round in 0..250 {
        for _ in 0..random.usize(1..12) {
            let [a, b] = [(); 2].map(|()| {
                let names = (0..random.usize(1..4)).map(|_| ["a", "b", "c"][random.usize(..3)]);
                root.path().join(names.collect::<PathBuf>())
            });
            _ = match random.u8(..9) {
                0 | 1 => fs::create_dir_all(a),
                2 => fs::write(a, "x".repeat(random.usize(..99))),
                3..=5 => fs::rename(a, b),
                6 => fs::remove_dir_all(&a).or_else(|_| fs::remove_file(&a)),
                7 => symlink("gone/too", a),
                _ => fs::set_permissions(a, Permissions::from_mode(0o700 | random.u32(..64))),
            };
        }
        let mut expected = BTreeMap::new();
        on_disk(root.path(), Path::new(""), &mut expected);
        for tracker in &mut trackers {
            tracker.update(Author::Other).unwrap();
            let picture = tracker.beneath(Path::new(""));
            let picture = picture.map(|(path, state)| (path, (state.permissions(), state.size())));
            assert_eq!(
                BTreeMap::from_iter(picture),
                expected,
                "round {round}: {tracker:?}"
            );
        }
    }
}

#[test]
fn a_change_behind_a_flood_of_events_is_found() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("quiet")).unwrap();
    let [mut tracker, _] = trackers(root.path());
    for number in 0..20_000 {
        fs::File::create(root.path().join((number % 2).to_string())).unwrap();
    }
    fs::write(root.path().join("quiet/late"), "").unwrap();
    tracker.update(Author::Other).unwrap();
    assert!(tracker.get(Path::new("quiet/late")).is_some());
}

#[test]
fn the_scope_and_the_limit_bound_what_is_kept() {
    let root = tempfile::tempdir().unwrap();
    for folder in ["skip/a", "entry/a", "tree/a"] {
        fs::create_dir_all(root.path().join(folder)).unwrap();
    }
    let scope = |path: &Path, _: FileKind| match path.to_str() {
        Some("skip") => Tracking::Skip,
        Some("entry") => Tracking::Entry,
        _ => Tracking::Tree,
    };
    let mut tracker = Tracker::new(&Jail::open(root.path()).unwrap(), scope).with_limit(3);
    let start = tracker.now();
    tracker.update(Author::Unknown).unwrap();
    assert_eq!(
        described(&start),
        ["+entry Unknown", "+tree Unknown", "+tree/a Unknown"]
    );
    fs::write(root.path().join("tree/b"), "").unwrap();
    assert_eq!(
        tracker.update(Author::Other).unwrap_err().kind(),
        ErrorKind::QuotaExceeded
    );
}
