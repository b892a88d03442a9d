//! Prints a coding agent's session as one v2 envelope a line, or as the view that they fold into.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use agent_core::event::{Envelope, SessionView};
use agent_core::text::Redactor;
use agent_providers::transcript::{Counts, Format, Mapper, Relay, TailError, Tailer, Timers};
use lexopt::prelude::*;

const USAGE: &str = "\
usage: watch --format claude|codex|gemini|hook [--follow] [--view] FILE

  --follow  keep reading as FILE grows, until interrupted
  --view    print the folded view in place of the envelopes
  FILE      a transcript, or - for standard input

With --follow, WATCH_POLL_MS, WATCH_IDLE_MS and WATCH_HEARTBEAT_MS set the timers.";

const NOT_JSON_LINES: &str = "\
Each line must be one JSON object. If the file is compressed, indented, one array, in UTF-16 or has bare CR line \
endings, convert it first.";

type Failure = Box<dyn Error + Send + Sync>;

struct Options {
    format: Format,
    follow: bool,
    view: bool,
    file: PathBuf,
}

fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .without_time()
        .init();
    let options = match options() {
        Ok(options) => options,
        Err(error) => {
            eprintln!("watch: {error}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    let relay = Relay::new(Mapper::new(options.format, Redactor::new()));
    let view = options.view.then(SessionView::new);
    match if options.follow {
        follow(&options.file, relay, view)
    } else {
        read(&options.file, relay, view)
    } {
        // A reader such as `head` may leave early.
        Err(error)
            if error
                .downcast_ref()
                .is_none_or(|e: &io::Error| e.kind() != io::ErrorKind::BrokenPipe) =>
        {
            eprintln!("watch: {}: {error}", options.file.display());
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn options() -> Result<Options, lexopt::Error> {
    let (mut format, mut follow, mut view, mut file) = (None, false, false, None);
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("format") => format = Some(parser.value()?.parse()?),
            Long("follow") => follow = true,
            Long("view") => view = true,
            Long("help") | Short('h') => {
                println!("{USAGE}");
                std::process::exit(0);
            }
            Value(path) if file.is_none() => file = Some(PathBuf::from(path)),
            _ => return Err(argument.unexpected()),
        }
    }
    let (format, file) = (
        format.ok_or("--format is missing")?,
        file.ok_or("FILE is missing")?,
    );
    if follow && file == Path::new("-") {
        return Err(
            "--follow needs a file; standard input is read as it arrives without it".into(),
        );
    }
    Ok(Options {
        format,
        follow,
        view,
        file,
    })
}

/// Reads to the end of a file or a pipe.
fn read(path: &Path, relay: Relay, mut view: Option<SessionView>) -> Result<(), Failure> {
    let (mut input, mut relay): (Box<dyn Read>, _) = match path == Path::new("-") {
        true => (Box::new(io::stdin()), relay),
        false => (Box::new(File::open(path)?), relay.with_source(path)),
    };
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = input.read(&mut buffer)? {
        show(&relay.push(&buffer[..length], SystemTime::now()), &mut view)?;
    }
    show(&relay.push_last(&[], SystemTime::now()), &mut view)?;

    let counts = relay.mapper().counts();
    if counts.events == 0 && counts.bad > counts.records / 2 {
        return Err(format!("{}. {NOT_JSON_LINES}", skipped(counts)).into());
    }
    warn(counts);
    if counts.events > 0 {
        show(relay.tick(SystemTime::now()).as_slice(), &mut view)?;
    } else if counts.records == 0 {
        eprintln!("watch: {} is empty", path.display());
    }
    Ok(show_view(view.as_ref())?)
}

#[tokio::main(flavor = "current_thread")]
async fn follow(path: &Path, relay: Relay, mut view: Option<SessionView>) -> Result<(), Failure> {
    if !path.exists() {
        eprintln!("watch: waiting for {} to appear", path.display());
    }
    let [poll, idle, heartbeat] = ["WATCH_POLL_MS", "WATCH_IDLE_MS", "WATCH_HEARTBEAT_MS"]
        .map(|name| std::env::var(name).unwrap_or_default());
    let tailer =
        Tailer::new(path, relay).with_timers(Timers::from_settings(&poll, &idle, &heartbeat));
    let mut reported = None;
    let followed = tailer.follow(
        |batch| {
            let skipped = batch.counts.bad + batch.counts.oversized;
            if reported.replace(skipped) != Some(skipped) {
                warn(batch.counts);
            }
            std::future::ready(
                show(&batch.envelopes, &mut view).and_then(|()| show_view(view.as_ref())),
            )
        },
        tokio::signal::ctrl_c(),
    );
    match followed.await {
        Ok(_position) => Ok(()),
        Err(TailError::Sink(error)) => Err(error),
        Err(TailError::Read { source, .. }) => Err(source.into()),
        Err(error) => Err(error.into()),
    }
}

/// Folds the envelopes into the view if there is one, and otherwise prints them.
fn show(envelopes: &[Envelope], view: &mut Option<SessionView>) -> io::Result<()> {
    if let Some(view) = view {
        view.apply_batch(envelopes);
        return Ok(());
    }
    let lines: String = envelopes
        .iter()
        .map(|envelope| envelope.to_json() + "\n")
        .collect();
    io::stdout().write_all(lines.as_bytes())
}

fn show_view(view: Option<&SessionView>) -> io::Result<()> {
    view.map_or(Ok(()), |view| {
        writeln!(io::stdout(), "{}", serde_json::to_string(view)?)
    })
}

fn warn(counts: Counts) {
    if counts.first_skipped.is_some() {
        eprintln!("watch: {}", skipped(counts));
    } else if counts.events == 0 && counts.records > 0 {
        eprintln!(
            "watch: no events in {} records; is --format right?",
            counts.records
        );
    }
}

fn skipped(
    Counts {
        records,
        bad,
        oversized,
        first_skipped,
        ..
    }: Counts,
) -> String {
    format!(
        "of {records} records, {bad} are not a JSON object in UTF-8 and {oversized} are too long; \
         the first is record {}",
        first_skipped.unwrap_or_default()
    )
}
