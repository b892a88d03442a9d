use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{BOM, Frame, Frames, Framing};

/// The frames of `body` when it is read in pieces of these sizes, over and over.
fn frames(framing: Framing, mut body: &[u8], sizes: &[usize]) -> Vec<Frame> {
    let mut reader = Frames::new(framing);
    let mut frames = Vec::new();
    let mut sizes = sizes.iter().cycle();
    while let Some(read) = body
        .split_off(..body.len().min(*sizes.next().unwrap()))
        .filter(|read| !read.is_empty())
    {
        reader.push(read);
        frames.extend(std::iter::from_fn(|| reader.next()));
    }
    frames.extend(reader.rest());
    frames
}

fn frame(data: &str, is_error: bool) -> Frame {
    Frame {
        data: data.to_owned().into(),
        is_error,
    }
}

fn line() -> impl Strategy<Value = String> {
    "[a-z{}\":é中🦀][a-z{}\": é中🦀]{0,12}"
}

fn ending() -> impl Strategy<Value = &'static str> {
    prop::sample::select(&["\n", "\r\n", "\r"][..])
}

fn sizes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(1..9_usize, 1..6)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn events_survive_any_ending_and_split(
        events in prop::collection::vec((prop::collection::vec(line(), 1..4), any::<[bool; 3]>()), 0..6),
        end in ending(),
        bom: bool,
        sizes in sizes(),
    ) {
        let mut body = String::from(if bom { "\u{feff}" } else { "" });
        for (lines, [is_error, space, noise]) in &events {
            body += &format!("event: {}{end}", if *is_error { "error" } else { "message" });
            for line in lines {
                body += &format!("data:{}{line}{end}", if *space { " " } else { "" });
            }
            body += &if *noise { format!("id: 1{end}{end}: ping{end}{end}data:{end}{end}") } else { end.into() };
        }
        let wanted: Vec<_> = events.iter().map(|(lines, [is_error, ..])| frame(&lines.join("\n"), *is_error)).collect();
        prop_assert_eq!(frames(Framing::Events, body.as_bytes(), &sizes), wanted);
    }

    #[test]
    fn lines_survive_any_ending_and_split(
        lines in prop::collection::vec(line(), 0..8),
        end in ending(),
        gap in 1..3_usize,
        last in 0..2_usize,
        sizes in sizes(),
    ) {
        let body = [BOM, (lines.join(&end.repeat(gap)) + &end.repeat(last)).as_bytes()].concat();
        let wanted: Vec<_> = lines.iter().map(|line| frame(line, false)).collect();
        prop_assert_eq!(frames(Framing::Lines, &body, &sizes), wanted);
    }

    #[test]
    fn no_split_changes_what_any_bytes_mean(
        words in prop::collection::vec(
            prop::sample::select(vec![&b"data:"[..], b"event:", b"error", b"\r", b"\n", b" ", b"{", b"\xff", BOM]),
            0..40,
        ),
        sizes in sizes(),
    ) {
        let body = words.concat();
        for framing in [Framing::Events, Framing::Lines, Framing::Whole] {
            prop_assert_eq!(frames(framing, &body, &sizes), frames(framing, &body, &[usize::MAX]));
        }
    }
}
