//! Random changes, and then a rewind.

use fastrand::Rng;

use super::*;

/// Few names, so that changes run into each other.
fn any_path(root: &Path, random: &mut Rng) -> PathBuf {
    let depth = random.usize(1..=3);
    root.join(PathBuf::from_iter(
        (0..depth).map(|_| ["a", "b", "c"][random.usize(..3)]),
    ))
}

/// Many of these fail, and change nothing.
fn change_at_random(root: &Path, random: &mut Rng) {
    let path = any_path(root, random);
    let other = any_path(root, random);
    let is_link = path.is_symlink();
    let kind = random.u8(..10);
    let mut set_mode = |modes: &[u32]| {
        fs::set_permissions(
            &path,
            fs::Permissions::from_mode(modes[random.usize(..modes.len())]),
        )
    };
    _ = match kind {
        0 if path.is_dir() && !is_link => set_mode(&[0o755, 0o700, 0o555, 0o1777]),
        0 if !is_link => set_mode(&[0o644, 0o600, 0o444, 0o755]),
        1 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
        2 | 3 => fs::create_dir_all(&path),
        4 => fs::rename(&path, &other),
        // Such a link never leads out of the root, wherever it is moved.
        5 => symlink(other.file_name().unwrap(), &path),
        _ => fs::write(&path, vec![random.u8(..3); random.usize(..4)]),
    };
}

fn work_at_random(root: &Path, random: &mut Rng) {
    for _ in 0..random.usize(1..24) {
        change_at_random(root, random);
    }
    // Last, as no event tells of a write through a link that is gone again by the next look.
    for _ in 0..4 {
        _ = fs::hard_link(any_path(root, random), any_path(root, random));
    }
}

fn differences(one: &Picture, other: &Picture) -> Vec<PathBuf> {
    let paths = one.keys().chain(other.keys());
    paths
        .filter(|path| one.get(*path) != other.get(*path))
        .cloned()
        .collect()
}

/// So that the folder can be removed.
fn open_folders(project: &Project) {
    let folders = project.picture().into_keys();
    folders
        .filter(|path| project.path(path).is_dir())
        .for_each(|path| project.chmod(path, 0o755));
}

#[tokio::test]
async fn any_checkpoint_comes_back_from_any_other() {
    give_up_privileges();
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let mut project = Project::new(&[("a/a", "a"), ("b", "b")]);
        let mut pictures = Vec::new();
        for _ in 0..12 {
            pictures.push((project.save().await, project.picture()));
            match random.u8(..6) {
                0 => project.restart(),
                1 | 2 => {
                    let (id, picture) = &pictures[random.usize(..pictures.len())];
                    let restored = project.restore(*id).await;
                    assert_eq!(project.picture(), *picture, "seed {seed}: {restored}");
                    assert_eq!(
                        (restored.kept.len(), restored.left_out.len()),
                        (0, 0),
                        "seed {seed}: {restored}"
                    );
                }
                _ => {
                    project
                        .agent(|| work_at_random(project.dir.path(), &mut random))
                        .await
                }
            }
            if random.u8(..10) == 0 {
                pictures.drain(..random.usize(..pictures.len()));
                project.checkpoints.prune(pictures[0].0).await.unwrap();
            }
        }
        open_folders(&project);
    }
}

#[tokio::test]
async fn the_users_changes_always_stay_and_a_rewind_can_always_be_taken_back() {
    give_up_privileges();
    for seed in 100..160 {
        let mut random = Rng::with_seed(seed);
        let project = Project::new(&[("a/a", "a"), ("b", "b")]);
        let root = project.dir.path();
        let start = project.save().await;
        // Each path as it was, or as the agent last left it.
        let mut agents = project.picture();
        for _ in 0..3 {
            let before = project.picture();
            project.agent(|| work_at_random(root, &mut random)).await;
            let after = project.picture();
            for path in differences(&before, &after) {
                agents.remove(&path);
                agents.extend(after.get(&path).map(|entry| (path, entry.clone())));
            }
            work_at_random(root, &mut random);
        }
        let before = project.picture();
        let restored = project.restore(start).await;
        let after = project.picture();
        for path in differences(&agents, &before) {
            assert_eq!(
                before.get(&path),
                after.get(&path),
                "seed {seed}: {path:?}\n{restored}"
            );
        }
        project.restore(restored.undo.unwrap()).await;
        assert_eq!(project.picture(), before, "seed {seed}: {restored}");
        open_folders(&project);
    }
}
