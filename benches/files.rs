//! The jailed open beside cap-std and `canonicalize`, and `search_files` beside `rg`, which must be installed.

use std::fs::{self, File};
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use agent_core::Toolbox;
use agent_core::message::ToolCall;
use agent_jail::fs::Jail;
use agent_tools::files::FileTools;
use benches::{SCALES, Target, report, side_by_side};
use rustix::fs::{Mode, OFlags, ResolveFlags, fstat, openat2};
use serde_json::json;

fn main() {
    for scale in SCALES {
        open(100 * scale);
    }
    for scale in SCALES {
        search(10_000 * scale);
    }
}

fn open(files: usize) {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().canonicalize().unwrap();
    let folder = Path::new("crates/server/src/routes/admin");
    fs::create_dir_all(root.join(folder)).unwrap();
    let paths: Vec<PathBuf> = (0..files)
        .map(|number| folder.join(format!("handler_{number}.rs")))
        .collect();
    paths
        .iter()
        .for_each(|path| fs::write(root.join(path), "fn main() {}").unwrap());
    let jail = Jail::open(&root).unwrap();
    let cap_std = cap_std::fs::Dir::open_ambient_dir(&root, cap_std::ambient_authority()).unwrap();

    let jailed = || {
        paths
            .iter()
            .for_each(|path| drop(black_box(jail.open_file(path).unwrap())))
    };
    let by_cap_std = || {
        paths
            .iter()
            .for_each(|path| drop(black_box(cap_std.open(path).unwrap())))
    };
    let by_canonicalize = || {
        for path in &paths {
            let real = root.join(path).canonicalize().unwrap();
            assert!(real.starts_with(&root));
            black_box(File::open(real).unwrap());
        }
    };
    // The least that any open must do which refuses FIFOs and devices.
    let by_system_calls = || {
        let (flags, beneath) = (
            OFlags::CLOEXEC | OFlags::NONBLOCK,
            ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS,
        );
        for path in &paths {
            black_box(fstat(openat2(&jail, path, flags, Mode::empty(), beneath).unwrap()).unwrap());
        }
    };
    let (size, rounds, each) = (format!("{files} files"), 200_000 / files, files as u32);

    let (bare, theirs) = side_by_side(rounds, by_system_calls, by_cap_std);
    let floor = format!(
        "a bare `openat2` and `fstat` take {:.2}×",
        bare.div_duration_f64(theirs)
    );
    let (ours, theirs) = side_by_side(rounds, jailed, by_cap_std);
    let (ratio, readings) = (
        ours.div_duration_f64(theirs),
        format!("{:?} against {:?}; {floor}", ours / each, theirs / each),
    );
    report(
        "Jailed open, time against cap-std",
        &size,
        ratio,
        "×",
        Target::AtMost(1.15),
        &readings,
    );

    let (ours, theirs) = side_by_side(rounds, jailed, by_canonicalize);
    let (ratio, readings) = (
        theirs.div_duration_f64(ours),
        format!("{:?} against {:?}", ours / each, theirs / each),
    );
    report(
        "Jailed open, speed against canonicalize",
        &size,
        ratio,
        "×",
        Target::AtLeast(3.0),
        &readings,
    );
}

/// Both sides find the same 50 lines, so neither can stop early.
fn search(files: usize) {
    let dir = tempfile::tempdir().unwrap();
    write_tree(dir.path(), files);
    let toolbox = Toolbox::new()
        .with_tools(FileTools::new(Jail::open(dir.path()).unwrap()).all())
        .unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let count = |output: &str| {
        assert_eq!(
            output.lines().filter(|line| line.contains(".rs:")).count(),
            50
        )
    };

    for (kind, pattern) in [
        ("literal", "retry_budget"),
        ("regex", r"(?i)fn \w+_BUDGET\("),
    ] {
        let call = ToolCall::new("search_files", json!({"pattern": pattern}));
        let mut rg = Command::new("rg");
        rg.args([
            "--no-config",
            "--no-require-git",
            "--line-number",
            pattern,
            ".",
        ]);
        rg.current_dir(dir.path()).stdin(Stdio::null());
        let (ours, theirs) = side_by_side(
            15,
            || count(runtime.block_on(toolbox.call(&call)).text()),
            || {
                count(&String::from_utf8_lossy(
                    &rg.output().expect("rg must be installed").stdout,
                ))
            },
        );
        let (what, size) = (
            format!("`search_files` ({kind}), time against rg"),
            format!("{files} files"),
        );
        let readings = format!("{ours:.1?} against {theirs:.1?}");
        report(
            &what,
            &size,
            ours.div_duration_f64(theirs),
            "×",
            Target::AtMost(1.0),
            &readings,
        );
    }
}

/// Source files of about 1 to 12 kB, twenty to a folder, under an ordinary ignore file.
fn write_tree(root: &Path, files: usize) {
    const WORDS: [&str; 8] = [
        "request", "parse", "buffer", "config", "retry", "token", "stream", "index",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    fs::write(
        root.join(".gitignore"),
        "/target\nnode_modules/\n*.log\n*.tmp\ndist/**\n",
    )
    .unwrap();
    for number in 0..files {
        let mut text = String::new();
        for _ in 0..random.usize(10..120) {
            let [a, b, c] = [(); 3].map(|()| WORDS[random.usize(..WORDS.len())]);
            text += &format!(
                "/// Makes a {c}.\npub fn {a}_{b}({c}: &str) -> usize {{\n    {c}.len() + {number}\n}}\n\n"
            );
        }
        if number % (files / 50) == 0 {
            text += "fn retry_budget() {}\n";
        }
        let folder = root.join(format!(
            "crate_{}/src/module_{}",
            number / 400,
            number / 20 % 20
        ));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(format!("file_{number}.rs")), text).unwrap();
    }
}
