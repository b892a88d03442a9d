//! The file tools on large files and folders, beside `wc -l` and beside the same job at a smaller size.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use agent_core::Toolbox;
use agent_core::message::ToolCall;
use agent_jail::fs::Jail;
use agent_tools::files::FileTools;
use benches::{Target, peak_memory_growth, report, side_by_side};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

const MB: usize = 1_000_000;
const LINE_BYTES: usize = 80;

struct Bench {
    runtime: Runtime,
    dir: tempfile::TempDir,
}

fn main() {
    let bench = Bench {
        runtime: Runtime::new().unwrap(),
        dir: tempfile::tempdir().unwrap(),
    };
    bench.tail();
    bench.searches();
    bench.paging("lines", b'\n');
    bench.paging("one line", b' ');
    bench.new_files();
}

impl Bench {
    /// Fresh ones, which have kept nothing of an earlier round.
    fn tools(&self) -> Toolbox {
        let files = FileTools::new(Jail::open(self.dir.path()).unwrap());
        Toolbox::new().with_tools(files.all()).unwrap()
    }

    fn call(&self, tools: &Toolbox, tool: &str, arguments: Value) -> String {
        let result = self
            .runtime
            .block_on(tools.call(&ToolCall::new(tool, arguments)));
        assert_eq!(result.error(), None, "{}", result.text());
        result.text().into()
    }

    fn tail(&self) {
        let path = self.dir.path().join("log");
        write_log(&path, 1000, b'\n');
        let read = || {
            let text = self.call(
                &self.tools(),
                "read_file",
                json!({"path": "log", "start_line": -50}),
            );
            assert!(text.starts_with(&format!("{}\t", 1000 * MB / LINE_BYTES - 49)));
        };
        let what = "The last 50 lines of a file";
        report_memory(what, "1 GB", peak_memory_growth(read), 16.0);
        let count = || {
            assert!(
                Command::new("wc")
                    .arg("-l")
                    .arg(&path)
                    .output()
                    .unwrap()
                    .status
                    .success()
            )
        };
        report_ratio(
            &format!("{what}, time against `wc -l`"),
            "1 GB",
            side_by_side(9, read, count),
            3.0,
        );
    }

    fn searches(&self) {
        let path = self.dir.path().join("log");
        write_log(&path, 45, b'\n');
        File::options()
            .append(true)
            .open(&path)
            .unwrap()
            .write_all(b"FAILED\n")
            .unwrap();
        let tools = self.tools();
        let search = || {
            let text = self.call(
                &tools,
                "search_files",
                json!({"path": "log", "pattern": "FAILED"}),
            );
            assert!(text.ends_with(":FAILED"));
        };
        let together =
            || std::thread::scope(|scope| (0..50).for_each(|_| drop(scope.spawn(search))));
        report_memory(
            "50 searches of one log at once",
            "45 MB",
            peak_memory_growth(together),
            64.0,
        );
    }

    fn paging(&self, shape: &str, line_end: u8) {
        write_log(&self.dir.path().join("small"), 1, line_end);
        write_log(&self.dir.path().join("large"), 10, line_end);
        let page_through = |path: &str| {
            let (tools, mut line, mut column) = (self.tools(), Some(1), None);
            while line.is_some() {
                let window = json!({"path": path, "start_line": line, "start_column": column});
                let page = self.call(&tools, "read_file", window);
                (line, column) = (
                    number_after(&page, "start_line="),
                    number_after(&page, "start_column="),
                );
            }
        };
        let times = side_by_side(9, || page_through("large"), || page_through("small"));
        report_ratio(
            &format!("Paging through a file ({shape}), time against 1 MB"),
            "10 MB",
            times,
            12.0,
        );
    }

    fn new_files(&self) {
        let crowded = self.dir.path().join("crowded");
        fs::create_dir(&crowded).unwrap();
        (0..100_000)
            .for_each(|number| drop(File::create(crowded.join(number.to_string())).unwrap()));
        let create = |folder: &str| {
            let tools = self.tools();
            for _ in 0..100 {
                let path = format!("{folder}/résumé {}.txt", fastrand::u64(..));
                self.call(
                    &tools,
                    "write_file",
                    json!({"path": path, "content": "text"}),
                );
            }
        };
        let times = side_by_side(
            5,
            || create("crowded"),
            || create(&format!("new{}", fastrand::u64(..))),
        );
        report_ratio(
            "100 new files, time against an empty folder",
            "100000 files",
            times,
            2.0,
        );
    }
}

fn write_log(path: &Path, megabytes: usize, line_end: u8) {
    let line = |number| {
        let text = format!("2026-01-01T00:00:00Z INFO request {number} was served");
        let mut line = format!("{text:0$}", LINE_BYTES - 1).into_bytes();
        line.push(line_end);
        line
    };
    let megabyte = Vec::from_iter((0..MB / LINE_BYTES).flat_map(line));
    let mut file = File::create(path).unwrap();
    (0..megabytes).for_each(|_| file.write_all(&megabyte).unwrap());
    file.sync_all().unwrap();
}

fn number_after(page: &str, key: &str) -> Option<usize> {
    let (_, rest) = page.rsplit('\n').next()?.split_once(key)?;
    rest.split([' ', ']']).next()?.parse().ok()
}

fn report_memory(what: &str, size: &str, bytes: u64, most: f64) {
    let (what, readings) = (format!("{what}, peak memory"), format!("{bytes} bytes"));
    report(
        &what,
        size,
        bytes as f64 / 1e6,
        " MB",
        Target::AtMost(most),
        &readings,
    );
}

fn report_ratio(what: &str, size: &str, (ours, baseline): (Duration, Duration), most: f64) {
    let readings = format!("{ours:.1?} against {baseline:.1?}");
    report(
        what,
        size,
        ours.div_duration_f64(baseline),
        "×",
        Target::AtMost(most),
        &readings,
    );
}
